"""The configured MCP servers, what each offers, and the questions about them."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from threadfork_protocol.base import JsonObject, PageParams, WireModel

McpAuthStatus = Literal["unsupported", "notLoggedIn", "bearerToken", "oAuth"]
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
    """The resource's address on its MCP server. Pass it to `mcpServer/resource/read`."""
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
    """`notLoggedIn` if it failed for want of a valid token, else `bearerToken` if the config gives
    it one, `oAuth` if the user has logged in, or `unsupported`."""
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
    """Asks whether an MCP tool may be called, or passes on an MCP server's own question.

    Only the first has `codex_approval_kind` in its `_meta`.
    """

    thread_id: str
    """The thread whose agent makes the call."""
    turn_id: str | None = None
    """The turn that waits for the answer. It is never null here."""
    server_name: str
    """The MCP server that has the tool, by its name in the config."""
    mode: Literal["form", "url"]
    """Whether the user is to fill in a form, or to visit `url`. An approval is an empty form."""
    message: str
    """The question to show. Unless this is an approval, they are the MCP server's words."""
    requested_schema: JsonObject | None = None
    """For a form: the JSON Schema of a flat object, whose properties are its fields."""
    url: str | None = None
    """The http or https page that the MCP server wants the user to visit. Show it before you open
    it."""
    elicitation_id: str | None = None
    """With `url`: the MCP server's id for this visit."""
    meta: McpToolApproval | JsonObject | None = Field(
        None, alias="_meta", union_mode="left_to_right"
    )
    """The call that is to be approved. Or the MCP server's own data, without the keys that would
    make its question look like an approval."""


class McpServerElicitationRequestResponse(WireModel):
    """Whether the tool may be called, or the answer for the MCP server. An error reply declines."""

    action: Literal["accept", "decline", "cancel"]
    """Only `accept` runs the tool. After `decline` or `cancel` the model is told, and the turn goes
    on."""
    content: JsonObject | None = None
    """With `accept`, the values of the form's fields. They go to the MCP server."""
    meta: JsonObject | None = Field(default=None, alias="_meta")
    """With `accept`, `{"persist": "session"}` allows the tool's later calls too, if the request
    offered that."""


class McpServerStatusUpdatedNotification(WireModel):
    thread_id: str | None = None
    """The thread that has the server. It is never null here."""
    name: str
    """The MCP server, by its name in the config."""
    status: Literal["starting", "ready", "failed"]
    """Its new state. One that has failed is started again when a turn needs it."""
    error: str | None = None
    """With `failed`: why, in words for the user."""
    failure_reason: Literal["reauthenticationRequired"] | None = None
    """Set if it failed for want of a valid token, which a login may mend."""


class McpResourceReadParams(WireModel):
    thread_id: str | None = None
    """Use the MCP servers of this loaded thread. By default, those of the server's folder."""
    server: str
    """The MCP server that has the resource, by its name in the config."""
    uri: str
    """The resource's address, as listed or as made from a template."""


class McpResourceReadResponse(WireModel):
    contents: list[JsonObject]
    """MCP's own objects: each has a `uri`, and a `text` or a `blob` in base64."""


class McpServerToolCallParams(WireModel):
    thread_id: str
    """The loaded thread whose MCP servers to use. Its model is told nothing of the call."""
    server: str
    """The MCP server that has the tool, by its name in the config."""
    tool: str
    """The MCP server's name for the tool. One that the config disables is refused."""
    arguments: JsonObject | None = None
    """What the tool gets; by default, an empty object."""


class McpServerToolCallResponse(WireModel):
    content: list[Any]
    """The result, as MCP's content blocks."""
    structured_content: Any = None
    """The result as JSON, if the tool gives that too."""
    is_error: bool | None = None
    """True if the tool says that it failed."""
    meta: Any = Field(default=None, alias="_meta")
    """The MCP server's extra data about the result."""


class McpServerOauthLoginParams(WireModel):
    name: str
    """The MCP server to log in to, by its name in the config. It must have a `url`."""
    thread_id: str | None = None
    """Look the name up in the config of this loaded thread. By default, the server's folder's."""
    scopes: list[str] | None = None
    """What to ask for. By default the table's `scopes`, or else those that the MCP server names."""
    timeout_secs: Annotated[int, Field(gt=0, lt=2**31)] | None = None
    """How long the user has; 300 seconds by default."""


class McpServerOauthLoginResponse(WireModel):
    authorization_url: str
    """The page to open in a browser on the server's machine."""
    login_id: str
    """Comes back in `mcpServer/oauthLogin/completed`."""


class McpServerOauthLoginCompletedNotification(WireModel):
    name: str
    """The MCP server that the login was for."""
    login_id: str
    """Tells this login from others, as in the reply that began it."""
    thread_id: str | None = None
    """The `threadId` of that request, or null."""
    success: bool
    """Whether the tokens are stored. The MCP server is then connected anew."""
    error: str | None = None
    """What kept the login from working, in words for the user. Null after a success."""
