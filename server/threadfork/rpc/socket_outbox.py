"""The outbox of one client among many: no turn waits for it, and it is dropped if it lags."""

import logging
from collections.abc import Callable

import anyio

from threadfork import limits
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.stream import Stream
from threadfork.rpc.transport import Transport

log = logging.getLogger(__name__)


class SocketOutbox(Outbox):
    def __init__(self, transport: Transport, stream: Stream, cut: Callable[[], None]) -> None:
        super().__init__(transport)
        self._stream = stream
        self._cut = cut
        self._largest = 0
        self._fell_behind = anyio.Event()

    def put(self, message: bytes) -> None:
        super().put(message)
        self._largest = max(self._largest, len(message))
        if self._behind > limits.SOCKET_BACKLOG_BYTES:
            self._drop()
        elif self._behind > limits.OUTBOX_BYTES:
            self._fell_behind.set()

    async def room(self) -> None:
        await anyio.lowlevel.checkpoint()  # so that a burst is written while it is being made

    async def run(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._drop_when_stalled)
            await super().run()
            tasks.cancel_scope.cancel()

    @property
    def _behind(self) -> int:
        """One message, however large, says nothing about how the client reads."""
        return self._bytes - self._largest

    def _sent(self, batch: list[bytes]) -> None:
        super()._sent(batch)
        self._largest = max(map(len, self._messages), default=0)

    async def _drop_when_stalled(self) -> None:
        while True:
            while self._behind <= limits.OUTBOX_BYTES:
                self._fell_behind = anyio.Event()
                await self._fell_behind.wait()
            before = self._stream.bytes_written
            await anyio.sleep(limits.SOCKET_STALL_SECONDS)
            if self._stream.bytes_written == before:
                self._drop()
                return

    def _drop(self) -> None:
        if not self._broken:
            self._broken = True
            log.warning("dropped a client that was %d MiB behind", self._bytes // limits.MIB)
            self._cut()
