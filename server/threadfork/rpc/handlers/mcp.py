"""`mcpServerStatus/list`: the configured MCP servers, and what each offers."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import cursors, inputs
from threadfork.rpc.dispatch import serves_json
from threadfork.rpc.peer import Call
from threadfork.tools.mcp import McpStatus
from threadfork_protocol import mcp, methods
from threadfork_protocol.base import WireModel
from threadfork_protocol.mcp import ListMcpServerStatusParams

_AUTH = {"none": "unsupported", "token": "bearerToken", "missing": "notLoggedIn"}


@serves_json(methods.MCP_SERVER_STATUS_LIST)
async def list_mcp_servers(call: Call, params: ListMcpServerStatusParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id) if params.thread_id else None
    in_full = params.detail != "toolsAndAuthOnly"
    statuses = await call.manager.mcp_servers(thread_id, with_resources=in_full)
    rows = [mcp_status(each) for each in statuses if params.server_name in (None, each.name)]
    data, cursor = cursors.page_of(rows, params, lambda row: row["name"])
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
