"""Asks a model over HTTP. Import it late: httpx2 is slow to load."""

import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import cache

import anyio
import httpx2

from threadfork import jsontext, limits
from threadfork.history.records import Failure
from threadfork.jsontext import JsonObject
from threadfork.models import chat, messages, responses
from threadfork.models.endpoint import Endpoint, http_error
from threadfork.models.model import ModelError, ModelRequest, OnEvents, Stage
from threadfork.models.stream import CLOSED, DONE, EventTooLarge, SseParser

_APIS = {"responses": responses.prepare, "chat": chat.prepare, "messages": messages.prepare}
_DISPENSABLE = ("prompt_cache_key", "stream_options")  # some compatible servers refuse these

OnData = Callable[[Sequence[JsonObject]], Awaitable[bool]]
"""Takes a batch of events, and says whether the response is complete."""

_UPLOAD_PIECE_BYTES = 256 * limits.KIB
_KEEP_ALIVE_GRACE_SECONDS = 0.02  # to see the end of the body, so that the connection is reused


class Remote:
    """A model behind an HTTP API."""

    def __init__(self, http: "Http", endpoint: Endpoint) -> None:
        self._http = http
        self._endpoint = endpoint
        self._refused: set[str] = set()

    def retries(self, stage: Stage) -> int:
        config = self._endpoint.config
        return config.request_max_retries if stage == "request" else config.stream_max_retries

    async def respond(self, request: ModelRequest, on_events: OnEvents) -> None:
        body, reader = _APIS[self._endpoint.config.wire_api](request, self._endpoint)

        async def on_data(batch: Sequence[JsonObject]) -> bool:
            await on_events(reader.read(batch))
            if reader.error:
                raise reader.error
            return reader.complete

        while True:
            body = {key: value for key, value in body.items() if key not in self._refused}
            try:
                return await self._http.stream(self._endpoint, body, on_data)
            except ModelError as error:
                failure = error.failure
                named = {key for key in _DISPENSABLE if key in body and key in failure.message}
                if not (named and failure.kind == "bad_request" and failure.http_status):
                    raise
                self._refused |= named


class Http:
    """A pool of connections, which posts a request and streams its server-sent events."""

    def __init__(self, *, secure: bool) -> None:
        # Trusted certificates are slow to load, so a client for plain HTTP has none.
        tls = _trusting_tls() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._client = httpx2.AsyncClient(verify=tls, limits=httpx2.Limits(max_connections=None))

    def model(self, endpoint: Endpoint) -> Remote:
        return Remote(self, endpoint)

    async def close(self) -> None:
        await self._client.aclose()

    async def stream(self, endpoint: Endpoint, body: JsonObject, on_data: OnData) -> None:
        idle = endpoint.config.stream_idle_timeout_ms / 1000
        timeout = httpx2.Timeout(idle, connect=min(idle, limits.CONNECT_SECONDS))
        try:
            content = _Upload(jsontext.dumps(body))
        except MemoryError:
            message = "the server has too little memory to send this thread's history to the model"
            raise ModelError(Failure(f"{message}. Fork from an earlier turn.")) from None
        try:
            request = self._client.build_request(
                "POST",
                endpoint.url,
                content=content,
                headers=endpoint.headers | {"content-length": str(len(content.data))},
                timeout=timeout,
            )
            response = await self._client.send(request, stream=True)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            what = f"{_cause(endpoint, error)}. Check `base_url`, and that the server is running."
            failure = endpoint.failure(f"gave no answer: {what}", "connection")
            raise ModelError(failure, "request") from None
        content.data = b""  # megabytes, perhaps, and the answer may take minutes
        try:
            if not response.is_success:
                detail = await _head(response)
                wait = response.headers.get("retry-after")
                raise http_error(endpoint, response.status_code, detail, wait)
            await _read_events(endpoint, response, on_data)
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()


class _Upload:
    """Sends a body in pieces, so that asyncio does not copy what the socket cannot take yet."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self.data), _UPLOAD_PIECE_BYTES):
            yield self.data[start : start + _UPLOAD_PIECE_BYTES]


@cache
def _trusting_tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def _read_events(endpoint: Endpoint, response: httpx2.Response, on_data: OnData) -> None:
    parser, complete, cause = SseParser(), False, "it closed the stream"
    try:
        with anyio.CancelScope() as scope:
            async for chunk in response.aiter_bytes():
                if not complete and (complete := await on_data(_objects(parser.feed(chunk)))):
                    scope.deadline = anyio.current_time() + _KEEP_ALIVE_GRACE_SECONDS
    except httpx2.HTTPError as error:
        cause = _cause(endpoint, error)
    except EventTooLarge:
        what = f"sent an event of over {limits.SSE_EVENT_BYTES // limits.MIB} MiB"
        raise ModelError(endpoint.failure(what, "other")) from None
    if complete or await on_data([*_objects(parser.finish()), {"type": CLOSED}]):
        return
    content_type = response.headers.get("content-type", "text/event-stream")
    if "event-stream" not in content_type:
        what = f"sent {endpoint.quote(content_type)}, not an event stream. Check `base_url`."
        raise ModelError(endpoint.failure(what, "other"))
    what = f"stopped before the response was complete: {cause}. Try again."
    raise ModelError(endpoint.failure(what, "disconnected"), "stream")


def _objects(events: Sequence[bytes]) -> list[JsonObject]:
    """The events that are JSON objects, and `[DONE]`. Keep-alive text is neither."""
    objects = []
    for data in events:
        if data.startswith(b"[DONE]"):
            objects.append({"type": DONE})
            continue
        try:
            value = jsontext.loads(data)
        except ValueError:
            try:
                value = jsontext.loads(data.decode(errors="replace").encode())
            except ValueError:
                continue
        if isinstance(value, dict):
            objects.append(value)
    return objects


async def _head(response: httpx2.Response) -> bytes:
    body = b""
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) >= limits.ERROR_BODY_BYTES:
                break
    except httpx2.HTTPError:
        pass  # the status says enough
    return body


def _cause(endpoint: Endpoint, error: Exception) -> str:
    if isinstance(error, httpx2.ReadTimeout):
        idle_ms = endpoint.config.stream_idle_timeout_ms
        return f"idle timeout, nothing came for {idle_ms} ms (`stream_idle_timeout_ms`)"
    return endpoint.quote(str(error)).rstrip(".") or type(error).__name__
