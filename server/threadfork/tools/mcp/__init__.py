"""Tools from MCP servers.

The `mcp` package takes a second to import. Only `session` and `transports` use it, and they are
loaded on a worker thread when the first server starts.
"""

from threadfork.tools.mcp.pool import McpLease, McpPool
from threadfork.tools.mcp.status import McpStatus

__all__ = ["McpLease", "McpPool", "McpStatus"]
