"""Splits a byte stream into messages, one a line. Pure: chunks may be split anywhere."""

from dataclasses import dataclass

from threadfork import limits

EDGE_BYTES = 256  # at either end of a message that cannot be parsed, in which its id is looked for


@dataclass(frozen=True, slots=True)
class Oversized:
    """A message past the limit, or too large for the memory. Only its first bytes were kept."""

    head: bytes
    is_out_of_memory: bool = False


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
