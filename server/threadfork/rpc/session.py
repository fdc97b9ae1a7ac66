"""Serves the requests of an initialized client, and starts the thread manager that they need.

Importing this module loads most of the server.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.config.source import ConfigSource
from threadfork.models import registry
from threadfork.rpc import envelope, handlers
from threadfork.rpc.connection import Connection, Message
from threadfork.rpc.dispatch import OUT_OF_MEMORY, dispatch
from threadfork.rpc.envelope import Answer, Rejected, Request
from threadfork.rpc.handlers import thread, turn  # noqa: F401  (they register themselves)
from threadfork.rpc.peer import Call, Peer
from threadfork.store.layout import thread_id_in
from threadfork.threads.blocking import blocking
from threadfork.threads.manager import ThreadManager, open_manager
from threadfork.threads.services import ThreadLocks
from threadfork_protocol import methods

log = logging.getLogger(__name__)

_WARM_UP_DELAY_SECONDS = 0.2  # a client that starts a turn at once, or leaves, goes first
_BACKGROUND_DEADLINE_SECONDS = 0.6  # watching other servers waits no longer than this for that turn
_TAKE_A_PATH = (methods.THREAD_FORK.name, methods.THREAD_RESUME.name)
_RUN_BESIDE = (methods.COMMAND_EXEC.name, methods.THREAD_SAMPLE.name, methods.THREAD_TRY.name)
_NEVER_WAIT_LONG = (methods.TURN_INTERRUPT.name, methods.THREAD_DELETE.name)


@asynccontextmanager
async def running(config: ConfigSource, began_ms: int) -> AsyncIterator[ThreadManager]:
    """Open the thread manager, which all sessions share, and warm the server up."""
    async with open_manager(config, began_ms) as manager:
        manager.tasks.start_soon(_warm_up, manager)
        yield manager


async def _warm_up(manager: ThreadManager) -> None:
    """Start the background work, then load what later requests need, while no turn runs."""
    with anyio.move_on_after(_BACKGROUND_DEADLINE_SECONDS):
        await anyio.sleep(_WARM_UP_DELAY_SECONDS)
        await manager.idle()
    manager.tasks.start_soon(manager.attend)
    await manager.idle()
    with suppress(Exception):  # the request that needs what failed here reports it
        handlers.load_all()  # on the event loop, since pydantic's building is not safe in threads
        await anyio.to_thread.run_sync(registry.preload, manager.config.load())


async def open_session(connection: Connection, manager: ThreadManager) -> "Session | None":
    """Wait for the client to initialize. None if its input ends first."""
    await connection.greet(manager.config)
    handshake = connection.handshake
    if not handshake.params:
        return None
    peer = Peer(connection.outbox, handshake.params, handshake.warned, tagged=handshake.tagged)
    return Session(connection, peer, manager)


class Session:
    """Gives each request of one initialized client exactly one reply.

    Requests run concurrently, but those about the same thread run in the order they were sent.
    """

    def __init__(self, connection: Connection, peer: Peer, manager: ThreadManager) -> None:
        self._connection = connection
        self._outbox = connection.outbox
        self._peer = peer
        self._manager = manager
        self._queues = ThreadLocks()
        self._slow_work = ThreadLocks()
        self._in_flight = 0

    async def serve(self) -> None:
        """Serve requests until the input has ended and each that was read is answered."""
        self._manager.connect(self._peer)
        async with anyio.create_task_group() as tasks:
            while message := await self._connection.take():
                self._take(message, tasks)
            self._peer.leaving.set()

    def leave(self) -> None:
        """Unsubscribe the client from its threads, when it is gone and the server goes on."""
        self._manager.disconnect(self._peer)

    def _take(self, message: Message, tasks: TaskGroup) -> None:
        if isinstance(message, Request):
            self._peer.tagged |= message.tagged
            message = self._rejection(message) or message
        if isinstance(message, Rejected):
            self._peer.reply(message.reply(), tagged=message.tagged or self._peer.tagged)
        elif isinstance(message, Answer):
            self._manager.answer(self._peer, message.id, message.value)
        else:
            self._in_flight += 1
            tasks.start_soon(self._answer, message)

    def _rejection(self, request: Request) -> Rejected | None:
        if request.method == methods.INITIALIZE.name:
            code = envelope.INVALID_REQUEST
            return Rejected(request.id, code, "Already initialized", "already-initialized")
        if self._in_flight >= limits.REQUESTS_IN_FLIGHT:
            message = f"Server overloaded: {self._in_flight} requests are in flight; retry later"
            return Rejected(request.id, envelope.OVERLOADED, message, "overloaded")
        return None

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
        self._in_flight -= 1

    @asynccontextmanager
    async def _in_order(self, request: Request, call: Call) -> AsyncIterator[None]:
        """Wait for this client's earlier requests about the thread, and for room in the outbox.

        An interrupt or a delete does not wait for a request that has begun slow work.
        """
        thread_ids = list(filter(None, [_thread_named_in(request)]))
        waits_for = () if request.method in _NEVER_WAIT_LONG else thread_ids
        async with call.place:
            await call.place.enter_async_context(self._queues.holding(*thread_ids))
            if any(map(self._slow_work.is_held, waits_for)):
                await call.begin_slow_work()  # it waits for slow work, so it will be slow too
            async with self._slow_work.holding(*waits_for):
                await self._outbox.caught_up()
                yield


def _thread_named_in(request: Request) -> str | None:
    """Find the id of the thread that a request is about, without waiting for anything."""
    if request.method in _RUN_BESIDE:  # it may run long, and the thread need not wait for it
        return None
    match request.params:
        case {"path": str(path)} if path and request.method in _TAKE_A_PATH:
            return thread_id_in(path)
        case {"threadId": str(thread_id)}:
            return thread_id.lower()
    return None
