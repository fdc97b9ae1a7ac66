"""The configured MCP servers, and what each offers."""

from typing import Any, Literal

from pydantic import Field

from threadfork_protocol.base import JsonObject, PageParams, WireModel

McpAuthStatus = Literal["unsupported", "notLoggedIn", "bearerToken"]
McpServerConnectionStatus = Literal[
    "starting", "connected", "authenticationRequired", "failed", "disabled"
]


class McpNamed(WireModel):
    name: str
    title: str | None = None
    description: str | None = None


class McpServerInfo(McpNamed):
    version: str
    website_url: str | None = None
    icons: list[Any] | None = None


class McpTool(McpNamed):
    input_schema: JsonObject
    output_schema: Any = None
    annotations: Any = None
    icons: list[Any] | None = None
    meta: Any = Field(default=None, alias="_meta")


class McpResource(McpNamed):
    uri: str
    mime_type: str | None = None
    size: int | None = None
    annotations: Any = None
    icons: list[Any] | None = None
    meta: Any = Field(default=None, alias="_meta")


class McpResourceTemplate(McpNamed):
    uri_template: str
    mime_type: str | None = None
    annotations: Any = None


class McpServerStatus(WireModel):
    """`tools` is keyed by the server's own names. `toolsError` says why a server has failed."""

    name: str
    auth_status: McpAuthStatus
    runtime_status: McpServerConnectionStatus | None = None
    http_origin: str | None = None
    server_info: McpServerInfo | None = None
    tools: dict[str, McpTool]
    tools_error: str | None = None
    resources: list[McpResource]
    resource_templates: list[McpResourceTemplate]


class ListMcpServerStatusParams(PageParams):
    thread_id: str | None = None
    server_name: str | None = None
    detail: Literal["full", "toolsAndAuthOnly"] | None = None


class ListMcpServerStatusResponse(WireModel):
    data: list[McpServerStatus]
    next_cursor: str | None = None
