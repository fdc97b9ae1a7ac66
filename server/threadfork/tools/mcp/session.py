"""One conversation with an MCP server through the SDK: as a child process, or over HTTP.

JSON and `McpFailure` are all that come out.

The SDK's own stdio transport is not used. It takes up to four seconds to stop a server, leaves its
children running, and holds a line of any length in memory.
"""

import logging
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, Protocol
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, MCPError, types
from mcp.client._transport import TransportStreams, WriteStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter
from pydantic import BaseModel, ValidationError

from threadfork import __version__, jsontext, limits
from threadfork.config.schema import McpServerConfig
from threadfork.jsontext import JsonObject
from threadfork.models.proxies import http_client, proxy_for, without_login
from threadfork.system.processes import signal_group
from threadfork.tools.mcp import server
from threadfork.tools.mcp.logins import LoginFile
from threadfork.tools.mcp.oauth import StoredLogin, refuse_exposure
from threadfork.tools.mcp.server import Disconnected, Elicit, Expired, McpFailure, Unauthorized
from threadfork.tools.mcp.specs import object_schema

Incoming = SessionMessage | Exception
Streams = tuple[MemoryObjectReceiveStream[Incoming], MemoryObjectSendStream[SessionMessage]]

_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

_SESSION_HEADERS = ("mcp-session-id", "mcp-protocol-version")


class StdioLink:
    def __init__(self, config: McpServerConfig, cwd: str) -> None:
        self._config = config
        self._command = [_expanded(config.command or ""), *config.args]
        self._cwd = os.path.join(cwd, _expanded(config.cwd)) if config.cwd else cwd
        self._stderr = b""
        self._exit_code: int | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Streams]:
        """The block is ended by an error when the process ends."""
        deliver, incoming = anyio.create_memory_object_stream[Incoming]()
        # The queue lets a call be cancelled at once even if the server has stopped reading.
        outgoing, queued = anyio.create_memory_object_stream[SessionMessage](
            limits.MCP_QUEUED_MESSAGES
        )
        with deliver, incoming, outgoing, queued:
            process = await self._spawn()
            assert process.stdin
            assert process.stdout
            assert process.stderr
            try:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(_write, queued, process.stdin)
                    tasks.start_soon(self._keep_tail, process.stderr)
                    tasks.start_soon(_read, process.stdout, deliver)
                    tasks.start_soon(self._watch, process)
                    yield incoming, outgoing
                    tasks.cancel_scope.cancel()
            finally:
                with anyio.CancelScope(shield=True):
                    await self._stop(process)

    def explain(self, failure: McpFailure) -> McpFailure:
        if self._exit_code is not None and isinstance(failure, Disconnected):
            failure = McpFailure(f"it exited with status {self._exit_code}")
        said = server.redact(self._stderr.decode(errors="replace"), self._config)
        tail = " ".join(said.split())[-limits.MCP_STDERR_SHOWN_CHARS :]
        return McpFailure(f"{failure}; its last output: {tail}") if tail else failure

    async def _spawn(self) -> Process:
        environment = server.environment(self._config)
        await anyio.lowlevel.checkpoint_if_cancelled()
        try:
            with anyio.CancelScope(shield=True):  # a child that was half started could be lost
                process = await anyio.open_process(
                    self._command, cwd=self._cwd, env=environment, start_new_session=True
                )
        except (OSError, ValueError) as error:
            why = server.quote(str(error), self._config)
            raise McpFailure(f"could not run it: {why}") from None
        return process

    async def _keep_tail(self, stderr: ByteReceiveStream) -> None:
        async for chunk in stderr:
            self._stderr += chunk
            if len(self._stderr) > limits.MCP_STDERR_BYTES:
                # The word that is cut may be the end of a secret, which could not be hidden.
                self._stderr = b"".join(self._stderr[-limits.MCP_STDERR_BYTES :].split(None, 1)[1:])

    async def _watch(self, process: Process) -> None:
        await process.wait()
        signal_group(process.pid, signal.SIGKILL)  # a child of its own would keep the pipes open

    async def _stop(self, process: Process) -> None:
        assert process.stdin
        assert process.stderr
        with anyio.move_on_after(limits.MCP_STOP_SECONDS), suppress(*_PIPE_ERRORS):
            await process.stdin.aclose()
            await self._keep_tail(process.stderr)
            await process.wait()
        self._exit_code = process.returncode
        signal_group(process.pid, signal.SIGTERM)
        with anyio.move_on_after(limits.MCP_STOP_SECONDS):
            await process.wait()
        signal_group(process.pid, signal.SIGKILL)
        with anyio.move_on_after(limits.MCP_STOP_SECONDS), suppress(*_PIPE_ERRORS):
            await process.aclose()


