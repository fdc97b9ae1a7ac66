"""A server over streamable HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream
from mcp.client._transport import TransportStreams, WriteStream
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from threadfork import limits
from threadfork.config.mcp import McpServerConfig
from threadfork.tools.mcp import launch
from threadfork.tools.mcp.status import McpFailure, Unauthorized

_SESSION_HEADERS = ("mcp-session-id", "mcp-protocol-version")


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
