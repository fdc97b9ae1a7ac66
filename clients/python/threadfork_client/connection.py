"""JSON-RPC over a stream of lines, in both directions. It knows nothing of threads."""

import json
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, Protocol, TypeVar

import anyio
import orjson
from anyio.abc import ByteReceiveStream, ByteSendStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from threadfork_client import errors, limits
from threadfork_client.errors import EventsLost, RequestError, ServerClosed, ThreadforkError
from threadfork_protocol import methods
from threadfork_protocol.base import JsonObject, WireModel

P = TypeVar("P", bound=WireModel)
R = TypeVar("R", bound=WireModel)

OnReply = Callable[[JsonObject | ThreadforkError], None]

_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)


@dataclass(frozen=True)
class Notice:
    """A notification. `read` gives its params as a model, if it is of that method."""

    method: str
    params: JsonObject

    @classmethod
    def of(cls, message: JsonObject) -> "Notice":
        return cls(message["method"], message.get("params") or {})

    def read(self, method: methods.Notification[P]) -> P | None:
        return method.params.model_validate(self.params) if method.name == self.method else None


class NoticeQueue:
    """The notifications that one reader has not read yet, as the lines that brought them.

    `put` never waits, because replies come on the same stream. Past `limits.UNREAD_BYTES` it
    drops the oldest, and the reader gets `EventsLost` in their place.
    """

    def __init__(self) -> None:
        self._lines: deque[bytes] = deque()
        self._bytes = self._lost = 0
        self._closed = False
        self._changed = anyio.Event()

    def put(self, line: bytes) -> None:
        while self._lines and self._bytes + len(line) > limits.UNREAD_BYTES:
            self._bytes -= len(self._lines.popleft())
            self._lost += 1
        self._lines.append(line)
        self._bytes += len(line)
        self._changed.set()

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    def __aiter__(self) -> "NoticeQueue":
        return self

    async def __anext__(self) -> Notice:
        while not self._lines:
            if self._closed:
                raise StopAsyncIteration
            if self._changed.is_set():
                self._changed = anyio.Event()
            await self._changed.wait()
        if lost := self._lost:
            self._lost = 0
            raise EventsLost(lost)
        line = self._lines.popleft()
        self._bytes -= len(line)
        return Notice.of(orjson.loads(line))


class Handler(Protocol):
    """Gets what the server sends, in order. Only `answer` may wait."""

    def on_result(self, method: str, params: JsonObject, result: JsonObject) -> None:
        """A request has succeeded, whether or not its caller still waits for it."""

    def on_notice(self, notice: Notice, line: bytes) -> None: ...

    def on_close(self, why: str) -> None: ...

    async def answer(self, method: str, params: JsonObject) -> WireModel | None:
        """The result for a request of the server's, or None if this client does not serve it."""


