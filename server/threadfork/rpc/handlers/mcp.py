"""The methods about MCP servers: their status, resources and tools, a reload, and a login."""

from collections.abc import Awaitable
from importlib import import_module

import anyio
from anyio.abc import TaskStatus

from threadfork import limits
from threadfork.config.schema import Config, McpServerConfig
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import inputs
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.peer import Call
from threadfork.tools.mcp import McpStatus
from threadfork.tools.mcp.logins import LoginFile
from threadfork.tools.mcp.server import McpFailure
from threadfork_protocol import mcp, methods
from threadfork_protocol.base import Empty, WireModel
from threadfork_protocol.mcp import ListMcpServerStatusParams

_AUTH = {"none": "unsupported", "token": "bearerToken", "login": "oAuth", "missing": "notLoggedIn"}


@serves_json(methods.MCP_SERVER_STATUS_LIST)
async def list_mcp_servers(call: Call, params: ListMcpServerStatusParams) -> JsonObject:
    lease = call.manager.mcp_servers(_thread(params.thread_id))
    in_full = params.detail != "toolsAndAuthOnly"
    statuses = await lease.statuses(with_resources=in_full)
    rows = [mcp_status(each) for each in statuses if params.server_name in (None, each.name)]
    data, cursor = inputs.page_of(rows, params, lambda row: row["name"])
    return {"data": data, "nextCursor": cursor}


def mcp_status(status: McpStatus) -> JsonObject:
    refused = status.state == "failed" and status.auth == "missing"
    return {
        "name": status.name,
        "runtimeStatus": "authenticationRequired" if refused else status.state,
        "authStatus": _AUTH[status.auth],
        "httpOrigin": status.origin,
        "serverInfo": _known(mcp.McpServerInfo, status.info) if status.info else None,
        "tools": {tool["name"]: _known(mcp.McpTool, tool) for tool in status.tools},
        "toolsError": status.error,
        "resources": [_known(mcp.McpResource, each) for each in status.resources],
        "resourceTemplates": [
            _known(mcp.McpResourceTemplate, each) for each in status.resource_templates
        ],
    }


def _known(model: type[WireModel], value: JsonObject) -> JsonObject:
    """Keep only the fields that the model has, since MCP keeps gaining new ones."""
    names = {field.alias or name for name, field in model.model_fields.items()}
    return {name: item for name, item in value.items() if name in names}


def _thread(given: str | None) -> str | None:
    return inputs.thread_id(given) if given else None


@serves_json(methods.MCP_RESOURCE_READ)
async def read_resource(call: Call, params: mcp.McpResourceReadParams) -> JsonObject:
    server = call.manager.mcp_servers(_thread(params.thread_id)).find(params.server)
    await call.begin_slow_work()
    return _known(mcp.McpResourceReadResponse, await _result(server.name, server.read(params.uri)))


@serves_json(methods.MCP_TOOL_CALL)
async def call_tool(call: Call, params: mcp.McpServerToolCallParams) -> JsonObject:
    server = call.manager.mcp_servers(inputs.thread_id(params.thread_id)).find(params.server)
    if not server.config.allows(params.tool):
        raise Refusal("restricted", f"the config disables `{params.tool}` of `{server.name}`")
    await call.begin_slow_work()
    result = await _result(server.name, server.call(params.tool, params.arguments or {}))
    return _known(mcp.McpServerToolCallResponse, result)


async def _result(name: str, request: Awaitable[JsonObject]) -> JsonObject:
    try:
        return await request
    except McpFailure as failure:
        raise Refusal("mcp-server-failed", f"MCP server `{name}` failed: {failure}") from None


@serves(methods.MCP_RELOAD)
async def reload(call: Call, params: Empty) -> Empty:
    call.manager.reload_mcp_servers()
    return Empty()


@serves(methods.MCP_OAUTH_LOGIN)
async def log_in(
    call: Call, params: mcp.McpServerOauthLoginParams
) -> mcp.McpServerOauthLoginResponse:
    config, _ = call.manager.config_in_force(_thread(params.thread_id))
    table, login_id = _table_to_log_in_to(params.name, config), new_id()
    if (file := call.manager.mcp_pool.login_file(params.name, table)) is None:
        raise Refusal("invalid-config", f"the config gives `{params.name}` a token of its own")
    await anyio.to_thread.run_sync(import_module, "threadfork.tools.mcp.session")  # which is slow
    url = await call.manager.tasks.start(_attend_login, call, params, config, file, login_id)
    return mcp.McpServerOauthLoginResponse(authorization_url=url, login_id=login_id)


def _table_to_log_in_to(name: str, config: Config) -> McpServerConfig:
    if (table := config.mcp_servers.get(name)) is None or not table.enabled:
        raise Refusal("invalid-input", f"No MCP server named '{name}' found.")
    if table.fault:
        raise Refusal("invalid-config", f"the table of `{name}` is invalid: {table.fault}")
    if not table.url:
        raise Refusal("invalid-input", "OAuth login is only supported for streamable HTTP servers.")
    if config.mcp_oauth_credentials_store == "keyring":
        message = "threadfork has no keyring; set `mcp_oauth_credentials_store` to `file` or `auto`"
        raise Refusal("restricted", message)
    return table


async def _attend_login(
    call: Call,
    params: mcp.McpServerOauthLoginParams,
    config: Config,
    file: LoginFile,
    login_id: str,
    *,
    task_status: TaskStatus[str],
) -> None:
    """See a login through. A failure before it has a page fails the request itself."""
    from threadfork.tools.mcp import oauth

    name, table, pages, error = params.name, config.mcp_servers[params.name], [], None
    options = oauth.LoginOptions(
        table.scopes if params.scopes is None else params.scopes,
        params.timeout_secs or limits.MCP_LOGIN_SECONDS,
        config.mcp_oauth_callback_port or 0,
        config.mcp_oauth_callback_url,
    )

    def show(url: str) -> None:
        pages.append(url)
        task_status.started(url)

    try:
        await oauth.log_in(table, file, options, show)
        call.manager.mcp_pool.reconnect(lambda it: (it.name, it.config.url) == (name, table.url))
    except McpFailure as failure:
        error = f"cannot log in to MCP server `{name}`: {failure}"
        if not pages:
            raise Refusal("mcp-server-failed", error) from None
    outcome = {"name": name, "loginId": login_id, "success": error is None, "error": error}
    call.client.notify(
        methods.MCP_OAUTH_LOGIN_COMPLETED.name, outcome | {"threadId": params.thread_id}
    )
