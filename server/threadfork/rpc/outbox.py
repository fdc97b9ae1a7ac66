"""The messages that wait for one client. Whatever waits goes out in one write."""

import anyio

from threadfork import limits
from threadfork.rpc.transport import Transport


class Outbox:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._messages: list[bytes] = []
        self._bytes = 0
        self._filled = anyio.Event()
        self._progress = anyio.Event()
        self._closing = False
        self._broken = False

    def put(self, message: bytes) -> None:
        if not self._broken:
            self._messages.append(message)
            self._bytes += len(message)
            self._filled.set()

    async def room(self) -> None:
        """A turn waits here between messages, which is what bounds the queue."""
        await self.caught_up()

    async def caught_up(self) -> None:
        """The client's own requests wait here, so that it cannot ask faster than it reads."""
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

    def _sent(self, batch: list[bytes]) -> None:
        self._bytes -= sum(map(len, batch))

    def _signal(self) -> None:
        self._progress.set()
        self._progress = anyio.Event()
