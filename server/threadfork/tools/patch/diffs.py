"""Unified hunks between two versions of a file. Pure.

difflib alone is quadratic, so it only sees the short gaps between lines that occur once in each.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from io import BytesIO

from threadfork import limits

_CONTEXT = 3

_Lines = Sequence[bytes]
_Gap = tuple[range, range]  # old lines, and the new ones that take their place


def unified_hunks(before: bytes, after: bytes) -> bytes:
    old, new = BytesIO(before).readlines(), BytesIO(after).readlines()
    groups: list[list[_Gap]] = []
    for gap in _gaps(old, new):
        if groups and gap[0].start - groups[-1][-1][0].stop <= 2 * _CONTEXT:
            groups[-1].append(gap)
        else:
            groups.append([gap])
    return b"".join(line for group in groups for line in _hunk(old, new, group))


def _gaps(old: _Lines, new: _Lines) -> Iterator[_Gap]:
    i = j = 0
    for x, y in [*_landmarks(old, new), (len(old), len(new))]:
        if i < x or j < y:
            yield from _narrowed(old, new, i, x, j, y)
        i, j = x + 1, y + 1


def _landmarks(old: _Lines, new: _Lines) -> list[tuple[int, int]]:
    """The longest run, in the same order on both sides, of lines that occur once on each."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: y for y, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(x, places[line]) for x, line in enumerate(old) if line in places]
    ends: list[int] = []
    previous: dict[int, int | None] = {}
    for _, y in pairs:
        length = bisect_left(ends, y)
        previous[y] = ends[length - 1] if length else None
        ends[length : length + 1] = [y]
    run = set()
    last = ends[-1] if ends else None
    while last is not None:
        run.add(last)
        last = previous[last]
    return [pair for pair in pairs if pair[1] in run]


def _narrowed(old: _Lines, new: _Lines, i: int, x: int, j: int, y: int) -> Iterator[_Gap]:
    while i < x and j < y and old[i] == new[j]:
        i, j = i + 1, j + 1
    while i < x and j < y and old[x - 1] == new[y - 1]:
        x, y = x - 1, y - 1
    if (x - i) * (y - j) > limits.DIFF_FINE_CELLS:
        yield range(i, x), range(j, y)
    elif i < x or j < y:
        for tag, a, b, c, d in SequenceMatcher(None, old[i:x], new[j:y], False).get_opcodes():
            if tag != "equal":
                yield range(i + a, i + b), range(j + c, j + d)


def _hunk(old: _Lines, new: _Lines, gaps: Sequence[_Gap]) -> Iterator[bytes]:
    lead = min(_CONTEXT, gaps[0][0].start)
    trail = min(_CONTEXT, len(old) - gaps[-1][0].stop)
    spans = (_span(gaps[0][side].start - lead, gaps[-1][side].stop + trail) for side in (0, 1))
    yield b"@@ -%b +%b @@\n" % tuple(spans)
    at = gaps[0][0].start - lead
    for removed, added in gaps:
        yield from _marked(b" ", old[at : removed.start])
        yield from _marked(b"-", old[removed.start : removed.stop])
        yield from _marked(b"+", new[added.start : added.stop])
        at = removed.stop
    yield from _marked(b" ", old[at : at + trail])


def _span(start: int, stop: int) -> bytes:
    count = stop - start
    return b"%d" % stop if count == 1 else b"%d,%d" % (start + 1 if count else start, count)


def _marked(mark: bytes, lines: _Lines) -> Iterator[bytes]:
    for line in lines:
        yield mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
