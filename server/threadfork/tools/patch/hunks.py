"""Applies a patch's hunks to a file's bytes, and leaves every other byte as it was. Pure.

A hunk's lines are looked for exactly at first, and then with more and more tolerance.
"""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import accumulate

from threadfork.tools.patch.spelling import (
    PLAIN_MARKS,
    RAW_BYTE,
    UNSEEN,
    Original,
    encoded,
    with_marks,
)
from threadfork.tools.patch.syntax import Hunk, quoted
from threadfork.tools.tool import ToolError

_Line = tuple[str, str]  # its text and its ending

_UNDECODABLE = re.compile(f"{RAW_BYTE}+")
_BOM = "\ufeff"

_OPENING = re.compile(r"\s*[\w$]")  # as for git, a brace or a comment opens no section


def _loose(line: str) -> str:
    """Normalize a line's spaces, typographic marks and bytes that are not UTF-8.

    A model sees U+FFFD for such bytes, and often retypes the marks.
    """
    return " ".join(_UNDECODABLE.sub(UNSEEN, line.translate(PLAIN_MARKS).replace(_BOM, "")).split())


_TOLERANCES: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip, _loose)


class _Index:
    """A file's lines under one tolerance."""

    def __init__(self, lines: Sequence[str], normal: Callable[[str], str]) -> None:
        self._normal = normal
        keys = list(map(normal, lines))
        self._text = _framed(keys)
        self._offsets = [0, *accumulate(len(key) + 1 for key in keys)]
        self._places: dict[str, list[int]] = {}
        for place, key in enumerate(keys):
            self._places.setdefault(key, []).append(place)

    def find(self, wanted: Sequence[str], start: int) -> int | None:
        # Only the stretch where the rarest line occurs is scanned, so a miss is cheap.
        keys = list(map(self._normal, wanted))
        rarest = min(range(len(keys)), key=lambda at: len(self._places.get(keys[at], ())))
        places = self._places.get(keys[rarest], [])
        first = bisect_left(places, start + rarest)
        if first == len(places):
            return None
        end = min(places[-1] - rarest + len(keys), len(self._offsets) - 1)
        return self._scan(_framed(keys), places[first] - rarest, end)

    def find_beginning(self, text: str, start: int) -> int | None:
        return self._scan(f"\n{self._normal(text)}", start, len(self._offsets) - 1)

    def _scan(self, needle: str, start: int, end: int) -> int | None:
        offset = self._text.find(needle, self._offsets[start], self._offsets[end] + 1)
        return None if offset < 0 else bisect_left(self._offsets, offset)


class Finder:
    """Finds runs of lines in one file."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._built: dict[Callable[[str], str], _Index] = {}

    def find(self, wanted: Sequence[str], *starts: int) -> int | None:
        """The first match from the first of `starts` that has one, at the least tolerance."""
        for index in self._indexes():
            for start in starts:
                if (place := index.find(wanted, start)) is not None:
                    return place
        return None

    def find_near(self, wanted: Sequence[str], start: int, near: int, heading: str) -> int | None:
        """The match that best fits the heading, then the closest in text, then the nearest."""
        tolerances: dict[int, int] = {}
        for tolerance, index in enumerate(self._indexes()):
            place = index.find(wanted, start)
            while place is not None:
                tolerances.setdefault(place, tolerance)
                place = index.find(wanted, place + 1)
            if tolerances and not heading:
                break
        places = list(tolerances)
        if heading and len(places) > 1:
            section = self._section(heading)
            places = [place for place in places if place in section] or places
        return min(places, key=lambda place: (tolerances[place], abs(place - near)), default=None)

    def _section(self, heading: str) -> set[int]:
        """The lines from each such heading to the next line that opens a section as far out."""
        section: set[int] = set()
        index = self._built[_loose]
        top = index.find_beginning(heading, 0)
        while top is not None and top < len(self._lines):
            depth = _indent(self._lines[top])
            end = top + 1
            while end < len(self._lines) and not (
                _OPENING.match(self._lines[end]) and _indent(self._lines[end]) <= depth
            ):
                end += 1
            # Git names the heading above a hunk, also one that starts on the next heading.
            section.update(range(top, end + 1))
            top = index.find_beginning(heading, end)
        return section

    def find_anchor(self, anchor: str, start: int) -> int | None:
        """Find the line that an anchor names. The anchor may be only the line's beginning."""
        place = self.find([anchor], start)
        if place is None and _loose(anchor):
            return self._built[_loose].find_beginning(anchor, start)
        return place

    def _indexes(self) -> Iterator[_Index]:
        for normal in _TOLERANCES:
            if normal not in self._built:
                self._built[normal] = _Index(self._lines, normal)
            yield self._built[normal]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _framed(keys: Sequence[str]) -> str:
    return "\n".join(["", *keys, ""])


class _Miss(Exception):
    """What was not found."""


def apply_hunks(name: str, data: bytes, hunks: Sequence[Hunk]) -> bytes:
    if not hunks:
        return data
    original = Original(name, data)
    bom = _BOM if original.text.startswith(_BOM) else ""
    text = original.text.removeprefix(bom)
    edited = _edited(original, _split(text), hunks)
    if edited and text and not text.endswith("\n"):
        edited[-1] = (edited[-1][0], "")
    return encoded(bom + "".join(line + ending for line, ending in edited).removeprefix(bom))


