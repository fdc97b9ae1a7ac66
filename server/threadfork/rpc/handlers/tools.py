"""Reviews, the user's commands, background terminals and MCP servers."""

from threadfork import limits
from threadfork.agent import review
from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import cursors, inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.mcp_views import mcp_status
from threadfork.rpc.peer import Call
from threadfork.tools.shell import Terminals
from threadfork_protocol import methods, tools
from threadfork_protocol.mcp import ListMcpServerStatusParams
from threadfork_protocol.threads import ThreadScoped


@serves(methods.REVIEW_START)
async def start_review(call: Call, params: tools.ReviewStartParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    turn = await call.manager.errands.review(call, thread_id, _review(params.target))
    return {"turn": views.turn(turn, "notLoaded"), "reviewThreadId": thread_id}


@serves(methods.THREAD_SHELL_COMMAND)
async def shell_command(call: Call, params: tools.ThreadShellCommandParams) -> JsonObject:
    timeout_ms = limits.USER_COMMAND_TIMEOUT_MS if params.timeout_ms is None else params.timeout_ms
    command = _filled("command", params.command)
    await call.manager.errands.command(
        call, inputs.thread_id(params.thread_id), command, timeout_ms
    )
    return {}


@serves(methods.THREAD_BACKGROUND_TERMINALS_LIST)
async def list_terminals(
    call: Call, params: tools.ThreadBackgroundTerminalsListParams
) -> JsonObject:
    data = [
        {
            "processId": terminal.process_id,
            "itemId": terminal.item_id,
            "command": terminal.command,
            "cwd": str(terminal.cwd),
            "osPid": terminal.os_pid,
        }
        for terminal in _terminals(call, params.thread_id).list()
    ]
    return cursors.page_of(data, params, "processId")


@serves(methods.THREAD_BACKGROUND_TERMINALS_TERMINATE)
async def terminate(
    call: Call, params: tools.ThreadBackgroundTerminalsTerminateParams
) -> JsonObject:
    return {"terminated": await _terminals(call, params.thread_id).terminate(params.process_id)}


@serves(methods.THREAD_BACKGROUND_TERMINALS_CLEAN)
async def clean(call: Call, params: ThreadScoped) -> JsonObject:
    await _terminals(call, params.thread_id).close()
    return {}


@serves(methods.MCP_SERVER_STATUS_LIST)
async def list_mcp_servers(call: Call, params: ListMcpServerStatusParams) -> JsonObject:
    manager = call.manager
    live = manager.threads.require(inputs.thread_id(params.thread_id)) if params.thread_id else None
    config = manager.threads.configurer.config(
        live.config if live else {}, live.settings if live else None
    )
    servers = config.mcp_servers
    lease = live.equipment.mcp if live else manager.mcp
    lease.connect(servers, live.settings.cwd if live else absolute("cwd", "."))
    statuses = await lease.statuses(with_resources=params.detail != "toolsAndAuthOnly")
    rows = [mcp_status(each) for each in statuses if params.server_name in (None, each.name)]
    return cursors.page_of(rows, params, "name")


def _terminals(call: Call, thread_id: str) -> Terminals:
    return call.manager.threads.require(inputs.thread_id(thread_id)).equipment.terminals


def _review(target: tools.ReviewTarget) -> review.Review:
    match target:
        case tools.UncommittedChangesTarget():
            return review.of_uncommitted_changes()
        case tools.BaseBranchTarget():
            return review.against_branch(_filled("branch", target.branch))
        case tools.CommitTarget():
            return review.of_commit(_filled("sha", target.sha), target.title)
        case tools.CustomTarget():
            text = _filled("instructions", target.instructions)
            return review.Review(text, text)


def _filled(name: str, text: str) -> str:
    if not text.strip():
        raise Refusal("invalid-input", f"{name} must not be empty")
    return text.strip()
