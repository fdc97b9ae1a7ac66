"""Keeps one server connected, for all the threads that use it."""

import importlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from threadfork import limits
from threadfork.config.schema import McpServerConfig
from threadfork.jsontext import JsonObject
from threadfork.tools.mcp import server
from threadfork.tools.mcp.server import (
    Auth,
    Disconnected,
    Expired,
    McpFailure,
    McpStatus,
    State,
    Unauthorized,
)

if TYPE_CHECKING:
    from threadfork.tools.mcp.session import Session

_Listing = tuple[JsonObject, ...]


class Connection:
    def __init__(self, name: str, config: McpServerConfig, cwd: str) -> None:
        self.name, self.config, self.cwd = name, config, cwd
        self.tools: _Listing = ()  # they outlive a failure, which keeps the prompt's prefix stable
        self.instructions = ""  # and so do these
        self.failure: McpFailure | None = None
        self._session: Session | None = None
        self._life = anyio.CancelScope()
        self._attempt = anyio.CancelScope()
        self._rest = anyio.CancelScope()  # between attempts
        self._imported = anyio.Event()
        self._tried = anyio.Event()  # the present attempt, or else the next, has an outcome
        self._settled = anyio.Event()  # no start or change is under way that is worth a wait
        self._patience = 0.0  # when to stop waiting for that
        self._changed = anyio.Event()
        self._wanted = anyio.Event()
        self._ended = anyio.Event()
        self._calls: set[anyio.Event] = set()  # each is set when its call is over

    @property
    def state(self) -> State:
        return "connected" if self._session else "failed" if self.failure else "starting"

    async def run(self) -> None:
        with self._life:
            try:
                await self._import()
                await self._keep_connected()
            except McpFailure as failure:
                self.failure = failure
            finally:
                self._imported.set()
                self._settled.set()
                self._tried.set()

    def close(self) -> None:
        self._life.cancel()

    async def settle(self) -> None:
        """Wait briefly for the first start or a new list of tools, but never for a retry."""
        await self._imported.wait()
        with anyio.CancelScope(deadline=self._patience):
            await self._settled.wait()
        self._wanted.set()

    async def start(self) -> None:
        """Wait until the server is up or fails to start. One that is down is tried at once."""
        self._rest.cancel()
        await self._tried.wait()

    async def call(self, tool: str, arguments: JsonObject) -> JsonObject:
        """Call a tool, and start the server first if it is down.

        A call that meets an expired session has not run, so it is repeated once in a new one.
        """
        with anyio.move_on_after(self.config.tool_timeout_sec):
            for _ in range(2):
                if self._session and self._attempt.cancel_called:
                    await self._ended.wait()
                await self.start()
                session, attempt, ended = self._session, self._attempt, self._ended
                if session is None:
                    break
                try:
                    return await self._call_in(session, tool, arguments)
                except Disconnected as error:
                    if is_expired := isinstance(error, Expired):
                        await self._let_calls_end()
                attempt.cancel()
                await ended.wait()  # by then the cause is known
                if not is_expired:
                    self._wanted.set()
                    break
            raise McpFailure(f"the server is down: {self.failure or 'it was closed'}")
        seconds = self.config.tool_timeout_sec
        raise McpFailure(f"it timed out after {seconds:g} s (`tool_timeout_sec`)")

    async def _call_in(self, session: "Session", tool: str, arguments: JsonObject) -> JsonObject:
        self._calls.add(over := anyio.Event())
        try:
            return await session.call(tool, arguments)
        finally:
            self._calls.remove(over)
            over.set()

    async def _let_calls_end(self) -> None:
        """Give other threads' calls time to learn that they have not run either."""
        with anyio.move_on_after(limits.MCP_WAIT_SECONDS):
            while self._calls:
                await next(iter(self._calls)).wait()

    async def status(self, with_resources: bool) -> McpStatus:
        await self.settle()
        resources: _Listing = ()
        templates: _Listing = ()
        if (session := self._session) and with_resources:
            deadline = anyio.current_time() + limits.MCP_WAIT_SECONDS
            resources = await _listed(session.resources, deadline) or ()
            templates = await _listed(session.resource_templates, deadline) or ()
        auth: Auth = "token" if server.has_token(self.config) else "none"
        return McpStatus(
            self.name,
            self.state,
            str(self.failure) if self.failure else None,
            "missing" if isinstance(self.failure, Unauthorized) else auth,
            server.origin(self.config),
            self._session.info if self._session else None,
            self.tools if self._session else (),
            resources,
            templates,
        )

    async def _import(self) -> None:
        module = f"{__package__}.session"
        try:
            await anyio.to_thread.run_sync(importlib.import_module, module, abandon_on_cancel=True)
        except Exception as error:  # a broken install must not take the process down
            raise McpFailure(f"the `mcp` package could not be loaded: {error}") from None
        self._patience = anyio.current_time() + limits.MCP_WAIT_SECONDS
        self._imported.set()

    async def _keep_connected(self) -> None:
        pause = 0.0
        while True:
            try:
                uptime = await self._connect()
            finally:
                self._session = None
                self._ended.set()
                self._settled.set()
                self._tried.set()
            self._ended, self._wanted, self._tried = anyio.Event(), anyio.Event(), anyio.Event()
            with anyio.CancelScope() as self._rest:
                await anyio.sleep(pause := 0.0 if uptime > limits.MCP_STABLE_SECONDS else pause)
                await self._wanted.wait()  # a server that nobody uses is not restarted for ever
            pause = min(2 * pause or limits.MCP_RETRY_BASE_SECONDS, limits.MCP_RETRY_MAX_SECONDS)

    async def _connect(self) -> float:
        """Serve until the server fails, and return how long it was up."""
        from threadfork.tools.mcp.session import open_session

        up_since = None
        self._changed = anyio.Event()
        self._attempt = anyio.move_on_after(self.config.startup_seconds)
        try:
            async with open_session(self.config, self.cwd, self._attempt, self._change) as session:
                self._adopt(await session.tools())
                self.instructions = session.instructions
                self._attempt.deadline = float("inf")
                self._session, self.failure, up_since = session, None, anyio.current_time()
                self._tried.set()
                await self._follow_changes(session)
        except McpFailure as failure:
            self.failure = failure
        return 0.0 if up_since is None else anyio.current_time() - up_since

    def _change(self) -> None:
        self._changed.set()
        if self._session and self._settled.is_set():
            self._settled = anyio.Event()
            self._patience = anyio.current_time() + limits.MCP_WAIT_SECONDS

    async def _follow_changes(self, session: "Session") -> None:
        while True:
            self._settled.set()
            await self._changed.wait()
            self._change()
            await anyio.sleep(limits.MCP_RELIST_SECONDS)
            self._changed = anyio.Event()
            deadline = anyio.current_time() + self.config.tool_timeout_sec
            if (tools := await _listed(session.tools, deadline)) is not None:
                self._adopt(tools)

    def _adopt(self, tools: _Listing) -> None:
        allowed = {tool["name"]: tool for tool in tools if self.config.allows(tool["name"])}
        self.tools = tuple(allowed[name] for name in sorted(allowed))


async def _listed(lister: Callable[[], Awaitable[_Listing]], deadline: float) -> _Listing | None:
    with anyio.CancelScope(deadline=deadline), suppress(McpFailure):
        return await lister()
    return None
