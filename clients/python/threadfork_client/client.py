"""Requests and notifications over a stream of lines."""

import json
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

import anyio
import orjson
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectSendStream

from threadfork_client.errors import RequestError, ServerClosed
from threadfork_protocol import methods
from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.items import TextInput
from threadfork_protocol.opening import ThreadForkParams, ThreadResumeParams, ThreadStartParams
from threadfork_protocol.threads import Thread, ThreadReadParams, ThreadScoped
from threadfork_protocol.turns import Turn, TurnStartParams

P = TypeVar("P", bound=WireModel)
R = TypeVar("R", bound=WireModel)

_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)


@dataclass(frozen=True)
class Notice:
    """A notification. `read` gives its params as a model, if it is of that method."""

    method: str
    params: JsonObject

    def read(self, method: methods.Notification[P]) -> P | None:
        return method.params.model_validate(self.params) if method.name == self.method else None


class Client:
    """Get one from `spawn`. Any number of tasks may use it at once."""

    def __init__(self, receive: ByteReceiveStream, send: ByteSendStream) -> None:
        self._lines = BufferedByteReceiveStream(receive)
        self._send = send
        self._sending = anyio.Lock()
        self._ids = count(1)
        self._waiting: dict[int, MemoryObjectSendStream[JsonObject]] = {}
        self._listeners: list[MemoryObjectSendStream[Notice]] = []
        self._closed = False

    async def request(self, method: methods.Request[P, R], params: P) -> R:
        """Call any method in `threadfork_protocol.methods`."""
        request_id = next(self._ids)
        body = _as_sent(params)
        answer, answers = anyio.create_memory_object_stream[JsonObject](1)
        with answer, answers:
            self._waiting[request_id] = answer
            try:
                if self._closed:
                    raise anyio.EndOfStream
                await self._write({"id": request_id, "method": method.name, "params": body})
                reply = await answers.receive()
            except (anyio.EndOfStream, *_GONE):
                raise ServerClosed(f"the server closed before it answered {method.name}") from None
            finally:
                del self._waiting[request_id]
        if error := reply.get("error"):
            data = error.get("data")
            reason = data.get("reason") if isinstance(data, dict) else None
            raise RequestError(error["code"], error["message"], reason)
        return method.result.model_validate(reply["result"])

    @contextmanager
    def notifications(self) -> Iterator[AsyncIterator[Notice]]:
        """Every notification from now on, until the server closes."""
        send, receive = anyio.create_memory_object_stream[Notice](math.inf)
        with send, receive:
            if self._closed:
                send.close()
            self._listeners.append(send)
            try:
                yield receive
            finally:
                self._listeners.remove(send)

    async def start_thread(self, *, cwd: str | None = None, model: str | None = None) -> Thread:
        params = ThreadStartParams(cwd=cwd, model=model)
        return (await self.request(methods.THREAD_START, params)).thread

    async def resume_thread(self, thread_id: str) -> Thread:
        params = ThreadResumeParams(thread_id=thread_id, exclude_turns=True)
        return (await self.request(methods.THREAD_RESUME, params)).thread

    async def fork_thread(
        self, thread_id: str, *, name: str | None = None, last_turn_id: str | None = None
    ) -> Thread:
        params = ThreadForkParams(
            thread_id=thread_id, name=name, last_turn_id=last_turn_id, exclude_turns=True
        )
        return (await self.request(methods.THREAD_FORK, params)).thread

    async def read_thread(self, thread_id: str) -> Thread:
        """The thread with all its turns. The other methods leave `turns` empty."""
        params = ThreadReadParams(thread_id=thread_id, include_turns=True)
        return (await self.request(methods.THREAD_READ, params)).thread

    async def archive_thread(self, thread_id: str) -> None:
        await self.request(methods.THREAD_ARCHIVE, ThreadScoped(thread_id=thread_id))

    async def unarchive_thread(self, thread_id: str) -> Thread:
        params = ThreadScoped(thread_id=thread_id)
        return (await self.request(methods.THREAD_UNARCHIVE, params)).thread

    async def run_turn(
        self, thread_id: str, text: str, *, on_text: Callable[[str], Any] | None = None
    ) -> Turn:
        """Run a turn to its end, and return it with its items. Check its `status`."""
        params = TurnStartParams(thread_id=thread_id, input=[TextInput(text=text)])
        with self.notifications() as notices:
            turn_id = (await self.request(methods.TURN_START, params)).turn.id
            items = []
            async for notice in notices:
                if notice.params.get("turnId") == turn_id:
                    if on_text and notice.method == methods.AGENT_MESSAGE_DELTA.name:
                        on_text(notice.params["delta"])
                    elif completed := notice.read(methods.ITEM_COMPLETED):
                        items.append(completed.item)
                elif (ended := notice.read(methods.TURN_COMPLETED)) and ended.turn.id == turn_id:
                    return ended.turn.model_copy(update={"items": items, "items_view": "full"})
        raise ServerClosed("the server closed during the turn")

    async def _write(self, message: JsonObject) -> None:
        async with self._sending:
            # The standard encoder, because it can write the lone surrogates that file names hold.
            await self._send.send(json.dumps(message).encode() + b"\n")

    async def _listen(self) -> None:
        try:
            with suppress(*_GONE):
                while True:
                    await self._route(orjson.loads(await self._lines.receive_until(b"\n", 2**62)))
        finally:
            self._closed = True
            for answer in self._waiting.values():
                answer.close()
            for listener in self._listeners:
                listener.close()

    async def _route(self, message: JsonObject) -> None:
        if "method" in message and "id" in message:  # an approval, which this declines
            error = {"code": -32601, "message": f"this client does not serve {message['method']}"}
            await self._write({"id": message["id"], "error": error})
        elif "method" in message:
            for listener in self._listeners:
                listener.send_nowait(Notice(message["method"], message.get("params") or {}))
        elif answer := self._waiting.get(message["id"]):
            answer.send_nowait(message)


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
