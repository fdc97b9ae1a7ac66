"""JSON-RPC over a stream of lines, in both directions."""

import json
import logging
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol, TypeVar

import anyio
import orjson
from anyio.abc import ByteReceiveStream, ByteSendStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from threadfork_client import errors, limits
from threadfork_client.errors import RequestError, ServerClosed
from threadfork_protocol import methods
from threadfork_protocol.base import JsonObject, WireModel

P = TypeVar("P", bound=WireModel)
R = TypeVar("R", bound=WireModel)

log = logging.getLogger(__name__)

_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)


@dataclass(frozen=True)
class Notice:
    """A notification. `read` gives its params as a model, if it is of that method."""

    method: str
    params: JsonObject

    def read(self, method: methods.Notification[P]) -> P | None:
        return method.params.model_validate(self.params) if method.name == self.method else None


class Listener(Protocol):
    def __call__(self, notice: Notice | None, /) -> None:
        """Called by the reader, in order. None says that the server is gone."""


@dataclass
class _Waiting:
    on_reply: Callable[[JsonObject], None] | None
    done: anyio.Event = field(default_factory=anyio.Event)
    reply: JsonObject | None = None


class Connection:
    """Callers never touch the stream, so neither a full pipe nor a cancellation can harm it."""

    def __init__(self, receive: ByteReceiveStream, send: ByteSendStream) -> None:
        self._lines = BufferedByteReceiveStream(receive)
        self._send = send
        self._outbox: deque[bytes] = deque()
        self._queued = anyio.Semaphore(0)
        self._ids = count(1)
        self._waiting: dict[int, _Waiting] = {}
        self._answering: dict[int | str, anyio.CancelScope] = {}
        self._listeners: dict[Listener, None] = {}
        self._closed: str | None = None

    async def request(self, method: methods.Request[P, R], params: P) -> R:
        """Call any method in `threadfork_protocol.methods`."""
        return method.result.model_validate(await self._exchange(method.name, params))

    async def pages(self, method: methods.Request[P, R], params: P) -> AsyncIterator[R]:
        """Each page of a list, from `params.cursor` on."""
        while True:
            page = await self.request(method, params)
            yield page
            if not (cursor := getattr(page, "next_cursor", None)):
                return
            params = params.model_copy(update={"cursor": cursor})

    @contextmanager
    def notifications(self) -> Iterator[AsyncIterator[Notice]]:
        """Every notification from now on, until the server closes."""
        send, receive = anyio.create_memory_object_stream[Notice](math.inf)

        def hear(notice: Notice | None) -> None:
            if notice:
                send.send_nowait(notice)
            else:
                send.close()

        with send, receive:
            if self._closed:
                send.close()
            self._listeners[hear] = None
            try:
                yield receive
            finally:
                del self._listeners[hear]

    async def _answer(self, method: str, params: JsonObject) -> WireModel | None:
        """The result for a request of the server's, or None if this client does not serve it."""
        return None

    async def _exchange(
        self, method: str, params: WireModel, on_reply: Callable[[JsonObject], None] | None = None
    ) -> JsonObject:
        """`on_reply` gets a result before the reader goes on to the next message."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        request_id, waiting = next(self._ids), _Waiting(on_reply)
        if not self._closed:
            self._write({"id": request_id, "method": method, "params": _as_sent(params)})
            self._waiting[request_id] = waiting
            try:
                await waiting.done.wait()
            finally:
                del self._waiting[request_id]
        if waiting.reply is None:
            raise ServerClosed(f"{self._closed} before it answered {method}")
        if error := waiting.reply.get("error"):
            raise errors.from_reply(error)
        result: JsonObject = waiting.reply["result"]
        return result

    def _write(self, message: JsonObject) -> None:
        # The standard encoder, because it can write the lone surrogates that file names hold.
        line = json.dumps(message, allow_nan=False, ensure_ascii=False)
        data = line.encode(errors="backslashreplace")
        if len(data) > limits.MESSAGE_BYTES:  # the server's refusal could not name the request
            problem = f"a message may be {limits.MESSAGE_BYTES >> 20} MiB at most"
            raise errors.Refused(-32600, problem, "message-too-large")
        self._outbox.append(data + b"\n")
        self._queued.release()

    async def _listen(self) -> None:
        why = "the server closed"
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._keep_writing)
                try:
                    with suppress(*_GONE):
                        while True:
                            line = await self._lines.receive_until(b"\n", 2**62)
                            self._route(orjson.loads(line), tasks)
                except (ValueError, LookupError, TypeError):
                    why = "the server sent something that is not the protocol"
                except RequestError as error:
                    why = f"the server could not read a message ({error})"
                tasks.cancel_scope.cancel()
        finally:
            self._closed = why
            for waiting in self._waiting.values():
                waiting.done.set()
            self._tell(None)

    async def _keep_writing(self) -> None:
        with suppress(*_GONE):  # the reader then meets the end, after the server's last words
            while True:
                await self._queued.acquire()
                await self._send.send(self._outbox.popleft())

    def _route(self, message: JsonObject, tasks: TaskGroup) -> None:
        if "method" in message and "id" in message:
            self._answering[message["id"]] = anyio.CancelScope()
            tasks.start_soon(self._serve, message)
        elif "method" in message:
            notice = Notice(message["method"], message.get("params") or {})
            withdrawn = notice.method == methods.SERVER_REQUEST_RESOLVED.name
            if withdrawn and (scope := self._answering.get(notice.params["requestId"])):
                scope.cancel()
            self._tell(notice)
        elif message["id"] is None:  # some request will get no reply, and none may wait for ever
            raise errors.from_reply(message["error"])
        elif waiting := self._waiting.get(message["id"]):
            if waiting.on_reply and "result" in message:
                waiting.on_reply(message["result"])
            waiting.reply = message
            waiting.done.set()

    def _tell(self, notice: Notice | None) -> None:
        for listener in list(self._listeners):
            try:
                listener(notice)
            except Exception:
                log.exception("a listener for notifications failed")

    async def _serve(self, request: JsonObject) -> None:
        reply = {"id": request["id"]}
        try:
            with self._answering[request["id"]]:
                if result := await self._answer(request["method"], request.get("params") or {}):
                    self._write(reply | {"result": _as_sent(result)})
                else:
                    problem = f"this client does not serve {request['method']}"
                    self._write(reply | {"error": {"code": -32601, "message": problem}})
        except Exception as error:
            self._write(reply | {"error": {"code": -32603, "message": str(error)}})
        finally:
            self._answering.pop(request["id"], None)


def _as_sent(value: object) -> object:
    """Without the nulls that nobody set: in a patch, a null clears a field."""
    if isinstance(value, WireModel):
        return {
            field.alias or name: _as_sent(getattr(value, name))
            for name, field in type(value).model_fields.items()
            if name in value.model_fields_set or getattr(value, name) is not None
        }
    if isinstance(value, dict):
        return {key: _as_sent(item) for key, item in value.items()}
    return [_as_sent(item) for item in value] if isinstance(value, list) else value
