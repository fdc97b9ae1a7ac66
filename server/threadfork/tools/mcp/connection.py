"""Keeps one server connected, for all the threads that use it."""

import importlib
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import anyio

from threadfork import limits
from threadfork.config.schema import McpServerConfig
from threadfork.jsontext import JsonObject
from threadfork.tools.mcp import server
from threadfork.tools.mcp.logins import LoginFile
from threadfork.tools.mcp.server import (
    Auth,
    Disconnected,
    Elicit,
    Expired,
    McpFailure,
    McpStatus,
    State,
    Unauthorized,
)

if TYPE_CHECKING:
    from threadfork.tools.mcp.session import Session

_Listing = tuple[JsonObject, ...]


@dataclass(slots=True, eq=False)
class _Request:
    """A request that the server is working on, and who answers its questions meanwhile."""

    send: Callable[["Session"], Awaitable[JsonObject]]
    elicit: Elicit | None
    timer: anyio.CancelScope
    questions: set[anyio.CancelScope] = field(default_factory=set)


class Connection:
    def __init__(
        self, name: str, config: McpServerConfig, cwd: str, login: LoginFile | None
    ) -> None:
        self.name, self.config, self.cwd = name, config, cwd
        self.listeners: set[Callable[[McpStatus], None]] = set()  # are told each change of state
        self.has_resources = False
        self._login = login
        self._is_due = False  # the next attempt is not to wait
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
        self._calls: dict[anyio.Event, _Request] = {}  # each event is set when its call is over

    @property
    def state(self) -> State:
        return "connected" if self._session else "failed" if self.failure else "starting"

    async def run(self) -> None:
        with self._life:
            try:
                await self._import()
                await self._keep_connected()
            except McpFailure as failure:
                self._fail(failure)
            finally:
                self._imported.set()
                self._settled.set()
                self._tried.set()

    def close(self) -> None:
        self._life.cancel()

    def reconnect(self) -> None:
        """End the present session or attempt, and make another at once."""
        self._is_due = True
        self._attempt.cancel()
        self._rest.cancel()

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

    async def call(
        self, tool: str, arguments: JsonObject, elicit: Elicit | None = None
    ) -> JsonObject:
        return await self._request(lambda session: session.call(tool, arguments), elicit)

    async def read(self, uri: str, elicit: Elicit | None = None) -> JsonObject:
        return await self._request(lambda session: session.read(uri), elicit)

    async def _request(
        self, send: Callable[["Session"], Awaitable[JsonObject]], elicit: Elicit | None
    ) -> JsonObject:
        """Send a request, and start the server first if it is down.

        A call that meets an expired session has not run, so it is repeated once in a new one.
        """
        with anyio.move_on_after(self.config.tool_timeout_sec) as timer:
            for _ in range(2):
                if self._session and self._attempt.cancel_called:
                    await self._ended.wait()
                await self.start()
                session, attempt, ended = self._session, self._attempt, self._ended
                if session is None:
                    break
                try:
                    return await self._call_in(session, _Request(send, elicit, timer))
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

    async def _call_in(self, session: "Session", request: _Request) -> JsonObject:
        self._calls[over := anyio.Event()] = request
        try:
            return await request.send(session)
        finally:
            del self._calls[over]
            over.set()
            for question in request.questions:
                question.cancel()

    async def _elicit(self, params: JsonObject) -> JsonObject:
        """Put the server's question to whoever it is working for. The user's time is not counted.

        A question names no request, so with several under way it could reach the wrong thread.
        """
        request = next(iter(self._calls.values())) if len(self._calls) == 1 else None
        if request is None or request.elicit is None:
            return {"action": "cancel"}
        request.timer.deadline = math.inf
        with anyio.CancelScope() as question:
            request.questions.add(question)
            try:
                return await request.elicit(params)
            finally:
                request.questions.remove(question)
                if not request.questions:
                    request.timer.deadline = anyio.current_time() + self.config.tool_timeout_sec
        return {"action": "cancel"}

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
        return replace(self.standing, resources=resources, resource_templates=templates)

    @property
    def standing(self) -> McpStatus:
        """Its status as it is now, without its resources."""
        auth: Auth = "token" if server.has_token(self.config) else "none"
        error = str(self.failure) if self.failure else None
        if isinstance(self.failure, Unauthorized):
            auth = "missing"
            error = (
                f"{error}. To log in: threadfork mcp login {self.name}" if self._login else error
            )
        elif self._login and self._login.read():
            auth = "login"
        return McpStatus(
            self.name,
            self.state,
            error,
            auth,
            server.origin(self.config),
            self._session.info if self._session else None,
            self.tools if self._session else (),
        )

    def _fail(self, failure: McpFailure) -> None:
        self._session, self.failure = None, failure
        self._announce(self.standing)

    def _announce(self, status: McpStatus) -> None:
        for listener in self.listeners:
            listener(status)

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
            with anyio.CancelScope(deadline=0 if self._is_due else math.inf) as self._rest:
                await anyio.sleep(pause := 0.0 if uptime > limits.MCP_STABLE_SECONDS else pause)
                await self._wanted.wait()  # a server that nobody uses is not restarted for ever
            pause = min(2 * pause or limits.MCP_RETRY_BASE_SECONDS, limits.MCP_RETRY_MAX_SECONDS)
            self._announce(McpStatus(self.name, "starting"))

    async def _connect(self) -> float:
        """Serve until the server fails, and return how long it was up."""
        from threadfork.tools.mcp.session import Handlers, open_session

        up_since, self._is_due = None, False
        handlers = Handlers(self._change, self._elicit)
        self._changed = anyio.Event()
        self._attempt = anyio.move_on_after(self.config.startup_seconds)
        try:
            async with open_session(
                self.config, self.cwd, self._login, self._attempt, handlers
            ) as session:
                self._adopt(await session.tools())
                self.instructions, self.has_resources = session.instructions, session.has_resources
                self._attempt.deadline = float("inf")
                self._session, self.failure, up_since = session, None, anyio.current_time()
                self._announce(self.standing)
                self._tried.set()
                await self._follow_changes(session)
        except McpFailure as failure:
            if not self._is_due:
                self._fail(failure)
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
