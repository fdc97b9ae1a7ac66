"""Keeps the bytes that a model cannot type, where an edit only repeats them. Pure.

A model sees U+FFFD for a byte that is not UTF-8, and often types a plain quote for a curly one.
A file's text is held with `surrogateescape`, which keeps every byte.
"""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import defaultdict
from collections.abc import Sequence
from difflib import SequenceMatcher, get_close_matches
from functools import cached_property

from threadfork import limits
from threadfork.tools.patch.syntax import quoted
from threadfork.tools.tool import ToolError

UNSEEN = "\ufffd"
RAW_BYTE = "[\udc80-\udcff\ufffd]"
PLAIN_MARKS = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212\u00a0\u202f", "''\"\"-----  "
)
_WORD = re.compile(r"[\w\x80-\ufefe\uff00-\U0010ffff]+")  # the BOM is no part of one


class Original:
    """A file's text before an edit."""

    def __init__(self, name: str, data: bytes) -> None:
        if data.startswith((BOM_UTF16_BE, BOM_UTF16_LE)):
            raise ToolError(f"{name} is in UTF-16, which only a command can edit.")
        self.name = name
        self.text = data.decode(errors="surrogateescape")

    def respell(self, new: str, replaced: str) -> str:
        """Return an edit's new text, with the file's own bytes in place of each U+FFFD.

        They come from the same word in the `replaced` text, or else in the file. Raises ToolError
        if they cannot be known, or if the text would put UTF-8 into a file of another encoding.
        """
        if new.isascii() or not self._raw_bytes:
            return new
        nearby = _spellings(replaced)

        def word(typed: re.Match[str]) -> str:
            if typed[0].isascii() or (UNSEEN not in typed[0] and self._is_mostly_utf8):
                return typed[0]
            known = nearby.get(typed[0]) or self._words.get(typed[0], set())
            if len(known) != 1:
                raise ToolError(
                    f"{self.name} is not UTF-8, so the bytes for {quoted(typed[0])} are unknown. "
                    "Leave that text out of the change, or use a command that knows the encoding."
                )
            return min(known)

        return _WORD.sub(word, new)

    @cached_property
    def _raw_bytes(self) -> int:
        return len(self.text) - len(self.text.encode(errors="ignore").decode())

    @cached_property
    def _is_mostly_utf8(self) -> bool:
        non_ascii = len(self.text) - len(self.text.encode("ascii", errors="ignore"))
        return non_ascii >= 2 * self._raw_bytes

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        return _spellings(self.text)


def _spellings(text: str) -> dict[str, set[str]]:
    """The words of a text that are not ASCII, by how a model sees them."""
    words = defaultdict(set)
    for word in set(_WORD.findall(text)):
        if not word.isascii():
            words[encoded(word).decode(errors="replace")].add(word)
    return words


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def with_marks(new: str, removed: Sequence[tuple[str, str]]) -> str:
    """Give a new line the typographic marks of the removed line that it is a retyping of.

    `removed` has each such line as the patch typed it, and as the file has it.
    """
    retyped = {
        typed.strip(): real.strip()
        for typed, real in removed
        if typed.strip() != real.strip()
        and len(typed.strip()) == len(real.strip()) <= limits.PATCH_ALIGNED_CHARS
    }
    letters = list(new)
    for typed in get_close_matches(new.strip(), retyped, n=1) if retyped else ():
        for start, place, size in SequenceMatcher(None, typed, new, False).get_matching_blocks():
            for at, mark in enumerate(retyped[typed][start : start + size], place):
                if mark.translate(PLAIN_MARKS) == new[at].translate(PLAIN_MARKS):
                    letters[at] = mark
    return "".join(letters)
