"""An MCP server's status in the shape of Codex's."""

from threadfork.jsontext import JsonObject
from threadfork.tools.mcp import McpStatus
from threadfork_protocol import mcp
from threadfork_protocol.base import WireModel

_AUTH = {"none": "unsupported", "token": "bearerToken", "missing": "notLoggedIn"}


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
    """MCP gains fields that the protocol does not describe."""
    names = {field.alias or name for name, field in model.model_fields.items()}
    return {name: item for name, item in value.items() if name in names}
