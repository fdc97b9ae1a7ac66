"""Asks a model over HTTP. Import it late: httpx2 is slow to load."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio
import httpx2

from threadfork import jsontext, limits
from threadfork.config.providers import ANTHROPIC, OPENAI, vendor_of
from threadfork.history.records import Failure
from threadfork.jsontext import JsonObject
from threadfork.models import chat, messages, responses
from threadfork.models.endpoint import Endpoint, endpoint_for
from threadfork.models.model import (
    UNEXPLAINED,
    Discarded,
    ModelError,
    ModelRequest,
    Notice,
    OnEvents,
    Stage,
)
from threadfork.models.proxies import http_client
from threadfork.models.recovery import Mends, fitted, guesses, mended
from threadfork.models.refusals import http_error, stream_error, window_named
from threadfork.models.served import LOAD
from threadfork.models.stream import CLOSED, DONE, EventTooLarge, Reader, SseParser
from threadfork.models.tagged_text import TagReader

if TYPE_CHECKING:
    from threadfork.models.registry import Lessons

_APIS = {"responses": responses.prepare, "chat": chat.prepare, "messages": messages.prepare}

OnData = Callable[[Sequence[JsonObject]], Awaitable[bool]]
"""Takes a batch of events, and says whether the response is complete."""

_UPLOAD_PIECE_BYTES = 256 * limits.KIB
_KEEP_ALIVE_GRACE_SECONDS = 0.02  # to see the end of the body, so that the connection is reused


class Remote:
    """A model behind an HTTP API. It mends a refused request, and remembers what worked."""

    def __init__(
        self, http: "Http", endpoint: Endpoint, lessons: Callable[[str], "Lessons"]
    ) -> None:
        self._http = http
        self._endpoint = endpoint
        self._lessons = lessons

    def retries(self, stage: Stage) -> int:
        config = self._endpoint.config
        if stage == "answer":
            return min(config.stream_max_retries, limits.BAD_ANSWER_RETRIES)
        return config.request_max_retries if stage == "request" else config.stream_max_retries

    async def respond(self, request: ModelRequest, on_events: OnEvents) -> None:
        lessons = self._lessons(request.settings.model)
        mends = known = lessons.mends or Mends()
        untried = guesses(known, request)
        for tries_left in reversed(range(limits.MENDS)):
            endpoint = self._endpoint_under(mends)
            sent, notes = await fitted(request, mends, endpoint.config.wire_api)
            body, reader = _APIS[endpoint.config.wire_api](sent, endpoint)
            body = {key: value for key, value in body.items() if key not in mends.refused}
            try:
                await self._http.stream(endpoint, body, _passing_on(sent, reader, on_events))
                request.note_id(reader.response_id)
                break
            except ModelError as error:
                lessons.note_refusal(error, window_named(error))
                before, mends = mends, await mended(mends, request, body, error)
                if mends == before:
                    may_guess = error.failure.kind in UNEXPLAINED and request.may_guess()
                    if not (guess := may_guess and next(untried, None)):
                        raise
                    mends = guess
                if not tries_left:
                    raise
                if error.failure.http_status is None:  # it came in the stream
                    await on_events([Discarded()])
        if mends is not known:
            lessons.mends = replace(mends, is_tight=False)
        if notes:
            model = request.settings.model
            await on_events([Notice(f"In the request to `{model}`, {note}.") for note in notes])

    def _endpoint_under(self, mends: Mends) -> Endpoint:
        """OpenAI's newest models take tools only on `responses`, and say so on `chat`."""
        if "chat" not in mends.refused:
            return self._endpoint
        config = self._endpoint.config.model_copy(update={"wire_api": "responses"})
        return endpoint_for(self._endpoint.provider_id, config)


def _passing_on(request: ModelRequest, reader: Reader, on_events: OnEvents) -> OnData:
    is_open = vendor_of(request.settings.model.rpartition("/")[2]) not in (OPENAI, ANTHROPIC)
    tags = TagReader(request) if is_open else None

    async def on_data(batch: Sequence[JsonObject]) -> bool:
        events = reader.read(batch)
        is_last = reader.complete and not reader.error
        await on_events(tags.read(events, is_last=is_last) if tags else events)
        if reader.error:
            raise reader.error
        return reader.complete

    return on_data


