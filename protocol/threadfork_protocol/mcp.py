"""The configured MCP servers, what each offers, and the questions about them."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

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
    environment_id: Literal["local"] | None = None
    connector_id: None = None
    detail: Literal["full", "toolsAndAuthOnly"] | None = None


class ListMcpServerStatusResponse(WireModel):
    data: list[McpServerStatus]
    next_cursor: str | None = None


class McpToolParam(WireModel):
    model_config = ConfigDict(alias_generator=None)

    name: str
    display_name: str
    value: Any


class McpToolApproval(WireModel):
    """Marks an elicitation as the approval of a tool call. `item_id` is an extension.

    With `persist`, the answer may allow the tool for the rest of the session.
    """

    model_config = ConfigDict(alias_generator=None)

    codex_approval_kind: Literal["mcp_tool_call"]
    persist: Literal["session"] | None = None
    item_id: str
    tool_name: str
    tool_title: str | None = None
    tool_description: str
    tool_annotations: JsonObject | None = None
    tool_params: JsonObject
    tool_params_display: list[McpToolParam]


class McpServerElicitationRequestParams(WireModel):
    """A form for the user to fill in. That of an approval has no fields."""

    thread_id: str
    turn_id: str | None = None
    server_name: str
    mode: Literal["form"]
    message: str
    requested_schema: JsonObject
    meta: McpToolApproval = Field(alias="_meta")


class McpServerElicitationRequestResponse(WireModel):
    """`cancel` does not stop the turn. An error, or any other action, declines.

    To allow a tool for the session, accept with the `_meta` `{"persist": "session"}`.
    """

    action: Literal["accept", "decline", "cancel"]
    content: JsonObject | None = None
    meta: JsonObject | None = Field(default=None, alias="_meta")
