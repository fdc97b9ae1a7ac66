"""Breaks streamed prose between words. A word is shown at once, and moved if it grows too long."""

import re

from rich.cells import cell_len

_PIECES = re.compile(r"\n| |[^\n ]+")


class Wrapper:
    """Code is left to the terminal, whose own wrapping does not survive into a copy."""

    def __init__(self) -> None:
        self._fenced = False
        self._opening = ""  # of the line, enough to tell prose from code
        self._column = 0
        self._word = ""

    def feed(self, text: str, columns: int) -> str:
        return "".join(self._place(piece, columns - 1) for piece in _PIECES.findall(text))

    def _place(self, piece: str, room: int) -> str:
        if piece == "\n":
            self._fenced ^= self._opening.lstrip().startswith("```")
            self._opening, self._column, self._word = "", 0, ""
            return piece
        self._opening = (self._opening + piece)[:12]
        if self._fenced or self._opening.startswith(("    ", "\t", "|")):
            return piece
        if piece == " ":
            full, self._word = self._column >= room, ""
            self._column = 0 if full else self._column + 1
            return "\n" if full else piece
        shown, size = cell_len(self._word), cell_len(piece)
        self._word = (self._word + piece)[-2 * room :]
        if self._column + size > room and shown + size <= room // 2 and shown <= self._column:
            self._column = shown + size
            return "\b" * shown + " " * shown + f"\n{self._word}"
        self._column = (self._column + size) % (room + 1)
        return piece
