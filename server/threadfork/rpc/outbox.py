"""Queues the messages for one client, and decides what happens when it reads too slowly."""

import logging
from collections.abc import Callable

import anyio

from threadfork import limits
from threadfork.rpc.transports.stream import Transport

log = logging.getLogger(__name__)


class Outbox:
    """The queue of a server's only client. Turns and requests wait while it is full."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._messages: list[bytes] = []
        self._bytes = 0
        self._filled = anyio.Event()
        self._fell_behind = anyio.Event()
        self._progress = anyio.Event()
        self._closing = False
        self._broken = False

    def put(self, message: bytes) -> None:
        if not self._broken:
            self._messages.append(message)
            self._bytes += len(message)
            self._filled.set()
            if self._bytes > limits.OUTBOX_BYTES:
                self._fell_behind.set()

    async def room(self) -> None:
        """Wait until a turn may send more. This is what bounds the queue."""
        await self.caught_up()

    async def caught_up(self) -> None:
        """Wait until the queue has room, so that a client cannot ask faster than it reads."""
        while self._bytes > limits.OUTBOX_BYTES and not self._closing:
            await self._progress.wait()

    @property
    def is_stopping(self) -> bool:
        return self._closing

    def stop_waiting(self) -> None:
        """Let everything through: the server is stopping, whether or not the client reads."""
        self._closing = True
        self._signal()

    async def flushed(self) -> None:
        while self._bytes:
            await self._progress.wait()

    async def run(self) -> None:
        """Write until cancelled, or until the client is gone."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch_for_stalls)
            await self._write()
            tasks.cancel_scope.cancel()

    async def _write(self) -> None:
        try:
            while True:
                await self._filled.wait()
                self._filled = anyio.Event()
                batch, self._messages = self._messages, []
                await self._transport.send(batch)
                self._sent(batch)
                del batch
                self._signal()
        except anyio.BrokenResourceError:
            self._transport.stop_receiving()
        finally:
            self._broken, self._messages, self._bytes = True, [], 0
            self._signal()

    async def _watch_for_stalls(self) -> None:
        stream = self._transport.stream
        while True:
            while self._bytes <= limits.OUTBOX_BYTES:
                self._fell_behind = anyio.Event()
                await self._fell_behind.wait()
            before = stream.bytes_written
            await anyio.sleep(limits.STALL_SECONDS)
            if stream.bytes_written == before:
                self._on_stall()

    def _on_stall(self) -> None:
        """Stop waiting for a client that neither reads nor will send again.

        Its last requests are then answered and its threads let go. The replies stay queued.
        """
        if self._transport.stream.input_is_closed():
            self.stop_waiting()

    def _sent(self, batch: list[bytes]) -> None:
        self._bytes -= sum(map(len, batch))

    def _signal(self) -> None:
        self._progress.set()
        self._progress = anyio.Event()


class SocketOutbox(Outbox):
    """The queue of one client among many. No turn waits for it, and it is dropped if it lags."""

    def __init__(self, transport: Transport, disconnect: Callable[[], None]) -> None:
        super().__init__(transport)
        self._disconnect = disconnect
        self._largest = 0

    def put(self, message: bytes) -> None:
        super().put(message)
        self._largest = max(self._largest, len(message))
        if self._behind > limits.SOCKET_BACKLOG_BYTES:
            self._drop()

    async def room(self) -> None:
        await anyio.lowlevel.checkpoint()  # so that a burst is written while it is being made

    @property
    def _behind(self) -> int:
        """The queued bytes, less the largest message: one large reply is no sign of lagging."""
        return self._bytes - self._largest

    def _on_stall(self) -> None:
        if self._behind > limits.OUTBOX_BYTES:
            self._drop()
        else:
            super()._on_stall()

    def _sent(self, batch: list[bytes]) -> None:
        super()._sent(batch)
        self._largest = max(map(len, self._messages), default=0)

    def _drop(self) -> None:
        if not self._broken:
            self._broken = True
            log.warning("dropped a client that was %d MiB behind", self._bytes // limits.MIB)
            self._disconnect()
