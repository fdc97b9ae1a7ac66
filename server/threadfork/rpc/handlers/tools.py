"""Reviews, the user's commands, background terminals and MCP servers."""

from threadfork import limits
from threadfork.agent import review
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import cursors, inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.mcp_views import mcp_status
from threadfork.rpc.peer import Call
from threadfork_protocol import methods, tools
from threadfork_protocol.mcp import ListMcpServerStatusParams
from threadfork_protocol.threads import ThreadScoped


@serves(methods.REVIEW_START)
async def start_review(call: Call, params: tools.ReviewStartParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    turn = await call.manager.review(call, thread_id, _review(params.target))
    return {"turn": views.turn(turn, "notLoaded"), "reviewThreadId": thread_id}


@serves(methods.THREAD_SHELL_COMMAND)
async def shell_command(call: Call, params: tools.ThreadShellCommandParams) -> JsonObject:
    timeout_ms = limits.USER_COMMAND_TIMEOUT_MS if params.timeout_ms is None else params.timeout_ms
    command = _filled("command", params.command)
    await call.manager.run_command(call, inputs.thread_id(params.thread_id), command, timeout_ms)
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
        for terminal in call.manager.terminals(inputs.thread_id(params.thread_id))
    ]
    return cursors.page_of(data, params, "processId")


@serves(methods.THREAD_BACKGROUND_TERMINALS_TERMINATE)
async def terminate(
    call: Call, params: tools.ThreadBackgroundTerminalsTerminateParams
) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    return {"terminated": await call.manager.end_terminal(thread_id, params.process_id)}


@serves(methods.THREAD_BACKGROUND_TERMINALS_CLEAN)
async def clean(call: Call, params: ThreadScoped) -> JsonObject:
    await call.manager.end_terminals(inputs.thread_id(params.thread_id))
    return {}


@serves(methods.MCP_SERVER_STATUS_LIST)
async def list_mcp_servers(call: Call, params: ListMcpServerStatusParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id) if params.thread_id else None
    in_full = params.detail != "toolsAndAuthOnly"
    statuses = await call.manager.mcp_servers(thread_id, with_resources=in_full)
    rows = [mcp_status(each) for each in statuses if params.server_name in (None, each.name)]
    return cursors.page_of(rows, params, "name")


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
