"""`thread/shellCommand` and `thread/backgroundTerminals/*`: the processes of a thread."""

from threadfork import limits
from threadfork.rpc import cursors, inputs
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import methods, tools
from threadfork_protocol.base import Empty
from threadfork_protocol.threads import ThreadScoped


@serves(methods.THREAD_SHELL_COMMAND)
async def shell_command(call: Call, params: tools.ThreadShellCommandParams) -> Empty:
    timeout_ms = limits.USER_COMMAND_TIMEOUT_MS if params.timeout_ms is None else params.timeout_ms
    command = inputs.filled("command", params.command)
    await call.manager.run_command(call, inputs.thread_id(params.thread_id), command, timeout_ms)
    return Empty()


@serves(methods.THREAD_BACKGROUND_TERMINALS_LIST)
async def list_terminals(
    call: Call, params: tools.ThreadBackgroundTerminalsListParams
) -> tools.ThreadBackgroundTerminalsListResponse:
    rows = [
        tools.ThreadBackgroundTerminal(
            process_id=terminal.process_id,
            item_id=terminal.item_id,
            command=terminal.command,
            cwd=str(terminal.cwd),
            os_pid=terminal.os_pid,
        )
        for terminal in call.manager.terminals(inputs.thread_id(params.thread_id))
    ]
    data, cursor = cursors.page_of(rows, params, lambda row: row.process_id)
    return tools.ThreadBackgroundTerminalsListResponse(data=data, next_cursor=cursor)


@serves(methods.THREAD_BACKGROUND_TERMINALS_TERMINATE)
async def terminate(
    call: Call, params: tools.ThreadBackgroundTerminalsTerminateParams
) -> tools.ThreadBackgroundTerminalsTerminateResponse:
    ended = await call.manager.end_terminal(inputs.thread_id(params.thread_id), params.process_id)
    return tools.ThreadBackgroundTerminalsTerminateResponse(terminated=ended)


@serves(methods.THREAD_BACKGROUND_TERMINALS_CLEAN)
async def clean(call: Call, params: ThreadScoped) -> Empty:
    await call.manager.end_terminals(inputs.thread_id(params.thread_id))
    return Empty()
