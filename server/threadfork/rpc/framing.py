"""Splits a byte stream into messages, one a line. Pure: chunks may be split anywhere."""

from threadfork import limits
from threadfork.values import frozen

_HEAD_BYTES = 256


@frozen
class Oversized:
    """A message past the limit. Only its first bytes were kept."""

    head: bytes


Frame = bytes | Oversized


class LineSplitter:
    def __init__(self, max_bytes: int = limits.MESSAGE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._line = bytearray()
        self._dropping = False

    def feed(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        for position, piece in enumerate(chunk.split(b"\n")):
            if position:
                frames += self.finish()
            if self._dropping:
                continue
            self._line += piece
            if len(self._line) > self._max_bytes:
                frames.append(Oversized(bytes(self._line[: min(_HEAD_BYTES, self._max_bytes)])))
                self._line, self._dropping = bytearray(), True
        return frames

    def finish(self) -> list[Frame]:
        """End the current line. A blank one is no message."""
        line = bytes(self._line).removeprefix(b"\xef\xbb\xbf").strip()
        self._line, self._dropping = bytearray(), False
        return [line] if line else []
