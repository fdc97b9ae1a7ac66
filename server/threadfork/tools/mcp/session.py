"""One conversation with a server, through the SDK. JSON and McpFailure are all that come out."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Protocol

import anyio
from mcp import Client, MCPError, types
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import BaseModel, ValidationError

from threadfork import __version__, jsontext, limits
from threadfork.config.schema import McpServerConfig
from threadfork.jsontext import JsonObject
from threadfork.tools.mcp import launch
from threadfork.tools.mcp.specs import object_schema
from threadfork.tools.mcp.status import Disconnected, McpFailure
from threadfork.tools.mcp.transports import HttpLink, StdioLink

# The SDK logs what servers send, secrets and all, and with a traceback for each bad line.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)

_NO_HANDSHAKE = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)
_CLOSED = "it closed the connection"
_MALFORMED = "its reply is not valid MCP"  # a parser's own message quotes the reply in pieces


class _Lister(Protocol):
    def __call__(self, *, cursor: str | None) -> Awaitable[types.PaginatedResult]: ...


class Session:
    def __init__(self, client: Client, config: McpServerConfig) -> None:
        self._client = client
        self._config = config
        self._offers = client.server_capabilities
        self.info = _json(client.server_info) if client.server_info else None

    async def tools(self) -> tuple[JsonObject, ...]:
        return await self._all(self._client.list_tools, "tools") if self._offers.tools else ()

    async def resources(self) -> tuple[JsonObject, ...]:
        lister = self._client.list_resources
        return await self._all(lister, "resources") if self._offers.resources else ()

    async def resource_templates(self) -> tuple[JsonObject, ...]:
        lister = self._client.list_resource_templates
        return await self._all(lister, "resourceTemplates") if self._offers.resources else ()

    async def call(self, tool: str, arguments: JsonObject) -> JsonObject:
        try:
            return _json(await self._client.call_tool(tool, arguments))
        except Exception as error:
            raise _failure(error, self._config) from None

    async def _all(self, lister: _Lister, key: str) -> tuple[JsonObject, ...]:
        items: list[JsonObject] = []
        cursors: set[str] = set()
        cursor = None
        while len(cursors) < limits.MCP_LIST_PAGES and len(items) < limits.MCP_LIST_ITEMS:
            try:
                page = await lister(cursor=cursor)
                items += _json(page)[key]
            except Exception as error:
                raise _failure(error, self._config) from None
            if not (cursor := page.next_cursor) or cursor in cursors:
                break
            cursors.add(cursor)
        return tuple(items[: limits.MCP_LIST_ITEMS])


@asynccontextmanager
async def open_session(
    config: McpServerConfig, cwd: str, scope: anyio.CancelScope, on_change: Callable[[], None]
) -> AsyncIterator[Session]:
    """Open a session with a server.

    The block ends with McpFailure if the server is lost, or if `scope` ends. The scope's deadline
    is for starting up. `on_change` is called when the tools change.
    """
    if bool(config.command) == bool(config.url):
        raise McpFailure("its table needs either `command` or `url`")
    if config.environment_id != "local":
        raise McpFailure("its `environment_id` is not `local`, which is the only environment")
    link = StdioLink(config, cwd) if config.command else HttpLink(config)
    try:
        with scope:
            async with _negotiated(link, on_change) as client:
                yield Session(client, config)
            return
    except Exception as error:
        raise link.explain(_failure(error, config)) from None
    late = McpFailure(f"it did not start within {config.startup_seconds:g} s")
    raise link.explain(late if anyio.current_time() >= scope.deadline else Disconnected(_CLOSED))


@asynccontextmanager
async def _negotiated(
    link: StdioLink | HttpLink, on_change: Callable[[], None]
) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        try:
            # The handshake goes first: older servers exit or fall silent at anything else.
            client = await stack.enter_async_context(_client(link, "legacy", on_change))
        except Exception as error:
            if getattr(_leaf(error), "code", None) not in _NO_HANDSHAKE:
                raise
            client = await stack.enter_async_context(_client(link, "auto", on_change))
            await stack.enter_async_context(_subscribed(client, on_change))
        yield client


def _client(link: StdioLink | HttpLink, mode: str, on_change: Callable[[], None]) -> Client:
    async def on_message(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            on_change()

    return Client(
        link.open(),
        mode=mode,
        client_info=types.Implementation(name="threadfork", version=__version__),
        message_handler=on_message,
        middleware=[_mend_schemas],
        validate_tool_results=False,
        cache=None,
    )


@asynccontextmanager
async def _subscribed(client: Client, on_change: Callable[[], None]) -> AsyncIterator[None]:
    """Without a handshake, a server announces changes only to those who ask."""

    async def listen() -> None:
        with suppress(Exception):  # the tools that it has now still work
            async with client.listen(tools_list_changed=True) as changes:
                listening.set()
                async for _ in changes:
                    on_change()
        listening.set()

    listening = anyio.Event()
    async with anyio.create_task_group() as tasks:
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            tasks.start_soon(listen)
            await listening.wait()
        yield
        tasks.cancel_scope.cancel()


async def _mend_schemas(
    message: Any, call_next: Callable[[Any], Awaitable[JsonObject]]
) -> JsonObject:
    """Repair sloppy tool schemas. The SDK would refuse a whole list for one of them."""
    result = await call_next(message)
    if message.method == "tools/list":
        for tool in result.get("tools") or ():
            tool["inputSchema"] = object_schema(tool.get("inputSchema"))
            output = tool.get("outputSchema")
            if not (isinstance(output, dict) and output.get("type") == "object"):
                tool.pop("outputSchema", None)
    return result


def _failure(error: Exception, config: McpServerConfig) -> McpFailure:
    match leaf := _leaf(error):
        case McpFailure():
            return leaf
        case ConnectionClosedError() | SessionNotFoundError():
            return Disconnected(_CLOSED)
        case ValidationError() | MCPError(code=types.PARSE_ERROR):
            return McpFailure(_MALFORMED)
    return McpFailure(launch.quote(str(leaf), config) or type(leaf).__name__)


def _leaf(error: Exception) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


def _json(model: BaseModel) -> JsonObject:
    # By way of text, so that an integer too large for orjson to write becomes a float.
    text = model.model_dump_json(by_alias=True, exclude_none=True)
    value: JsonObject = jsontext.loads(text.encode())
    return value
