"""Makes unified diffs: of one file, and of all that a turn's edits changed.

difflib alone is quadratic, so it only sees the short gaps between lines that occur once in each
version.
"""

import hashlib
import os
import re
import stat
import zlib
from base64 import b85encode
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from io import BytesIO
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase

from threadfork import limits
from threadfork.files.repository import up_to_project_root
from threadfork.tools.patch.writing import FileState, FileWrite

_CONTEXT = 3

_Lines = Sequence[bytes]
_Gap = tuple[range, range]  # old lines, and the new ones that take their place

_NEEDS_ESCAPE = re.compile('["\\\\\x00-\x1f\x7f\udc80-\udcff]')
_LENGTHS = ascii_uppercase + ascii_lowercase  # a line of a binary patch starts with its length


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


class TurnDiff:
    """All that a turn's edits have changed, with paths from the repository's root.

    Each update holds the whole diff. So that their sum stays in proportion to it, an update is
    held back while twice its size has been sent already.
    """

    def __init__(self) -> None:
        self._root: str | None = None
        self._originals: dict[Path, FileState | None] = {}
        self._sections: dict[Path, str] = {}
        self._sent = 0
        self._is_unsent = False

    def add(self, changes: Mapping[Path, FileWrite], cwd: str) -> str | None:
        """Take in changes, and return the whole diff if an update is due. Blocks."""
        root = self._root = self._root or up_to_project_root(os.path.realpath(cwd))[-1]
        for path, change in changes.items():
            original = self._originals.setdefault(path, change.before)
            self._sections[path] = _section(os.path.relpath(path, root), original, change.after)
        self._is_unsent = True
        size = sum(map(len, self._sections.values()))
        return self.take() if self._sent <= limits.TURN_DIFF_FREE_CHARS + 2 * size else None

    def take(self) -> str | None:
        """Return the whole diff, unless it has been returned since the last change."""
        if not self._is_unsent:
            return None
        diff = "".join(self._sections[path] for path in sorted(self._sections))
        self._sent, self._is_unsent = self._sent + len(diff), False
        return diff


def _section(name: str, old: FileState | None, new: FileState | None) -> str:
    if old and new and old.is_link != new.is_link:
        return _section(name, old, None) + _section(name, None, new)
    if old is None:
        header = f"new file mode {_mode(new)}\n" if new else ""
    elif new is None:
        header = f"deleted file mode {_mode(old)}\n"
    else:
        header = f"old mode {_mode(old)}\nnew mode {_mode(new)}\n" * (_mode(old) != _mode(new))
    a, b = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    body = header + _content(a, b, old, new)
    return body and f"diff --git {a} {b}\n{body}"


def _content(a: str, b: str, old: FileState | None, new: FileState | None) -> str:
    before, after = old.data if old else b"", new.data if new else b""
    if before == after:
        return ""
    index = f"index {_blob_id(old)}..{_blob_id(new)}\n"
    hunks = _as_text(unified_hunks(before, after))
    if hunks is None:  # JSON cannot carry these bytes
        return f"{index}GIT binary patch\n{_literal(after)}{_literal(before)}"
    return f"{index}--- {_label(a, old)}\n+++ {_label(b, new)}\n{hunks}"


def _as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def _literal(data: bytes) -> str:
    packed, width = zlib.compress(data), len(_LENGTHS)
    chunks = (packed[at : at + width] for at in range(0, len(packed), width))
    lines = (f"{_LENGTHS[len(c) - 1]}{b85encode(c, pad=True).decode()}\n" for c in chunks)
    return f"literal {len(data)}\n{''.join(lines)}\n"


def _blob_id(entry: FileState | None) -> str:
    if entry is None:
        return "0" * 40
    blob = b"blob %d\0%b" % (len(entry.data), entry.data)
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()


def _mode(entry: FileState) -> str:
    if entry.is_link:
        return "120000"
    return "100755" if (entry.mode or 0) & stat.S_IXUSR else "100644"


def _label(name: str, entry: FileState | None) -> str:
    return name + "\t" * (" " in name) if entry else "/dev/null"


def _quoted(name: str) -> str:
    escaped = _NEEDS_ESCAPE.sub(lambda found: f"\\{ord(found[0]) & 0xFF:03o}", name)
    return name if escaped == name else f'"{escaped}"'