def _expanded(path: str) -> str:
    return os.path.expanduser(path) if path.startswith("~/") else path


async def _write(queued: MemoryObjectReceiveStream[SessionMessage], stdin: ByteSendStream) -> None:
    with suppress(*_PIPE_ERRORS):
        async for each in queued:
            value = each.message.model_dump(mode="json", by_alias=True, exclude_unset=True)
            await stdin.send(jsontext.dumps(value) + b"\n")


async def _read(stdout: ByteReceiveStream, deliver: MemoryObjectSendStream[Incoming]) -> None:
    lines = BufferedByteReceiveStream(stdout)
    try:
        while True:
            line = await lines.receive_until(b"\n", limits.MCP_MESSAGE_BYTES)
            try:
                value = jsontext.loads(line.decode(errors="replace").encode())
                message = jsonrpc_message_adapter.validate_python(value, by_name=False)
            except ValueError:  # many servers print a banner or a log here
                await anyio.lowlevel.checkpoint()
                continue
            await deliver.send(SessionMessage(message))
    except anyio.DelimiterNotFound:
        most = limits.MCP_MESSAGE_BYTES // limits.MIB
        raise McpFailure(f"it sent a message larger than {most} MiB") from None
    except (anyio.IncompleteRead, *_PIPE_ERRORS):
        raise Disconnected("it closed its output") from None


class HttpLink:
    def __init__(self, config: McpServerConfig, login: LoginFile | None) -> None:
        if not (config.url and server.origin(config)):
            raise McpFailure("its `url` should be an http or https URL")
        self._url = config.url
        self._proxy = proxy_for(urlsplit(config.url))
        self._headers = server.headers(config)
        self._auth = StoredLogin(config.url, login) if login and login.read() else None
        self._session: dict[str, str] = {}
        self._status = 0  # of the last POST

    @asynccontextmanager
    async def open(self) -> AsyncIterator[TransportStreams]:
        client = await anyio.to_thread.run_sync(self._client)  # it reads the CA certificates
        # The queue lets a call be cancelled at once even if the server has stopped answering.
        outgoing, queued = anyio.create_memory_object_stream[SessionMessage](
            limits.MCP_QUEUED_MESSAGES
        )
        transport = streamable_http_client(
            self._url,
            http_client=client,
            terminate_on_close=False,  # the SDK would wait five seconds for the reply
            max_sse_event_size=limits.MCP_MESSAGE_BYTES,
        )
        try:
            with outgoing, queued:
                async with transport as (incoming, post), anyio.create_task_group() as tasks:
                    tasks.start_soon(_forward, queued, post)
                    yield incoming, outgoing
                    tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self._end_session(client)
                await client.aclose()

    def explain(self, failure: McpFailure) -> McpFailure:
        way = f", through the proxy {without_login(self._proxy)}" if self._proxy else ""
        if self._auth and self._auth.has_lapsed:
            return Unauthorized("its login has lapsed")
        if self._status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return Unauthorized(f"it wants other credentials (HTTP {self._status}){way}")
        if self._status >= HTTPStatus.BAD_REQUEST:
            return McpFailure(f"{failure} (HTTP {self._status}){way}")
        return type(failure)(f"{failure}{way}")

    def _client(self) -> httpx2.AsyncClient:
        return http_client(
            secure=True,  # a plain address may redirect to https
            proxy=self._proxy,
            headers=self._headers,
            auth=self._auth,
            timeout=httpx2.Timeout(None, connect=limits.CONNECT_SECONDS),
            event_hooks={
                "request": [refuse_exposure] if self._auth else [],
                "response": [self._note],
            },
        )

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
            if await _is_unknown_session(response):
                response.status_code = HTTPStatus.NOT_FOUND
            for headers in (response.request.headers, response.headers):
                self._session |= {
                    name: headers[name] for name in _SESSION_HEADERS if name in headers
                }

    async def _end_session(self, client: httpx2.AsyncClient) -> None:
        if "mcp-session-id" in self._session:
            with anyio.move_on_after(limits.MCP_STOP_SECONDS), suppress(Exception):  # OAuth's too
                await client.delete(self._url, headers=self._session)


