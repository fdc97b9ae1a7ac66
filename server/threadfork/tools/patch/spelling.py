"""Keeps the bytes that a model cannot type, where an edit only repeats them. Pure.

A model sees U+FFFD for a byte that is not UTF-8, and often types a plain quote for a curly one.
A file's text is held with `surrogateescape`, which keeps every byte.
"""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cached_property

from threadfork import limits
from threadfork.tools.patch.syntax import quoted
from threadfork.tools.tool import ToolError

UNSEEN = "\ufffd"
RAW_BYTE = "[\udc80-\udcff\ufffd]"
PLAIN_MARKS = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212\u00a0\u202f", "''\"\"-----  "
)
_RETYPED = 0.6  # how alike two lines are if one is an edit of the other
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
        old = _foreign_words(replaced)
        is_one_line = sum(not line.isascii() for line in replaced.split("\n")) == 1
        if is_one_line and list(map(_as_seen, old)) == _foreign_words(new):
            in_order = iter(old)  # which also tells apart words that look the same
            return _WORD.sub(lambda typed: typed[0] if typed[0].isascii() else next(in_order), new)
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
    for word in set(_foreign_words(text)):
        words[_as_seen(word)].add(word)
    return words


def _foreign_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if not word.isascii()]


def _as_seen(word: str) -> str:
    return encoded(word).decode(errors="replace")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def with_marks(added: Sequence[str], removed: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Give each added line the typographic marks of the removed line that it is a retyping of.

    `removed` has each such line as the patch typed it, and as the file has it.
    """
    pairs = [(typed.strip(), real.strip()) for typed, real in removed if not real.isascii()]
    retyped = {t: r for t, r in pairs if t != r and len(t) == len(r) <= limits.PATCH_ALIGNED_CHARS}
    words = {typed: set(_WORD.findall(typed)) for typed in retyped}
    for new in added:
        own, letters = set(_WORD.findall(new)), list(new)
        shared = {typed: len(own & each) / len(own | each | {""}) for typed, each in words.items()}
        typed = max(shared, key=shared.__getitem__, default="")
        if typed and (alike := SequenceMatcher(None, typed, new, False)).ratio() >= _RETYPED:
            for old, place, size in alike.get_matching_blocks():
                for at, mark in enumerate(retyped[typed][old : old + size], place):
                    if mark.translate(PLAIN_MARKS) == new[at].translate(PLAIN_MARKS):
                        letters[at] = mark
        yield "".join(letters)
