"""`thread/shellCommand` and `thread/backgroundTerminals/*`: the processes of a thread."""

from threadfork import limits
from threadfork.jsontext import JsonObject
from threadfork.rpc import cursors, inputs
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import methods, tools
from threadfork_protocol.threads import ThreadScoped


@serves(methods.THREAD_SHELL_COMMAND)
async def shell_command(call: Call, params: tools.ThreadShellCommandParams) -> JsonObject:
    timeout_ms = limits.USER_COMMAND_TIMEOUT_MS if params.timeout_ms is None else params.timeout_ms
    command = inputs.filled("command", params.command)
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
