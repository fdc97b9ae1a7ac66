"""The handshake, and notices that belong to no turn."""

from threadfork_protocol.base import WireModel


class ClientInfo(WireModel):
    name: str
    version: str
    title: str | None = None


class InitializeCapabilities(WireModel):
    experimental_api: bool | None = None
    fork_api: bool | None = None
    opt_out_notification_methods: list[str] | None = None


class InitializeParams(WireModel):
    client_info: ClientInfo
    capabilities: InitializeCapabilities | None = None


class InitializeResponse(WireModel):
    user_agent: str
    codex_home: str
    platform_family: str
    platform_os: str


class WarningNotification(WireModel):
    message: str
    thread_id: str | None = None


class TextPosition(WireModel):
    line: int
    column: int


class TextRange(WireModel):
    start: TextPosition
    end: TextPosition


class ConfigWarningNotification(WireModel):
    summary: str
    details: str | None = None
    path: str | None = None
    range: TextRange | None = None