class Http:
    """A pool of connections, which posts a request and streams its server-sent events."""

    def __init__(self, *, secure: bool, proxy: str | None) -> None:
        unbounded = httpx2.Limits(max_connections=None)
        self._client = http_client(secure=secure, proxy=proxy, limits=unbounded)
        self._errors: tuple[type[Exception], ...] = (httpx2.HTTPError, httpx2.InvalidURL, OSError)
        if proxy and proxy.lower().startswith("socks"):
            from socksio import SOCKSError  # type: ignore[import-untyped, unused-ignore]

            self._errors += (SOCKSError,)

    def model(self, endpoint: Endpoint, lessons: Callable[[str], "Lessons"]) -> Remote:
        return Remote(self, endpoint, lessons)

    async def close(self) -> None:
        await self._client.aclose()

    async def fetch(
        self, endpoint: Endpoint, path: str, body: JsonObject | None
    ) -> JsonObject | None:
        """Ask another route of a provider, as `served.Fetch` describes."""
        idle = endpoint.config.stream_idle_timeout_ms / 1000
        with anyio.move_on_after(idle if path == LOAD else limits.ASK_SERVER_SECONDS):
            with suppress(*self._errors):
                status, data = await self._ask(endpoint, path, body)
                with suppress(ValueError):
                    if status == 200 and isinstance(value := jsontext.loads(data), dict):
                        return value
                return None if status == 503 else {}  # llama.cpp's, while it loads
            return None
        return {}  # it is not asked again, so that it cannot hold up every turn

    async def _ask(
        self, endpoint: Endpoint, path: str, body: JsonObject | None
    ) -> tuple[int, bytes]:
        method, headers = (
            "POST" if body else "GET",
            endpoint.headers | {"accept": "application/json"},
        )
        url = endpoint.beside(path)
        async with self._client.stream(
            method, url, json=body, headers=headers, timeout=None
        ) as got:
            return got.status_code, await _head(got, limits.ASK_SERVER_BYTES)

    async def get(self, endpoint: Endpoint, path: str) -> tuple[int, bytes]:
        try:
            return await self._ask(endpoint, path, None)
        except self._errors as error:
            raise _no_answer(endpoint, error) from None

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
        except self._errors as error:
            raise _no_answer(endpoint, error) from None
        content.data = b""  # megabytes, perhaps, and the answer may take minutes
        try:
            if not response.is_success:
                detail = await _head(response, limits.ERROR_BODY_BYTES)
                raise http_error(endpoint, response.status_code, detail, response.headers)
            await _read_events(endpoint, response, on_data)
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()


def _no_answer(endpoint: Endpoint, error: Exception) -> ModelError:
    advice = "Check `base_url`, and that the server is running."
    if endpoint.proxy and not isinstance(error, httpx2.ReadTimeout):
        advice = "Check the proxy in the *_PROXY variables, or list this host in NO_PROXY."
    what = f"gave no answer: {_cause(endpoint, error)}. {advice}"
    return ModelError(endpoint.failure(what, "connection"), "request")


class _Upload:
    """Sends a body in pieces, so that asyncio does not copy what the socket cannot take yet."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self.data), _UPLOAD_PIECE_BYTES):
            yield self.data[start : start + _UPLOAD_PIECE_BYTES]


async def _read_events(endpoint: Endpoint, response: httpx2.Response, on_data: OnData) -> None:
    parser, complete, cause, head = SseParser(), False, "it closed the stream", b""
    try:
        with anyio.CancelScope() as scope:
            async for chunk in response.aiter_bytes():
                head += chunk[: limits.ERROR_BODY_BYTES - len(head)]
                if not complete and (complete := await on_data(_objects(parser.feed(chunk)))):
                    scope.deadline = anyio.current_time() + _KEEP_ALIVE_GRACE_SECONDS
    except httpx2.HTTPError as error:
        cause = _cause(endpoint, error)
    except EventTooLarge:
        what = f"sent an event of over {limits.SSE_EVENT_BYTES // limits.MIB} MiB"
        raise ModelError(endpoint.failure(what, "other")) from None
    if complete or await on_data([*_objects(parser.finish()), {"type": CLOSED}]):
        return
    for answer in _objects([head]):  # an error in place of the stream
        if answer.get("error"):
            raise stream_error(endpoint, answer)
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


async def _head(response: httpx2.Response, most: int) -> bytes:
    body = b""
    try:
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) >= most:
                break
    except httpx2.HTTPError:
        pass  # the status says enough
    return body


def _cause(endpoint: Endpoint, error: Exception) -> str:
    if isinstance(error, httpx2.ReadTimeout):
        idle_ms = endpoint.config.stream_idle_timeout_ms
        return f"idle timeout, nothing came for {idle_ms} ms (`stream_idle_timeout_ms`)"
    return endpoint.quote(str(error)).rstrip(".") or type(error).__name__
