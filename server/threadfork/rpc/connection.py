"""One client's conversation with the server: every request gets exactly one reply."""

import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

import anyio
from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.rpc import envelope, handlers  # noqa: F401  (importing registers the handlers)
from threadfork.rpc.dispatch import dispatch
from threadfork.rpc.envelope import Answer, Rejected, Request
from threadfork.rpc.framing import Frame
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.peer import Call, Peer
from threadfork.rpc.transport import Transport
from threadfork.store.layout import thread_id_in
from threadfork.threads.lanes import Lanes
from threadfork.threads.manager import Manager
from threadfork_protocol import methods

log = logging.getLogger(__name__)

_TAKE_A_PATH = (methods.THREAD_FORK.name, methods.THREAD_RESUME.name)


class Connection:
    def __init__(self, transport: Transport, outbox: Outbox) -> None:
        self._transport = transport
        self._outbox = outbox
        self._peer = Peer(self._outbox)
        self._own_lanes = Lanes()
        self._in_flight = 0
        self._patience = anyio.CancelScope()

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Send what is queued; on leaving, all that is left."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._outbox.run)
            yield
            with self._patience:
                await self._outbox.flushed()
            tasks.cancel_scope.cancel()

    async def serve(self, manager: Manager) -> None:
        """Returns when input has ended and every request that was read is answered."""
        async with anyio.create_task_group() as requests:
            with suppress(anyio.EndOfStream):
                while True:
                    await self._outbox.caught_up()
                    for frame in await self._transport.receive():
                        await self._take(frame, manager, requests)
            self._peer.leaving.set()

    def leave(self, manager: Manager) -> None:
        """The client is gone, and the server goes on."""
        manager.disconnect(self._peer)

    def stop(self) -> None:
        """Read no more, and wait only briefly for a client that is not reading."""
        self._transport.stop_receiving()
        self._outbox.stop_waiting()
        self._patience.deadline = anyio.current_time() + limits.SHUTDOWN_FLUSH_SECONDS

    async def _take(self, frame: Frame, manager: Manager, requests: TaskGroup) -> None:
        message = envelope.parse(frame)
        if isinstance(message, Request):
            self._peer.tagged |= message.tagged
            message = self._rejection(message) or message
        if isinstance(message, Rejected):
            self._peer.reply(message.reply(), tagged=message.tagged or self._peer.tagged)
        elif isinstance(message, Answer):
            manager.questions.answer(self._peer, message.id, message.value)
        elif message:
            self._in_flight += 1
            if self._peer.initialized:
                requests.start_soon(self._answer, message, manager)
            else:  # the handshake, which the requests behind it need
                await self._answer(message, manager)

    def _rejection(self, request: Request) -> Rejected | None:
        code = envelope.INVALID_REQUEST
        if request.method == methods.INITIALIZE.name:
            if self._peer.initialized:
                return Rejected(request.id, code, "Already initialized", "already-initialized")
        elif not self._peer.initialized:
            return Rejected(request.id, code, "Not initialized", "not-initialized")
        elif self._in_flight >= limits.REQUESTS_IN_FLIGHT:
            message = f"Server overloaded: {self._in_flight} requests are in flight; retry later"
            return Rejected(request.id, envelope.OVERLOADED, message, "overloaded")
        return None

    async def _answer(self, request: Request, manager: Manager) -> None:
        call = Call(self._peer, manager)
        async with self._in_order(_thread_named_in(request), manager):
            reply = await dispatch(call, request)
            try:
                self._peer.reply(reply, tagged=self._peer.tagged)
            except (TypeError, ValueError):
                log.exception("the reply to %s is not JSON", request.method)
                failed = Rejected(request.id, envelope.INTERNAL_ERROR, "Internal error", "internal")
                self._peer.reply(failed.reply(), tagged=self._peer.tagged)
            self._peer.release(call.held)
        self._in_flight -= 1

    @asynccontextmanager
    async def _in_order(self, thread_id: str | None, manager: Manager) -> AsyncIterator[None]:
        """Wait for the client outside the thread's shared lane, where it would hold up others."""
        async with _lane(self._own_lanes, thread_id):
            await self._outbox.caught_up()
            async with _lane(manager.lanes, thread_id):
                yield


def _lane(lanes: Lanes, thread_id: str | None) -> AbstractAsyncContextManager[None]:
    return lanes.enter(thread_id) if thread_id else nullcontext()


def _thread_named_in(request: Request) -> str | None:
    """Whose lane a request takes. It must be known before anything else can overtake it."""
    match request.params:
        case {"path": str(path)} if path and request.method in _TAKE_A_PATH:
            return thread_id_in(path)
        case {"threadId": str(thread_id)}:
            return thread_id.lower()
    return None
