"""`command/exec`: a client's own command, in the sandbox that it or the config names."""

import base64
import math
import os
from contextlib import closing

from threadfork import limits
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import inputs
from threadfork.rpc.client_commands import ClientCommand, process_of, registered
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.threads.configuring import Configurer
from threadfork.tools.bounds import bounds_for
from threadfork.tools.sandbox import NoSandbox, SandboxSession
from threadfork.tools.shell.descriptors import Size
from threadfork.tools.shell.environment import variables_for
from threadfork.tools.shell.process import CannotStart, Launch
from threadfork_protocol import commands, methods
from threadfork_protocol.starting import TurnSettingsParams


@serves(methods.COMMAND_EXEC)
async def execute(call: Call, params: commands.CommandExecParams) -> JsonObject:
    _check(params)
    streamed = bool(params.tty or params.stream_stdout_stderr)
    cap = _or(params.output_bytes_cap, limits.CLIENT_COMMAND_OUTPUT_BYTES)
    command = ClientCommand(
        call.client, params.process_id, streamed, math.inf if params.disable_output_cap else cap
    )
    # It is registered before any wait, for the requests that are right behind this one.
    with registered(call.client, command), closing(SandboxSession()) as sandbox:
        try:
            return await command.run(await _launch(call.manager.configurer, sandbox, params))
        except NoSandbox as lack:
            raise Refusal("no-sandbox", f"the command cannot be confined: {lack}") from None
        except CannotStart as error:
            raise Refusal("cannot-start", f"the command could not start: {error}") from None


@serves(methods.COMMAND_EXEC_WRITE)
async def write(call: Call, params: commands.CommandExecWriteParams) -> JsonObject:
    if params.delta_base64 is None and not params.close_stdin:
        raise Refusal("invalid-input", "give `deltaBase64`, `closeStdin` or both")
    try:
        data = base64.b64decode(params.delta_base64 or "", validate=True)
    except ValueError:
        raise Refusal("invalid-input", "`deltaBase64` is not base64") from None
    process = await process_of(call.client, params.process_id)
    if not await process.write(data, last=bool(params.close_stdin)):
        raise Refusal("input-closed", "the command's stdin is closed, or is not streamed")
    return {}


@serves(methods.COMMAND_EXEC_TERMINATE)
async def terminate(call: Call, params: commands.CommandExecTerminateParams) -> JsonObject:
    (await process_of(call.client, params.process_id)).kill()
    return {}


@serves(methods.COMMAND_EXEC_RESIZE)
async def resize(call: Call, params: commands.CommandExecResizeParams) -> JsonObject:
    if not (await process_of(call.client, params.process_id)).resize(_size(params.size)):
        raise Refusal("invalid-input", "only a command with `tty` has a size")
    return {}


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


async def _launch(
    configurer: Configurer, sandbox: SandboxSession, params: commands.CommandExecParams
) -> Launch:
    # It gets the cwd and the sandbox that a new thread would get from the same words.
    asked = TurnSettingsParams(
        thread_id="",
        cwd=params.cwd,
        sandbox_policy=params.sandbox_policy,
        permissions=params.permission_profile,
    )
    settings, config = configurer.for_command(inputs.turn_overrides(asked))
    if not os.path.isdir(settings.cwd):  # noqa: ASYNC240  (spawning blocks on it just the same)
        raise CannotStart(f"there is no folder {settings.cwd}")
    bounds = bounds_for(settings.sandbox, settings.cwd, config)
    env = {
        **variables_for(config, "confined" if bounds.protective else "unconfined"),
        "PWD": settings.cwd,
        **(params.env or {}),
    }
    timeout_ms = _or(params.timeout_ms, limits.CLIENT_COMMAND_TIMEOUT_MS)
    return Launch(
        tuple(params.command),
        settings.cwd,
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
