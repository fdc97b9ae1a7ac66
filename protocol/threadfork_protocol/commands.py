"""A command that a client runs by itself, outside any turn."""

from typing import Annotated, Literal

from pydantic import Field

from threadfork_protocol.base import WireModel
from threadfork_protocol.policies import SandboxPolicy

Cells = Annotated[int, Field(gt=0, lt=2**16)]
Amount = Annotated[int, Field(ge=0, lt=2**64)]


class CommandExecTerminalSize(WireModel):
    rows: Cells
    """The terminal's height, in lines."""
    cols: Cells
    """The terminal's width, in characters."""


class CommandExecParams(WireModel):
    """A command to run with no model, no approval and no turn."""

    command: list[str]
    """The program and its arguments. No shell reads them, so use `["sh", "-c", LINE]` for a command
    line."""
    thread_id: str | None = None
    """Run in this thread's folder and sandbox, and add nothing to its history. It need not be
    loaded. A threadfork extension."""
    cwd: str | None = None
    """Where the command starts; by default, the thread's folder or else the server's. With
    `threadId` it may be relative to that folder, and opens nothing. Without, it is also the folder
    that `workspace-write` opens."""
    env: dict[str, str | None] | None = None
    """Variables to add to those that the config gives a command. A null unsets one."""
    process_id: str | None = None
    """A name of your choice, unique among this connection's running commands. Streaming, `tty` and
    the other `command/exec/*` methods need it."""
    sandbox_policy: SandboxPolicy | None = None
    """The sandbox for this command, in place of the thread's or the config's. It cannot be combined
    with `permissionProfile`."""
    permission_profile: str | None = None
    """Confine the command by this `id` from `permissionProfile/list`, in place of the thread's or
    the config's sandbox."""
    timeout_ms: Amount | None = None
    """Kill the command after this long, and report the exit code 124. The default is 10 seconds."""
    disable_timeout: bool | None = None
    """Let the command run until it exits or the connection closes. It cannot be combined with
    `timeoutMs`."""
    output_bytes_cap: Amount | None = None
    """How much of each stream to pass on, from its start; 1 MiB by default. The command runs on
    past it."""
    disable_output_cap: bool | None = None
    """Stream all output. A reply still holds at most 4 MiB of each stream. It cannot be combined
    with `outputBytesCap`."""
    stream_stdin: bool | None = None
    """Keep stdin open for `command/exec/write`. Otherwise the command reads an empty input."""
    stream_stdout_stderr: bool | None = None
    """Send output as `command/exec/outputDelta` while it comes, and not in the reply."""
    tty: bool | None = None
    """Run on a pseudo-terminal. That streams both input and output, and all output counts as
    `stdout`."""
    size: CommandExecTerminalSize | None = None
    """The terminal's first size, 24 by 80 by default. It is refused without `tty`."""


class CommandExecResponse(WireModel):
    """How a command ended."""

    exit_code: int
    """The command's own code, 124 after a timeout, or 128 plus the number of the signal that killed
    it."""
    stdout: str
    """Standard output up to the cap, read as UTF-8 with bad bytes replaced. Empty if it was
    streamed."""
    stderr: str
    """Standard error up to the cap, read as UTF-8 with bad bytes replaced. Empty if it was
    streamed."""


class CommandExecTerminateParams(WireModel):
    process_id: str
    """The command to kill, as this connection named it in `command/exec`. That request then gets
    its reply."""


class CommandExecWriteParams(WireModel):
    process_id: str
    """The command to write to. This connection must have started it with `streamStdin` or `tty`."""
    delta_base64: str | None = None
    """Bytes for its stdin, in base64. It may be left out only with `closeStdin`."""
    close_stdin: bool | None = None
    """End the command's input after these bytes."""


class CommandExecResizeParams(WireModel):
    process_id: str
    """The command whose terminal changes. This connection must have started it with `tty`."""
    size: CommandExecTerminalSize
    """The size that the program sees from now on."""


class CommandExecOutputDeltaNotification(WireModel):
    process_id: str
    """The name that you gave the command in `command/exec`."""
    stream: Literal["stdout", "stderr"]
    """Which output the bytes are from. With `tty` it is always `stdout`."""
    delta_base64: str
    """The next bytes, in base64. A piece may end in the middle of a UTF-8 character."""
    cap_reached: bool
    """True on the piece that `outputBytesCap` cut short. No more of this stream follows."""
