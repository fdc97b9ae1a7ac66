"""Tools from MCP servers.

The `mcp` package takes a second to import. Only `session` uses it, and that is loaded on a worker
thread when the first server starts.
"""

from threadfork.tools.mcp.pool import McpLease, McpPool
from threadfork.tools.mcp.server import McpStatus

__all__ = ["McpLease", "McpPool", "McpStatus"]
