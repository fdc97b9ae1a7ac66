"""The transport with one JSON message on each line, for stdio and Unix sockets."""

from collections.abc import Sequence

from threadfork import limits
from threadfork.rpc.transports.stream import EDGE_BYTES, Frame, Oversized, Stream


class LineSplitter:
    """Splits a byte stream into lines, and drops those that are too long."""

    def __init__(self, max_bytes: int = limits.MESSAGE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._line = bytearray()
        self._dropping = False

    def feed(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        for position, piece in enumerate(chunk.split(b"\n")):
            if position:
                frames += self.finish()
            if not self._dropping:
                frames += self._extend(piece)
        return frames

    def finish(self) -> list[Frame]:
        """End the current line. A blank one is no message."""
        try:
            line = bytes(self._line).removeprefix(b"\xef\xbb\xbf").strip()
            return [line] if line else []
        except MemoryError:
            return self._drop(is_out_of_memory=True)
        finally:
            self._line, self._dropping = bytearray(), False

    def _extend(self, piece: bytes) -> list[Frame]:
        try:
            self._line += piece
        except MemoryError:
            return self._drop(is_out_of_memory=True)
        return self._drop(is_out_of_memory=False) if len(self._line) > self._max_bytes else []

    def _drop(self, *, is_out_of_memory: bool) -> list[Frame]:
        head = bytes(self._line[: min(EDGE_BYTES, self._max_bytes)])
        self._line, self._dropping = bytearray(), True
        return [Oversized(head, is_out_of_memory)]


class LineTransport:
    """Carries one JSON message a line."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._lines = LineSplitter()

    async def receive(self) -> Sequence[Frame]:
        chunk = await self.stream.read()
        return self._lines.feed(chunk) if chunk else self._lines.finish()

    async def send(self, messages: Sequence[bytes]) -> None:
        small: list[bytes] = []
        for message in messages:
            if len(message) > limits.JOINED_BYTES:  # to copy it would stall the event loop
                await self.stream.write(b"\n".join([*small, b""]))
                await self.stream.write(message)
                small = [b""]
            else:
                small.append(message)
        await self.stream.write(b"\n".join([*small, b""]))

    def stop_receiving(self) -> None:
        self.stream.stop_reading()
