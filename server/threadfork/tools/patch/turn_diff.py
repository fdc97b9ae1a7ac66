"""The net change of a turn's patches, in the form that `git apply` reads. Pure."""

import hashlib
import os
import re
import stat
import zlib
from base64 import b85encode
from collections.abc import Mapping
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase

from threadfork.tools.patch.diffs import unified_hunks
from threadfork.tools.patch.entries import Change, FileState

_NEEDS_ESCAPE = re.compile('["\\\\\x00-\x1f\x7f\udc80-\udcff]')
_LENGTHS = ascii_uppercase + ascii_lowercase  # a line of a binary patch starts with its length


class TurnDiff:
    def __init__(self) -> None:
        self._originals: dict[Path, FileState | None] = {}
        self._sections: dict[Path, str] = {}

    def add(self, changes: Mapping[Path, Change], cwd: str) -> str:
        """The whole diff so far. `cwd` is a real path."""
        for path, change in changes.items():
            original = self._originals.setdefault(path, change.before)
            self._sections[path] = _section(os.path.relpath(path, cwd), original, change.after)
        return "".join(self._sections[path] for path in sorted(self._sections))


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
