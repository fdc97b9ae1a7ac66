"""Finds a run of lines in a file: exactly if it can, else with ever more tolerance. Pure."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

_PLAIN = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212", "''\"\"-----", "\ufeff"
)
_UNDECODABLE = re.compile("[\udc80-\udcff\ufffd]+")

_OPENING = re.compile(r"\s*[\w$]")  # as for git, a brace or a comment opens no section


def _loose(line: str) -> str:
    """A model sees U+FFFD for bytes that are not UTF-8, and often retypes typographic marks."""
    return " ".join(_UNDECODABLE.sub("\ufffd", line.translate(_PLAIN)).split())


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
        """An anchor may be only the beginning of its line."""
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
