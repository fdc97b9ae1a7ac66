"""The handshake, and notices that belong to no turn."""

from threadfork_protocol.base import WireModel


class ClientInfo(WireModel):
    name: str
    """Your program's name. It is stored as the `originator` of the threads that you start or fork.
    """
    version: str
    """Your program's version. It is required, and the server does not use it."""
    title: str | None = None
    """Your program's name for people. Accepted and ignored."""


class InitializeCapabilities(WireModel):
    experimental_api: bool | None = None
    """Accepted and ignored: every client may use every method and field."""
    fork_api: bool | None = None
    """Also send the notifications that are threadfork extensions, such as `thread/forked`.
    Extension requests work without it."""
    opt_out_notification_methods: list[str] | None = None
    """The exact names of notifications not to send on this connection. Requests from the server
    still come."""


class InitializeParams(WireModel):
    client_info: ClientInfo
    """Says which program is connecting."""
    capabilities: InitializeCapabilities | None = None
    """Chooses which notifications this connection gets. By default, all but threadfork's
    extensions."""


class InitializeResponse(WireModel):
    user_agent: str
    """`<your name>/<protocol version> (threadfork <version>)`. The last part tells this server from
    Codex."""
    codex_home: str
    """The path of threadfork's home, which holds its config and its threads."""
    platform_family: str
    """Always `unix`, so the server's paths use forward slashes."""
    platform_os: str
    """The system that the server and its commands run on, such as `linux` or `macos`."""


class WarningNotification(WireModel):
    message: str
    """Plain text to show to the user. Its wording may change, so do not match on it."""
    thread_id: str | None = None
    """The thread that it concerns. Null if it concerns none, as when a watch fails."""


class TextPosition(WireModel):
    line: int
    """The line in the file, counted from 1."""
    column: int
    """Always 1: the server locates a fault only by its line."""


class TextRange(WireModel):
    start: TextPosition
    """The beginning of the line that is at fault."""
    end: TextPosition
    """Always the same as `start`."""


class ConfigWarningNotification(WireModel):
    summary: str
    """What is wrong with the config. If several keys are ignored, each gets a line."""
    details: str | None = None
    """What follows from it, or how to mend it. Null if `summary` says all."""
    path: str | None = None
    """The config file to open. Null if no single file is at fault."""
    range: TextRange | None = None
    """Where in that file the fault is. Null if the line is not known."""
