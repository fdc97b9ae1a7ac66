"""An initialized client's requests. They run concurrently, and in order for any one thread."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.rpc import envelope
from threadfork.rpc.dispatch import OUT_OF_MEMORY, dispatch
from threadfork.rpc.envelope import Answer, Rejected, Request
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.peer import Call, Peer
from threadfork.store.layout import thread_id_in
from threadfork.threads.blocking import blocking
from threadfork.threads.manager import ThreadManager
from threadfork.threads.services import ThreadLocks
from threadfork_protocol import methods

log = logging.getLogger(__name__)

_TAKE_A_PATH = (methods.THREAD_FORK.name, methods.THREAD_RESUME.name)
_NEVER_WAIT_LONG = (methods.TURN_INTERRUPT.name, methods.THREAD_DELETE.name)


class Requests:
    def __init__(
        self, peer: Peer, outbox: Outbox, manager: ThreadManager, tasks: TaskGroup
    ) -> None:
        self._peer = peer
        self._outbox = outbox
        self._manager = manager
        self._tasks = tasks
        self._queues = ThreadLocks()
        self._slow_work = ThreadLocks()
        self._in_flight = 0

    def take(self, message: Request | Answer | Rejected) -> None:
        if isinstance(message, Request):
            self._peer.tagged |= message.tagged
            message = self._rejection(message) or message
        if isinstance(message, Rejected):
            self._peer.reply(message.reply(), tagged=message.tagged or self._peer.tagged)
        elif isinstance(message, Answer):
            self._manager.answer(self._peer, message.id, message.value)
        else:
            self._in_flight += 1
            self._tasks.start_soon(self._serve, message)

    def _rejection(self, request: Request) -> Rejected | None:
        if request.method == methods.INITIALIZE.name:
            code = envelope.INVALID_REQUEST
            return Rejected(request.id, code, "Already initialized", "already-initialized")
        if self._in_flight >= limits.REQUESTS_IN_FLIGHT:
            message = f"Server overloaded: {self._in_flight} requests are in flight; retry later"
            return Rejected(request.id, envelope.OVERLOADED, message, "overloaded")
        return None

    async def _serve(self, request: Request) -> None:
        await self._answer(request)
        self._in_flight -= 1

    async def _answer(self, request: Request) -> None:
        call = Call(self._peer, self._manager)
        async with self._in_order(request, call):
            reply = await dispatch(call, request)
            try:
                line = envelope.encode(reply, tagged=self._peer.tagged)
                if call.bulk and "result" in reply:
                    line = await blocking(call.bulk.fill, line)
                self._outbox.put(line)
            except MemoryError:
                failed = Rejected(
                    request.id, envelope.INVALID_REQUEST, OUT_OF_MEMORY, "out-of-memory"
                )
                self._peer.reply(failed.reply(), tagged=self._peer.tagged)
            except Exception:
                log.exception("the reply to %s cannot be encoded", request.method)
                failed = Rejected(request.id, envelope.INTERNAL_ERROR, "Internal error", "internal")
                self._peer.reply(failed.reply(), tagged=self._peer.tagged)
            self._peer.release(call.held)

    @asynccontextmanager
    async def _in_order(self, request: Request, call: Call) -> AsyncIterator[None]:
        """Wait for this client's earlier requests about the same thread, and for it to read.

        Once one of those has begun slow work, an interrupt or a delete no longer waits for it.
        """
        thread_ids = list(filter(None, [_thread_named_in(request)]))
        waits_for = () if request.method in _NEVER_WAIT_LONG else thread_ids
        async with call.place:
            await call.place.enter_async_context(self._queues.holding(*thread_ids))
            async with self._slow_work.holding(*waits_for):
                await self._outbox.caught_up()
                yield


def _thread_named_in(request: Request) -> str | None:
    """The thread that a request is about. It must be known before another request overtakes it."""
    match request.params:
        case {"path": str(path)} if path and request.method in _TAKE_A_PATH:
            return thread_id_in(path)
        case {"threadId": str(thread_id)}:
            return thread_id.lower()
    return None
