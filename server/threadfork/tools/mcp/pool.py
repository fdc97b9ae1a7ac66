"""The process's connections, and each thread's share of them."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from threadfork.config.schema import McpServerConfig
from threadfork.refusal import Refusal
from threadfork.tools.mcp.logins import LoginFile
from threadfork.tools.mcp.server import McpStatus, has_token
from threadfork.tools.tool import Tool

if TYPE_CHECKING:
    from threadfork.tools.mcp.calls import McpTool
    from threadfork.tools.mcp.connection import Connection


class McpPool:
    """The process's connections to MCP servers. They end when `tasks` is cancelled."""

    def __init__(self, tasks: TaskGroup, home: Path) -> None:
        self._home = home
        self._tasks = tasks
        self._holders: Counter[Connection] = Counter()

    def lease(self) -> "McpLease":
        return McpLease(self)

    def acquire(self, name: str, config: McpServerConfig, cwd: str) -> "Connection":
        from threadfork.tools.mcp.connection import Connection

        same = (c for c in self._holders if (c.name, c.cwd, c.config) == (name, cwd, config))
        if (connection := next(same, None)) is None:
            connection = Connection(name, config, cwd, self.login_file(name, config))
            self._tasks.start_soon(connection.run)
        self._holders[connection] += 1
        return connection

    def login_file(self, name: str, config: McpServerConfig) -> LoginFile | None:
        """Where a server's login is kept. None if it is local, or the config gives it a token."""
        can_log_in = config.url and not has_token(config)
        return LoginFile(self._home, name, config.url or "") if can_log_in else None

    def reconnect(self, chosen: Callable[["Connection"], bool]) -> None:
        for connection in filter(chosen, self._holders):
            connection.reconnect()

    def release(self, connection: "Connection") -> None:
        self._holders[connection] -= 1
        if not self._holders[connection]:
            del self._holders[connection]
            connection.close()


class McpLease:
    """One thread's use of the pool's connections."""

    def __init__(self, pool: McpPool) -> None:
        self._pool = pool
        self._held: list[Connection] = []
        self._disabled: list[str] = []
        self._listener: Callable[[McpStatus], None] | None = None
        self._warned: dict[Connection, str] = {}  # the state that each was last reported in
        self._started: set[Connection] = set()  # the required ones that have been seen up

    def connect(self, servers: Mapping[str, McpServerConfig], cwd: str) -> None:
        """Use these servers from now on, in place of any others. Does not wait."""
        enabled = sorted(name for name, config in servers.items() if config.enabled)
        before = self._held
        self._held = [self._pool.acquire(name, servers[name], cwd) for name in enabled]
        self._disabled = [name for name in servers if name not in enabled]
        self._warned = {each: state for each, state in self._warned.items() if each in self._held}
        self._started.intersection_update(self._held)
        for connection in before:
            if self._listener and connection not in self._held:
                connection.listeners.discard(self._listener)
            self._pool.release(connection)
        self._listen()

    def watch(self, listener: Callable[[McpStatus], None]) -> None:
        """Tell `listener` each server's state, now and as it changes. The first listener stays."""
        self._listener = self._listener or listener
        self._listen()

    def _listen(self) -> None:
        for connection in self._held:
            if self._listener and self._listener not in connection.listeners:
                connection.listeners.add(self._listener)
                self._listener(connection.standing)

    def find(self, name: str) -> "Connection":
        if found := next((each for each in self._held if each.name == name), None):
            return found
        raise Refusal("invalid-input", f"unknown MCP server '{name}'")

    def resource_tools(self) -> list[Tool]:
        """The tools that list and read resources, if any server has some."""
        if not (offering := [each for each in self._held if each.has_resources]):
            return []

        from threadfork.tools.mcp.resources import resource_tools

        return resource_tools(offering)

    async def start_required(self) -> None:
        """Wait for the servers that are `required`, and raise a Refusal if any fails to start.

        One that has started for this lease is not waited for again, even if it dies.
        """
        due = [each for each in self._held if each.config.required and each not in self._started]
        if not due:
            return
        async with anyio.create_task_group() as tasks:
            for connection in due:
                tasks.start_soon(connection.start)
        if failed := [each for each in due if each.state != "connected"]:
            causes = "; ".join(
                f"`{each.name}`: {each.standing.error or 'closed'}" for each in failed
            )
            raise Refusal("mcp-server-failed", f"required MCP servers did not start: {causes}")
        self._started.update(due)

    async def tools(self) -> tuple[list["McpTool"], list[str]]:
        """The tools, by server and name, and the warnings that this lease has not yet had."""
        if not (held := self._held):
            return [], []

        from threadfork.tools.mcp.calls import tools_of

        async with anyio.create_task_group() as tasks:
            for connection in held:
                tasks.start_soon(connection.settle)
        return tools_of(held), [warning for each in held if (warning := self._news(each))]

    async def statuses(self, *, with_resources: bool = True) -> list[McpStatus]:
        found = [McpStatus(name, "disabled") for name in self._disabled]

        async def ask(connection: "Connection") -> None:
            found.append(await connection.status(with_resources))

        async with anyio.create_task_group() as tasks:
            for connection in self._held:
                tasks.start_soon(ask, connection)
        return sorted(found, key=lambda status: status.name)

    def close(self) -> None:
        self.connect({}, "")

    def _news(self, connection: "Connection") -> str | None:
        known, state = self._warned.get(connection), connection.state
        self._warned[connection] = state
        if state in (known, "connected"):
            return None
        if state == "starting":
            return (
                f"MCP server `{connection.name}` is still starting, so this turn lacks its tools. "
                "To wait for it, set `required = true` in its table."
            )
        return f"MCP server `{connection.name}` failed: {connection.standing.error}"
