"""The methods for commands that a client runs or stops.

`command/exec` runs outside any turn, in the sandbox of the request, a thread or the config, and
ends with its connection. `thread/shellCommand` and `thread/backgroundTerminals/*` are for the
processes of a thread.
"""

import base64
import math
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager

import anyio

from threadfork import limits
from threadfork.files.access import absolute
from threadfork.refusal import Refusal
from threadfork.rpc import inputs
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call, Peer
from threadfork.threads.manager import ThreadManager
from threadfork.threads.workspace_paths import chain_of
from threadfork.tools.bounds import Bounds, bounds_for
from threadfork.tools.sandbox import NoSandbox, SandboxSession
from threadfork.tools.shell.descriptors import Size
from threadfork.tools.shell.environment import leading_into, variables_for
from threadfork.tools.shell.process import CannotStart, Launch, Process, Stream, spawn
from threadfork_protocol import commands, methods, tools
from threadfork_protocol.base import Empty
from threadfork_protocol.starting import TurnSettingsParams
from threadfork_protocol.threads import ThreadScoped


@serves(methods.COMMAND_EXEC)
async def execute(call: Call, params: commands.CommandExecParams) -> commands.CommandExecResponse:
    _check(params)
    streamed = bool(params.tty or params.stream_stdout_stderr)
    cap = _or(params.output_bytes_cap, limits.CLIENT_COMMAND_OUTPUT_BYTES)
    command = ClientCommand(
        call.client, params.process_id, streamed, math.inf if params.disable_output_cap else cap
    )
    # It is registered before any wait, for the requests that are right behind this one.
    with _registered(call.client, command), closing(SandboxSession()) as sandbox:
        try:
            async with _launching(call.manager, sandbox, params) as launch:
                return await command.run(launch)
        except NoSandbox as lack:
            raise Refusal("no-sandbox", f"the command cannot be confined: {lack}") from None
        except CannotStart as error:
            raise Refusal("cannot-start", f"the command could not start: {error}") from None


@serves(methods.COMMAND_EXEC_WRITE)
async def write(call: Call, params: commands.CommandExecWriteParams) -> Empty:
    if params.delta_base64 is None and not params.close_stdin:
        raise Refusal("invalid-input", "give `deltaBase64`, `closeStdin` or both")
    try:
        data = base64.b64decode(params.delta_base64 or "", validate=True)
    except ValueError:
        raise Refusal("invalid-input", "`deltaBase64` is not base64") from None
    process = await _process_of(call.client, params.process_id)
    if not await process.write(data, last=bool(params.close_stdin)):
        raise Refusal("input-closed", "the command's stdin is closed, or is not streamed")
    return Empty()


@serves(methods.COMMAND_EXEC_TERMINATE)
async def terminate(call: Call, params: commands.CommandExecTerminateParams) -> Empty:
    (await _process_of(call.client, params.process_id)).kill()
    return Empty()


@serves(methods.COMMAND_EXEC_RESIZE)
async def resize(call: Call, params: commands.CommandExecResizeParams) -> Empty:
    if not (await _process_of(call.client, params.process_id)).resize(_size(params.size)):
        raise Refusal("invalid-input", "only a command with `tty` has a size")
    return Empty()


def _check(params: commands.CommandExecParams) -> None:
    if not params.command:
        raise Refusal("invalid-input", "`command` must not be empty")
    if params.size and not params.tty:
        raise Refusal("invalid-input", "`size` needs `tty`")
    streams = params.tty or params.stream_stdin or params.stream_stdout_stderr
    if streams and params.process_id is None:
        raise Refusal("invalid-input", "`tty` and streaming need a `processId`")
    for names, value, other in (
        ("`timeoutMs` and `disableTimeout`", params.timeout_ms, params.disable_timeout),
        (
            "`outputBytesCap` and `disableOutputCap`",
            params.output_bytes_cap,
            params.disable_output_cap,
        ),
        (
            "`sandboxPolicy` and `permissionProfile`",
            params.sandbox_policy,
            params.permission_profile,
        ),
    ):
        if value is not None and other:
            raise Refusal("conflicting-params", f"{names} cannot be combined")


@asynccontextmanager
async def _launching(
    manager: ThreadManager, sandbox: SandboxSession, params: commands.CommandExecParams
) -> AsyncIterator[Launch]:
    thread_id = None if params.thread_id is None else inputs.thread_id(params.thread_id)
    # With no thread, it gets the cwd and the sandbox that a new one would get from the same words.
    asked = TurnSettingsParams(
        thread_id="",
        cwd=None if thread_id else params.cwd,
        sandbox_policy=params.sandbox_policy,
        permissions=params.permission_profile,
    )
    async with manager.for_command(thread_id, inputs.turn_overrides(asked)) as (settings, config):
        chain = chain_of(settings, manager.workspaces)
        bounds = bounds_for(settings.sandbox_in_effect, settings.cwd, config, chain)
        cwd = settings.cwd
        if thread_id and params.cwd:
            cwd = absolute("cwd", os.path.join(cwd, params.cwd))
        inherited = variables_for(config, "confined" if bounds.protective else "unconfined")
        yield await _launch(sandbox, bounds, leading_into(chain, inherited), cwd, params)


