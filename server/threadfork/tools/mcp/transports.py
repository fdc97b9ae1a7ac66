"""Connects to an MCP server: as a child process, or over streamable HTTP.

The SDK's own stdio transport is not used. It takes up to four seconds to stop a server, leaves its
children running, and holds a line of any length in memory.
"""

import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

import anyio
import httpx2
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client._transport import TransportStreams, WriteStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from threadfork import jsontext, limits
from threadfork.config.schema import McpServerConfig
from threadfork.system.processes import signal_group
from threadfork.tools.mcp import launch
from threadfork.tools.mcp.status import Disconnected, McpFailure, Unauthorized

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
        said = launch.redact(self._stderr.decode(errors="replace"), self._config)
        tail = " ".join(said.split())[-limits.MCP_STDERR_SHOWN_CHARS :]
        return McpFailure(f"{failure}; its last output: {tail}") if tail else failure

    async def _spawn(self) -> Process:
        environment = launch.environment(self._config)
        await anyio.lowlevel.checkpoint_if_cancelled()
        try:
            with anyio.CancelScope(shield=True):  # a child that was half started could be lost
                process = await anyio.open_process(
                    self._command, cwd=self._cwd, env=environment, start_new_session=True
                )
        except (OSError, ValueError) as error:
            why = launch.quote(str(error), self._config)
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
    def __init__(self, config: McpServerConfig) -> None:
        if not (config.url and launch.origin(config)):
            raise McpFailure("its `url` should be an http or https URL")
        self._url = config.url
        self._headers = launch.headers(config)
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
        if self._status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return Unauthorized(f"it wants other credentials (HTTP {self._status})")
        if self._status >= HTTPStatus.BAD_REQUEST:
            return McpFailure(f"{failure} (HTTP {self._status})")
        return failure

    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._headers,
            timeout=httpx2.Timeout(None, connect=limits.CONNECT_SECONDS),
            event_hooks={"response": [self._note]},
        )

    async def _note(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
            for headers in (response.request.headers, response.headers):
                self._session |= {
                    name: headers[name] for name in _SESSION_HEADERS if name in headers
                }

    async def _end_session(self, client: httpx2.AsyncClient) -> None:
        if "mcp-session-id" in self._session:
            with anyio.move_on_after(limits.MCP_STOP_SECONDS), suppress(httpx2.HTTPError):
                await client.delete(self._url, headers=self._session)


async def _forward(
    queued: MemoryObjectReceiveStream[SessionMessage], post: WriteStream[SessionMessage]
) -> None:
    async for message in queued:
        await post.send(message)