class Connection:
    """Sends requests and routes what comes back.

    One task reads and one writes, so cancelling a caller never leaves half a message behind.
    The writer takes one message at a time, and the other callers wait for their turn.
    """

    def __init__(self, receive: ByteReceiveStream, send: ByteSendStream, handler: Handler) -> None:
        self.closed: str | None = None  # why, once it is
        self._lines = BufferedByteReceiveStream(receive)
        self._stream = send
        self._handler = handler
        self._outgoing = b""
        self._writer_free, self._writer_due = anyio.Semaphore(1), anyio.Semaphore(0)
        self._ids = count(1)
        self._pending: dict[int, tuple[str, JsonObject, OnReply]] = {}
        self._answering: dict[int | str, anyio.CancelScope] = {}

    async def request(self, method: methods.Request[P, R], params: P) -> R:
        reply: Future[JsonObject | ThreadforkError] = Future()
        done = anyio.Event()
        reply.add_done_callback(lambda _: done.set())
        await self.send(method.name, params, reply.set_result)
        await done.wait()
        if isinstance(result := reply.result(), ThreadforkError):
            raise result
        return method.result.model_validate(result)

    async def pages(self, method: methods.Request[P, R], params: P) -> AsyncIterator[R]:
        while True:
            page = await self.request(method, params)
            yield page
            if not (cursor := getattr(page, "next_cursor", None)):
                return
            params = params.model_copy(update={"cursor": cursor})

    async def send(self, method: str, params: WireModel, on_reply: OnReply) -> None:
        """Send a request without waiting for its reply. If this is cancelled, nothing was sent.

        `on_reply` is called once, before any later message is routed.
        """
        request_id, sent = next(self._ids), _as_sent(params)
        await self._write({"id": request_id, "method": method, "params": sent})
        if self.closed:
            raise ServerClosed(f"{self.closed} before it answered {method}")
        self._pending[request_id] = method, sent, on_reply

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Read and write until the block ends, even if it is cancelled: it may need to clean up."""
        scope, failure = anyio.CancelScope(shield=True), None

        async def run() -> None:
            with scope:
                await self._run()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            try:
                yield
            except anyio.get_cancelled_exc_class():
                raise
            except BaseException as error:
                failure = error  # raised below, so that the task group does not wrap it
            finally:
                scope.cancel()
        if failure:
            raise failure

    async def _write(self, message: JsonObject) -> None:
        # The standard encoder, because it can write the lone surrogates that file names hold.
        line = json.dumps(message, allow_nan=False, ensure_ascii=False)
        data = line.encode(errors="backslashreplace")
        if len(data) > limits.MESSAGE_BYTES:  # the server's refusal could not name the request
            problem = f"a message may be {limits.MESSAGE_BYTES >> 20} MiB at most"
            raise errors.Refused(-32600, problem, "message-too-large")
        await self._writer_free.acquire()
        if self.closed:
            self._writer_free.release()  # wakes the next caller in line
        else:
            self._outgoing = data + b"\n"
            self._writer_due.release()

    async def _keep_writing(self) -> None:
        with suppress(*_GONE):  # the reader then meets the end, after the server's last words
            while True:
                await self._writer_due.acquire()
                await self._stream.send(self._outgoing)
                self._outgoing = b""
                self._writer_free.release()

    async def _run(self) -> None:
        why = "the server closed"
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_writing)
                try:
                    with suppress(*_GONE):
                        while True:
                            line = await self._lines.receive_until(b"\n", limits.INCOMING_BYTES)
                            self._route(line, tasks)
                except anyio.DelimiterNotFound:
                    why = f"the server sent a message of over {limits.INCOMING_BYTES >> 20} MiB"
                except (ValueError, LookupError, TypeError):
                    why = "the server sent something that is not the protocol"
                except RequestError as error:
                    why = f"the server could not read a message ({error})"
                tasks.cancel_scope.cancel()
        finally:
            self.closed = why
            self._writer_free.release()
            while self._pending:
                _, (method, _, on_reply) = self._pending.popitem()
                on_reply(ServerClosed(f"{why} before it answered {method}"))
            self._handler.on_close(why)

    def _route(self, line: bytes, tasks: TaskGroup) -> None:
        message = orjson.loads(line)
        if "method" in message and "id" in message:
            self._answering[message["id"]] = anyio.CancelScope()
            tasks.start_soon(self._serve, message)
        elif "method" in message:
            notice = Notice.of(message)
            withdrawn = notice.method == methods.SERVER_REQUEST_RESOLVED.name
            if withdrawn and (scope := self._answering.get(notice.params["requestId"])):
                scope.cancel()
            self._handler.on_notice(notice, line)
        elif message["id"] is None:  # some request will get no reply, and none may wait for ever
            raise errors.from_reply(message["error"])
        elif pending := self._pending.get(message["id"]):
            method, params, on_reply = pending
            if error := message.get("error"):
                on_reply(errors.from_reply(error))
            else:
                self._handler.on_result(method, params, message["result"])
                on_reply(message["result"])
            del self._pending[message["id"]]

    async def _serve(self, request: JsonObject) -> None:
        reply, method = {"id": request["id"]}, request["method"]
        try:
            with self._answering[request["id"]]:
                if result := await self._handler.answer(method, request.get("params") or {}):
                    await self._write(reply | {"result": _as_sent(result)})
                else:
                    problem = f"this client does not serve {method}"
                    await self._write(reply | {"error": {"code": -32601, "message": problem}})
        except Exception as error:
            await self._write(reply | {"error": {"code": -32603, "message": str(error)}})
        finally:
            self._answering.pop(request["id"], None)


def _as_sent(value: object) -> Any:
    """A model as JSON, without the nulls that nobody set: in a patch, a null clears a field."""
    if isinstance(value, WireModel):
        return {
            field.alias or name: _as_sent(getattr(value, name))
            for name, field in type(value).model_fields.items()
            if name in value.model_fields_set or getattr(value, name) is not None
        }
    if isinstance(value, dict):
        return {key: _as_sent(item) for key, item in value.items()}
    return [_as_sent(item) for item in value] if isinstance(value, list) else value
