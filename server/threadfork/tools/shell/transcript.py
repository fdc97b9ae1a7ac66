"""A process's output since the last call that looked at it."""

import anyio

from threadfork import limits
from threadfork.tools.results import Excerpt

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
