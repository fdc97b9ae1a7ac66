"""A command that a client runs by itself, outside any thread."""

from typing import Annotated, Literal

from pydantic import Field

from threadfork_protocol.base import WireModel
from threadfork_protocol.policies import SandboxPolicy

Cells = Annotated[int, Field(gt=0, lt=2**16)]
Amount = Annotated[int, Field(ge=0, lt=2**64)]


class CommandExecTerminalSize(WireModel):
    rows: Cells
    cols: Cells


class CommandExecParams(WireModel):
    """`tty` implies both kinds of streaming, and all three need a `processId`.

    A null in `env` unsets that variable.
    """

    command: list[str]
    cwd: str | None = None
    env: dict[str, str | None] | None = None
    process_id: str | None = None
    sandbox_policy: SandboxPolicy | None = None
    permission_profile: str | None = None
    timeout_ms: Amount | None = None
    disable_timeout: bool | None = None
    output_bytes_cap: Amount | None = None
    disable_output_cap: bool | None = None
    stream_stdin: bool | None = None
    stream_stdout_stderr: bool | None = None
    tty: bool | None = None
    size: CommandExecTerminalSize | None = None


class CommandExecResponse(WireModel):
    """Output that was streamed is not repeated here."""

    exit_code: int
    stdout: str
    stderr: str


class CommandExecTerminateParams(WireModel):
    process_id: str


class CommandExecWriteParams(WireModel):
    process_id: str
    delta_base64: str | None = None
    close_stdin: bool | None = None


class CommandExecResizeParams(WireModel):
    process_id: str
    size: CommandExecTerminalSize


class CommandExecOutputDeltaNotification(WireModel):
    process_id: str
    stream: Literal["stdout", "stderr"]
    delta_base64: str
    cap_reached: bool
