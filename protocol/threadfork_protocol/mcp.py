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
    """What the MCP server calls it in requests."""
    title: str | None = None
    """A label for people, if the MCP server gives one."""
    description: str | None = None
    """The MCP server's own account of it. Treat it as untrusted text."""


class McpServerInfo(McpNamed):
    name: str
    """What the program calls itself in MCP's handshake, which may differ from its name in the
    config."""
    version: str
    """The program's own version, not that of MCP."""
    website_url: str | None = None
    """A page about the program, as it reports it. The address is not checked."""
    icons: list[Any] | None = None
    """MCP's icon objects for the program, passed on as they came."""


class McpTool(McpNamed):
    name: str
    """The MCP server's name for the tool. The model sees it as `mcp__<server>__<name>`."""
    description: str | None = None
    """What the tool does, in the MCP server's words. The model chooses tools by it."""
    input_schema: JsonObject
    """The JSON Schema of the tool's arguments."""
    output_schema: Any = None
    """The JSON Schema of its structured result, if it has one. Results are not checked against it.
    """
    annotations: Any = None
    """The MCP server's hints about the tool. By default, `readOnlyHint: true` lets it run without
    approval."""
    icons: list[Any] | None = None
    """MCP's icon objects for the tool, passed on as they came."""
    meta: Any = Field(default=None, alias="_meta")
    """The MCP server's extra data. A tool whose `ui.visibility` lacks `model` is not offered to the
    model."""


class McpResource(McpNamed):
    name: str
    """The MCP server's short name for the resource, such as a file's name."""
    uri: str
    """The resource's address on its MCP server. threadfork lists resources, and reads none."""
    mime_type: str | None = None
    """The format of the content, if the MCP server says."""
    size: int | None = None
    """The content's length in bytes, if the MCP server says."""
    annotations: Any = None
    """MCP's hints on whom the resource is for and how much it matters, passed on as they came."""
    icons: list[Any] | None = None
    """MCP's icon objects for the resource, passed on as they came."""
    meta: Any = Field(default=None, alias="_meta")
    """The MCP server's extra data about the resource, which threadfork does not read."""


class McpResourceTemplate(McpNamed):
    name: str
    """The MCP server's short name for this family of resources."""
    uri_template: str
    """An address with `{placeholders}`, which name a resource once they are filled in."""
    mime_type: str | None = None
    """The format that all those resources share, if the MCP server says."""
    annotations: Any = None
    """MCP's hints about those resources, passed on as they came."""


class McpServerStatus(WireModel):
    """One configured MCP server, and what it offers."""

    name: str
    """The name of its table under `[mcp_servers]` in the config."""
    auth_status: McpAuthStatus
    """`notLoggedIn` if it failed for want of a valid token, else `bearerToken` if it is sent one,
    else `unsupported`. There is no OAuth."""
    runtime_status: McpServerConnectionStatus | None = None
    """Whether it can be used now. `authenticationRequired` is a failure for want of a token, and
    `disabled` is the config's doing."""
    http_origin: str | None = None
    """The scheme, host and port of its URL, without the path, which may hold a secret. Null for a
    stdio server."""
    server_info: McpServerInfo | None = None
    """What it said of itself when it connected. Null if it has not."""
    tools: dict[str, McpTool]
    """Its tools, by its own names for them."""
    tools_error: str | None = None
    """Why it failed to start or to list its tools, or null."""
    resources: list[McpResource]
    """The data that it lists. Empty with `detail: "toolsAndAuthOnly"`."""
    resource_templates: list[McpResourceTemplate]
    """Its patterns for the addresses of more resources. Empty with `detail: "toolsAndAuthOnly"`."""


class ListMcpServerStatusParams(PageParams):
    thread_id: str | None = None
    """List the MCP servers of this loaded thread. By default, those that a new thread in the
    server's folder would have."""
    server_name: str | None = None
    """Return only the server with this name in the config. An unknown name gives an empty list."""
    environment_id: Literal["local"] | None = None
    """Accepted and ignored: `local` is the only environment."""
    connector_id: None = None
    """Must be null: threadfork has no hosted connectors."""
    detail: Literal["full", "toolsAndAuthOnly"] | None = None
    """`toolsAndAuthOnly` saves asking each server for its resources. The default is `full`."""


class ListMcpServerStatusResponse(WireModel):
    data: list[McpServerStatus]
    """The servers by name, with those that are disabled or have failed."""
    next_cursor: str | None = None
    """Pass it as `cursor` for more servers. Null on the last page."""


class McpToolParam(WireModel):
    model_config = ConfigDict(alias_generator=None)

    name: str
    """The argument's key in `tool_params`."""
    display_name: str
    """A label for the argument; always the same as `name`."""
    value: Any
    """What the model passed for it, as any JSON."""


class McpToolApproval(WireModel):
    """Marks an elicitation as the approval of a tool call."""

    model_config = ConfigDict(alias_generator=None)

    codex_approval_kind: Literal["mcp_tool_call"]
    """Tells a client to show an approval and not a form. The server sends no other kind."""
    persist: Literal["session"] | None = None
    """Present if the answer may allow the tool for as long as the thread is loaded."""
    item_id: str
    """The `mcpToolCall` item that waits for the answer. A threadfork extension."""
    tool_name: str
    """The tool that the model wants to call, as its MCP server names it."""
    tool_title: str | None = None
    """The MCP server's label for the tool. Absent if it has none."""
    tool_description: str
    """What the MCP server says that the tool does. Nothing has checked that."""
    tool_annotations: JsonObject | None = None
    """The MCP server's hints, such as `destructiveHint`. Absent if it gives none."""
    tool_params: JsonObject
    """The arguments that the tool gets if you accept."""
    tool_params_display: list[McpToolParam]
    """The same arguments as rows to show, sorted by name."""


class McpServerElicitationRequestParams(WireModel):
    """Asks whether an MCP tool may be called, in the shape of a form with no fields."""

    thread_id: str
    """The thread whose agent wants to make the call."""
    turn_id: str | None = None
    """The turn that waits for the answer. It is never null here."""
    server_name: str
    """The MCP server that has the tool, by its name in the config."""
    mode: Literal["form"]
    """Always `form`: the user is never sent to a URL."""
    message: str
    """The question to show, which names the tool and its server."""
    requested_schema: JsonObject
    """Always the schema of an object with no properties, as there is nothing to fill in."""
    meta: McpToolApproval = Field(alias="_meta")
    """The call that is to be approved: its tool and its arguments."""


class McpServerElicitationRequestResponse(WireModel):
    """Whether the MCP tool may be called. An error reply declines."""

    action: Literal["accept", "decline", "cancel"]
    """Only `accept` runs the tool. After `decline` or `cancel` the model is told, and the turn goes
    on."""
    content: JsonObject | None = None
    """Accepted and ignored, as the form has no fields."""
    meta: JsonObject | None = Field(default=None, alias="_meta")
    """With `accept`, `{"persist": "session"}` allows the tool's later calls too, if the request
    offered that."""
