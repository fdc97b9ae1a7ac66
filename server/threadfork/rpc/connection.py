"""One client's conversation with the server: every request gets exactly one reply.

Nothing that this module imports is slow to load, so that `initialize` is answered early.
"""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio

from threadfork import limits
from threadfork.config.source import ConfigSource
from threadfork.rpc import envelope
from threadfork.rpc.envelope import Answer, Rejected, Request
from threadfork.rpc.framing import Frame
from threadfork.rpc.handshake import Handshake
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.transport import Transport

if TYPE_CHECKING:
    from threadfork.rpc.peer import Peer
    from threadfork.threads.manager import ThreadManager

Message = Request | Answer | Rejected


class Connection:
    """Reads one client's messages, and hands them to the handshake and then to the handlers."""

    def __init__(self, transport: Transport, outbox: Outbox) -> None:
        self._transport = transport
        self._outbox = outbox
        self._handshake = Handshake(outbox)
        self._peer: Peer | None = None
        self._frames: deque[Frame] = deque()
        self._waiting: Message | None = None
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

    async def greet(self, config: ConfigSource) -> None:
        """Answer messages until the client has initialized, or its input has ended."""
        while not self._handshake.params and (message := await self._take()):
            self._handshake.take(message, config)

    async def has_more(self) -> bool:
        """Waits for the next message that needs an answer. False if the input ends first."""
        with suppress(anyio.EndOfStream):
            while not self._waiting:
                if self._frames:
                    self._waiting = envelope.parse(self._frames.popleft())
                else:
                    await self._outbox.caught_up()
                    self._frames += await self._transport.receive()
        return self._waiting is not None

    async def serve(self, manager: "ThreadManager") -> None:
        """Serve requests until the input has ended and each that was read is answered."""
        from threadfork.rpc.peer import Peer
        from threadfork.rpc.requests import Requests

        await self.greet(manager.config)
        if not self._handshake.params:
            return
        self._peer = Peer(
            self._outbox,
            self._handshake.params,
            self._handshake.warned,
            tagged=self._handshake.tagged,
        )
        manager.connect(self._peer)
        async with anyio.create_task_group() as tasks:
            requests = Requests(self._peer, self._outbox, manager, tasks)
            while message := await self._take():
                requests.take(message)
            self._peer.leaving.set()

    def leave(self, manager: "ThreadManager") -> None:
        """Unsubscribe a client that is gone from a server that goes on."""
        if self._peer:
            manager.disconnect(self._peer)

    def stop(self) -> None:
        """Read no more, and wait only briefly for a client that is not reading."""
        self._transport.stop_receiving()
        self._outbox.stop_waiting()
        self._patience.deadline = anyio.current_time() + limits.SHUTDOWN_FLUSH_SECONDS

    async def _take(self) -> Message | None:
        await self.has_more()
        message, self._waiting = self._waiting, None
        return message
