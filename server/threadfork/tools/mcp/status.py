"""How a server is doing."""

from dataclasses import dataclass
from typing import Literal

from threadfork.jsontext import JsonObject

State = Literal["starting", "connected", "failed", "disabled"]
Auth = Literal["none", "token", "missing"]


@dataclass(frozen=True, slots=True)
class McpStatus:
    """The state of one MCP server. The JSON objects are in MCP's own shapes."""

    name: str
    state: State
    error: str | None = None
    auth: Auth = "none"
    origin: str | None = None  # of the URL, whose path and query may hold a secret
    info: JsonObject | None = None
    tools: tuple[JsonObject, ...] = ()
    resources: tuple[JsonObject, ...] = ()
    resource_templates: tuple[JsonObject, ...] = ()


class McpFailure(Exception):
    """A connection or a call failed. The message holds no secret."""


class Unauthorized(McpFailure):
    """The server's credentials are missing, or it refused them."""


class Disconnected(McpFailure):
    """The connection is of no more use."""