def _split(text: str) -> list[_Line]:
    *whole, rest = text.split("\n")
    lines = [(line[:-1], "\r\n") if line.endswith("\r") else (line, "\n") for line in whole]
    return [*lines, (rest, _ending_near(lines, len(lines)))] if rest else lines


def _edited(original: Original, lines: Sequence[_Line], hunks: Sequence[Hunk]) -> list[_Line]:
    finder = Finder([text for text, _ in lines])
    edited: list[_Line] = []
    appended: list[_Line] = []
    copied = matched = 0  # they differ by the last hunk's closing context, which the next may share
    passed: set[str] = set()
    for number, hunk in enumerate(hunks, 1):
        try:
            start, floor = _anchored(finder, hunk.anchors, passed, matched, copied)
            place, body = _locate(finder, len(lines), hunk, start, floor)
        except _Miss as miss:
            raise ToolError(f"{original.name}, hunk {number}: {miss}") from None
        passed = set(hunk.anchors) or passed
        if place is None:
            appended += _replacement(original, lines, len(lines), body)
            continue
        matched = place + len(_old(body))
        while body and body[-1][0] == " ":
            body.pop()
        edited += lines[copied:place]
        edited += _replacement(original, lines, place, body)
        copied = place + len(_old(body))
    return [*edited, *lines[copied:], *appended]


def _anchored(
    finder: Finder, anchors: Sequence[str], passed: Set[str], start: int, floor: int
) -> tuple[int, int]:
    """Where to look for a hunk first, and how far back it may lie."""
    for anchor in anchors:
        place = finder.find_anchor(anchor, start)
        place = finder.find_anchor(anchor, floor) if place is None else place
        if place is not None:
            start, floor = place + 1, place
        elif anchor not in passed:  # else hunks share it, as they do a class
            below = " below the hunk or `@@` line before it" if start else ""
            raise _Miss(f"the file has no line {quoted(anchor)}{below}.")
    return start, floor


def _locate(
    finder: Finder, length: int, hunk: Hunk, start: int, floor: int
) -> tuple[int | None, list[str]]:
    """Where the hunk goes (None: after the last line), and its lines as they matched."""
    body = list(hunk.lines)
    trimmed = body.copy()
    while trimmed and trimmed[-1] == " ":  # blank lines may only be spacing in the patch
        trimmed.pop()
    if not _old(trimmed) and not (_old(body) and hunk.anchors):
        if hunk.place is not None and hunk.place < length and not (hunk.anchors or hunk.at_end):
            if hunk.place < floor:
                raise _Miss("its line number is above the hunk before.")
            return hunk.place, trimmed
        return (start if hunk.anchors and not hunk.at_end else None), trimmed
    for attempt in (body, trimmed):
        if not (old := _old(attempt)):
            return start, attempt
        if hunk.at_end:
            place = finder.find(old, max(floor, length - len(old)))
        elif hunk.place is None:
            place = finder.find(old, start, floor)
        else:
            heading = hunk.anchors[-1] if hunk.anchors else hunk.heading
            place = finder.find_near(old, floor, hunk.place, heading)
        if place is not None:
            return place, attempt
    raise _Miss(_explain(finder, _old(trimmed), floor, hunk.at_end))


def _explain(finder: Finder, old: Sequence[str], start: int, at_end: bool) -> str:
    if (place := finder.find(old, start, 0)) is not None:
        wrong = "not at the end of the file" if at_end else "above its `@@` line or the hunk before"
        return f"its lines are at line {place + 1}, which is {wrong}."
    matching = 0
    missing = len(old)
    while missing - matching > 1:
        middle = (matching + missing) // 2
        found = finder.find(old[:middle], start) is not None
        matching, missing = (middle, missing) if found else (matching, middle)
    after = f" after {quoted(old[matching - 1])}" if matching else ""
    return f"could not find the line {quoted(old[matching])}{after}. Read the file again."


def _replacement(
    original: Original, lines: Sequence[_Line], place: int, body: Sequence[str]
) -> Iterator[_Line]:
    """Build a hunk's new lines. Each ends like the one it replaces, or like its neighbour."""
    freed: deque[str] = deque()
    old = enumerate((line for line in body if line[0] != "+"), place)
    removed = [(line[1:], lines[at][0]) for at, line in old if line[0] == "-"]
    new = "\n".join(with_marks([line[1:] for line in body if line[0] == "+"], removed))
    added = iter(original.respell(new, "\n".join(real for _, real in removed)).split("\n"))
    for line in body:
        if line[0] == "+":
            yield next(added), freed.popleft() if freed else _ending_near(lines, place)
            continue
        if line[0] == "-":
            freed.append(lines[place][1])
        else:
            freed.clear()
            yield lines[place]
        place += 1


def _ending_near(lines: Sequence[_Line], place: int) -> str:
    return lines[max(place - 1, 0)][1] if lines else "\n"


def _old(body: Sequence[str]) -> list[str]:
    return [line[1:] for line in body if line[0] != "+"]