async def _launch(
    sandbox: SandboxSession,
    bounds: Bounds,
    inherited: dict[str, str],
    cwd: str,
    params: commands.CommandExecParams,
) -> Launch:
    if not os.path.isdir(cwd):  # noqa: ASYNC240  (spawning blocks on it just the same)
        raise CannotStart(f"there is no folder {cwd}")
    env = {**inherited, "PWD": cwd, **(params.env or {})}
    timeout_ms = _or(params.timeout_ms, limits.CLIENT_COMMAND_TIMEOUT_MS)
    return Launch(
        tuple(params.command),
        cwd,
        {name: value for name, value in env.items() if value is not None},
        (await sandbox.confiner(bounds))[0],
        None if params.disable_timeout else timeout_ms,
        _size(params.size) if params.tty else None,
        piped_input=bool(params.stream_stdin),
        separate_stderr=True,
    )


def _size(size: commands.CommandExecTerminalSize | None) -> Size:
    return Size(size.rows, size.cols) if size else Size()


def _or(given: int | None, default: int) -> int:
    return default if given is None else given


class ClientCommand:
    """One running `command/exec`. It streams its output, or keeps it for the reply."""

    def __init__(self, client: Peer, process_id: str | None, streamed: bool, cap: float) -> None:
        """`cap` is in bytes, for each stream, and may be infinite."""
        self.process_id = process_id
        self.process: Process | None = None
        self.settled = anyio.Event()  # it has started, or never will
        self._client = client
        self._streamed = streamed
        self._cap = cap if streamed else min(cap, limits.CLIENT_COMMAND_BUFFER_BYTES)
        self._seen = {"stdout": 0, "stderr": 0}
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}

    async def run(self, launch: Launch) -> commands.CommandExecResponse:
        async with spawn(launch) as process, anyio.create_task_group() as tasks:
            self.process = process
            self.settled.set()
            grace = limits.CLIENT_COMMAND_GRACE_SECONDS
            tasks.start_soon(_kill_after, process, self._client.leaving, grace)
            tasks.start_soon(_kill_after, process, self._client.closed, 0)
            code = await process.run(self._send_event)
            tasks.cancel_scope.cancel()
        texts = {stream: data.decode(errors="replace") for stream, data in self._kept.items()}
        return commands.CommandExecResponse(
            exit_code=code, stdout=texts["stdout"], stderr=texts["stderr"]
        )

    async def _send_event(self, stream: Stream, data: bytes) -> None:
        room = self._cap - self._seen[stream]
        self._seen[stream] += len(data)
        if room < 0:
            return
        within = data if room == math.inf else data[: int(room)]
        if not self._streamed:
            self._kept[stream] += within
            return
        delta = {
            "processId": self.process_id,
            "stream": stream,
            "deltaBase64": base64.b64encode(within).decode(),
            "capReached": len(data) > room,
        }
        self._client.notify(methods.COMMAND_EXEC_OUTPUT_DELTA.name, delta)
        await self._client.room()


_RUNNING: dict[Peer, list[ClientCommand]] = {}


@contextmanager
def _registered(client: Peer, command: ClientCommand) -> Iterator[None]:
    if command.process_id is not None and _find(client, command.process_id):
        message = f"a command with the processId `{command.process_id}` is already running"
        raise Refusal("process-exists", message)
    running = _RUNNING.setdefault(client, [])
    if len(running) >= limits.CLIENT_COMMANDS:
        raise Refusal("too-many-commands", f"{len(running)} commands are already running")
    running.append(command)
    try:
        yield
    finally:
        command.settled.set()
        running.remove(command)
        if not running:
            del _RUNNING[client]


async def _process_of(client: Peer, process_id: str) -> Process:
    """Find a client's running command, and wait for it to start if the request came early."""
    if command := _find(client, process_id):
        await command.settled.wait()
        if command.process:
            return command.process
    raise Refusal("process-not-found", f"no command with the processId `{process_id}` is running")


def _find(client: Peer, process_id: str) -> ClientCommand | None:
    return next((each for each in _RUNNING.get(client, ()) if each.process_id == process_id), None)


async def _kill_after(process: Process, event: anyio.Event, seconds: float) -> None:
    await event.wait()
    await anyio.sleep(seconds)
    process.kill()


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
    data, cursor = inputs.page_of(rows, params, lambda row: row.process_id)
    return tools.ThreadBackgroundTerminalsListResponse(data=data, next_cursor=cursor)


@serves(methods.THREAD_BACKGROUND_TERMINALS_TERMINATE)
async def terminate_terminal(
    call: Call, params: tools.ThreadBackgroundTerminalsTerminateParams
) -> tools.ThreadBackgroundTerminalsTerminateResponse:
    ended = await call.manager.end_terminal(inputs.thread_id(params.thread_id), params.process_id)
    return tools.ThreadBackgroundTerminalsTerminateResponse(terminated=ended)


@serves(methods.THREAD_BACKGROUND_TERMINALS_CLEAN)
async def clean(call: Call, params: ThreadScoped) -> Empty:
    await call.manager.end_terminals(inputs.thread_id(params.thread_id))
    return Empty()