async def _is_unknown_session(response: httpx2.Response) -> bool:
    """Whether a server says with 400 what the spec has 404 for, as many do."""
    return (
        response.status_code == HTTPStatus.BAD_REQUEST
        and "mcp-session-id" in response.request.headers
        and b"session" in (await response.aread()).lower()
    )


async def _forward(
    queued: MemoryObjectReceiveStream[SessionMessage], post: WriteStream[SessionMessage]
) -> None:
    async for message in queued:
        await post.send(message)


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
        self.has_resources = self._offers.resources is not None
        self.instructions = client.instructions or ""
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

    async def read(self, uri: str) -> JsonObject:
        try:
            return _json(await self._client.read_resource(uri))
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


@dataclass(frozen=True, slots=True)
class Handlers:
    """What a server may set off: news of a change to its tools, and a question to the user."""

    on_change: Callable[[], None]
    elicit: Elicit


@asynccontextmanager
async def open_session(
    config: McpServerConfig,
    cwd: str,
    login: LoginFile | None,
    scope: anyio.CancelScope,
    handlers: Handlers,
) -> AsyncIterator[Session]:
    """Open a session with a server.

    The block ends with McpFailure if the server is lost, or if `scope` ends. The scope's deadline
    is for starting up.
    """
    if config.fault:
        raise McpFailure(f"its table in the config is invalid: {config.fault}")
    if bool(config.command) == bool(config.url):
        raise McpFailure("its table needs either `command` or `url`")
    if config.environment_id != "local":
        raise McpFailure("its `environment_id` is not `local`, which is the only environment")
    link = StdioLink(config, cwd) if config.command else HttpLink(config, login)
    try:
        with scope:
            async with _negotiated(link, handlers) as client:
                yield Session(client, config)
            return
    except Exception as error:
        raise link.explain(_failure(error, config)) from None
    late = McpFailure(f"it did not start within {config.startup_seconds:g} s")
    raise link.explain(late if anyio.current_time() >= scope.deadline else Disconnected(_CLOSED))


@asynccontextmanager
async def _negotiated(link: StdioLink | HttpLink, handlers: Handlers) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        try:
            # The handshake goes first: older servers exit or fall silent at anything else.
            client = await stack.enter_async_context(_client(link, "legacy", handlers))
        except Exception as error:
            if getattr(server.leaf_of(error), "code", None) not in _NO_HANDSHAKE:
                raise
            client = await stack.enter_async_context(_client(link, "auto", handlers))
            await stack.enter_async_context(_subscribed(client, handlers.on_change))
        yield client


def _client(link: StdioLink | HttpLink, mode: str, handlers: Handlers) -> Client:
    async def on_message(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            handlers.on_change()

    async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        try:
            return types.ElicitResult.model_validate(await handlers.elicit(_json(params)))
        except ValidationError:  # the client's answer is not one that MCP can carry
            return types.ElicitResult(action="cancel")

    return Client(
        link.open(),
        mode=mode,
        client_info=types.Implementation(name="threadfork", version=__version__),
        message_handler=on_message,
        elicitation_callback=elicit,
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
    match leaf := server.leaf_of(error):
        case McpFailure():
            return leaf
        case SessionNotFoundError():
            return Expired("it no longer knows the session")
        case ConnectionClosedError():
            return Disconnected(_CLOSED)
        case ValidationError() | MCPError(code=types.PARSE_ERROR):
            return McpFailure(_MALFORMED)
    return McpFailure(server.quote(str(leaf), config) or type(leaf).__name__)


def _json(model: BaseModel) -> JsonObject:
    # By way of text, so that an integer too large for orjson to write becomes a float.
    text = model.model_dump_json(by_alias=True, exclude_none=True)
    value: JsonObject = jsontext.loads(text.encode())
    return value
