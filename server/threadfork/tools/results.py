"""Cuts a tool's output and its result down to the limits, keeping the head and the tail."""

from collections.abc import Sequence

import anyio

from threadfork import limits
from threadfork.history.items import Part, Text, text_of


def clip_parts(
    parts: Sequence[Part], most_bytes: int = limits.TOOL_OUTPUT_BYTES
) -> tuple[Part, ...]:
    """Cut a result down to the limits.

    Parts that fit are kept as they are, so that a large one is stored only once.
    """
    others = [part for part in parts if not isinstance(part, Text)]
    text = text_of(parts)
    if len(others) > limits.TOOL_IMAGES:
        text += f"\n[{len(others) - limits.TOOL_IMAGES} more images left out]"
    elif clip(text, most_bytes) == text:
        return tuple(parts)
    return (Text(clip(text, most_bytes)), *others[: limits.TOOL_IMAGES])


class Excerpt:
    """The two ends of a text of any length, in bounded memory."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def add(self, text: str) -> None:
        data = text.encode(errors="replace")
        self._size += len(data)
        self._head += data[: limits.TOOL_OUTPUT_BYTES - len(self._head)]
        self._tail += data
        del self._tail[: -limits.TOOL_OUTPUT_BYTES]

    def text(self, most_bytes: int = limits.TOOL_OUTPUT_BYTES) -> str:
        most_bytes = min(most_bytes, limits.TOOL_OUTPUT_BYTES)
        if self._size <= most_bytes:
            return self._head.decode()
        return _ends(bytes(self._head), bytes(self._tail), self._size, most_bytes)


def clip(text: str, most_bytes: int = limits.TOOL_OUTPUT_BYTES) -> str:
    data = text.encode(errors="replace")
    return text if len(data) <= most_bytes else _ends(data, data, len(data), most_bytes)


def omission(size: int) -> str:
    return f"\n[… {size} bytes omitted …]\n"


def _ends(start: bytes, end: bytes, size: int, most_bytes: int) -> str:
    kept = max(0, most_bytes - len(omission(size).encode())) // 2
    head, tail = start[:kept], end[len(end) - kept :]
    return head.decode(errors="ignore") + omission(size - 2 * kept) + tail.decode(errors="ignore")


_CUT = "\n[… no more is streamed; the end comes with the result …]\n"


class Transcript:
    def __init__(self) -> None:
        self.excerpt = Excerpt()
        self._unsent: list[str] = []
        self._allowance = limits.COMMAND_STREAMED_CHARS
        self._grown = anyio.Event()

    def add(self, text: str) -> None:
        self.excerpt.add(text)
        if text and self._allowance >= 0:
            self._unsent.append(text[: self._allowance])
            self._allowance -= len(text)
            if self._allowance < 0:
                self._unsent.append(_CUT)
            self._grown.set()

    async def grown(self) -> None:
        await self._grown.wait()

    def take_deltas(self) -> list[str]:
        text, size = "".join(self._unsent), limits.COMMAND_DELTA_CHARS
        self._unsent.clear()
        if self._grown.is_set():
            self._grown = anyio.Event()
        return [text[start : start + size] for start in range(0, len(text), size)]
