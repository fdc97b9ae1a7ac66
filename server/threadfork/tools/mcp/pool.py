"""The process's connections, and each thread's share of them."""

from collections import Counter
from collections.abc import Mapping

import anyio
from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.config.mcp import McpServerConfig
from threadfork.jsontext import JsonObject
from threadfork.providers.model import ToolSpec
from threadfork.tools.clipping import clip
from threadfork.tools.mcp.calls import McpTool
from threadfork.tools.mcp.connection import Connection
from threadfork.tools.mcp.names import tool_names
from threadfork.tools.mcp.schemas import parameters
from threadfork.tools.mcp.status import McpStatus
from threadfork.tools.tool import Tool


class McpPool:
    """Its connections end when `tasks` is cancelled."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks = tasks
        self._holders: Counter[Connection] = Counter()

    def lease(self) -> "McpLease":
        return McpLease(self)

    def acquire(self, name: str, config: McpServerConfig, cwd: str) -> Connection:
        same = (c for c in self._holders if (c.name, c.cwd, c.config) == (name, cwd, config))
        if (connection := next(same, None)) is None:
            connection = Connection(name, config, cwd)
            self._tasks.start_soon(connection.run)
        self._holders[connection] += 1
        return connection

    def release(self, connection: Connection) -> None:
        self._holders[connection] -= 1
        if not self._holders[connection]:
            del self._holders[connection]
            connection.close()


class McpLease:
    def __init__(self, pool: McpPool) -> None:
        self._pool = pool
        self._held: list[Connection] = []
        self._disabled: list[str] = []
        self._warned: dict[Connection, str] = {}  # the state that each was last reported in

    def connect(self, servers: Mapping[str, McpServerConfig], cwd: str) -> None:
        """Use these servers from now on, in place of any others. Does not wait."""
        enabled = sorted(name for name, config in servers.items() if config.enabled)
        before = self._held
        self._held = [self._pool.acquire(name, servers[name], cwd) for name in enabled]
        self._disabled = [name for name in servers if name not in enabled]
        self._warned = {each: state for each, state in self._warned.items() if each in self._held}
        for connection in before:
            self._pool.release(connection)

    async def tools(self) -> tuple[list[Tool], list[str]]:
        """The tools, by server and name, and the warnings that this lease has not yet had."""
        held = self._held
        async with anyio.create_task_group() as tasks:
            for connection in held:
                tasks.start_soon(connection.settle)
        listed = [(connection, tool) for connection in held for tool in connection.tools]
        names = tool_names([(connection.name, tool["name"]) for connection, tool in listed])
        tools: list[Tool] = [
            McpTool(_spec(name, tool), connection, tool["name"])
            for name, (connection, tool) in zip(names, listed, strict=True)
        ]
        return tools, [warning for each in held if (warning := self._news(each))]

    async def statuses(self, *, with_resources: bool = True) -> list[McpStatus]:
        found = [McpStatus(name, "disabled") for name in self._disabled]

        async def ask(connection: Connection) -> None:
            found.append(await connection.status(with_resources))

        async with anyio.create_task_group() as tasks:
            for connection in self._held:
                tasks.start_soon(ask, connection)
        return sorted(found, key=lambda status: status.name)

    def close(self) -> None:
        self.connect({}, "")

    def _news(self, connection: Connection) -> str | None:
        known, state = self._warned.get(connection), connection.state
        self._warned[connection] = state
        if state in (known, "connected"):
            return None
        if state == "starting":
            return f"MCP server `{connection.name}` is still starting; it will join a later turn."
        return f"MCP server `{connection.name}` failed: {connection.failure}"


def _spec(name: str, tool: JsonObject) -> ToolSpec:
    description = tool.get("description") or tool.get("title") or tool["name"]
    shortened = clip(description, limits.MCP_DESCRIPTION_BYTES)
    return ToolSpec(name, shortened, parameters(tool["inputSchema"]))
