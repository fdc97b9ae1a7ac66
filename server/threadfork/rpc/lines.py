"""The protocol as one JSON message a line."""

from collections.abc import Sequence

from threadfork import limits
from threadfork.rpc.framing import Frame, LineSplitter
from threadfork.rpc.stream import Stream


class LineTransport:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._lines = LineSplitter()

    async def receive(self) -> Sequence[Frame]:
        chunk = await self._stream.read()
        return self._lines.feed(chunk) if chunk else self._lines.finish()

    async def send(self, messages: Sequence[bytes]) -> None:
        small: list[bytes] = []
        for message in messages:
            if len(message) > limits.JOINED_BYTES:  # to copy it would stall the event loop
                await self._stream.write(b"\n".join([*small, b""]))
                await self._stream.write(message)
                small = [b""]
            else:
                small.append(message)
        await self._stream.write(b"\n".join([*small, b""]))

    def stop_receiving(self) -> None:
        self._stream.stop_reading()
