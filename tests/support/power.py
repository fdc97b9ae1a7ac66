"""Replays the journal of `watched_server.py`, and builds each home that a power cut could leave.

Until a file is synced, what was added to it may be lost, torn or zeroed. Until a folder is synced,
each change to its names may be lost, in any combination. A rename is atomic.
"""

import pickle
import zlib
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, product
from posixpath import dirname


@dataclass(eq=False)
class File:
    data: bytes = b""
    synced: int = 0


@dataclass
class Change:
    names: dict  # a file, FOLDER, or None for a name that goes
    unsynced: set  # of folders


FOLDER = object()
FATES = (
    lambda tail: tail,
    lambda tail: b"",
    lambda tail: tail[: len(tail) // 2],
    lambda tail: tail[:-1],
    lambda tail: tail[: len(tail) // 3].ljust(len(tail), b"\0"),
)


def entries(journal):
    with journal.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):  # or torn
        while True:
            yield pickle.load(file)


class Disk:
    def __init__(self):
        self._changes = []
        self._names = {}

    def apply(self, kind, name, detail=None):
        match kind:
            case "mkdir" if name != ".":
                self._change({name: FOLDER})
            case "create":
                self._change({name: File()})
            case "rename":
                self._change({name: None, detail: self._names[name]})
            case "unlink":
                self._change({name: None})
            case "write":
                self._names[name].data += detail
            case "sync" if isinstance(file := self._names.get(name), File):
                file.synced = len(file.data)
            case "sync":
                for change in self._changes:
                    change.unsynced.discard(name)

    def survivors(self):
        """Each as pairs of a path and its bytes. The first has lost nothing."""
        choices = [(True, False) if change.unsynced else (True,) for change in self._changes]
        for kept in product(*choices):
            names = {}
            for change in compress(self._changes, kept):
                names |= change.names
            files = {n: f for n, f in names.items() if isinstance(f, File) and _reached(n, names)}
            for contents in product(*map(_fates, files.values())):
                yield tuple(sorted(zip(files, contents, strict=True)))

    def _change(self, names):
        self._names |= names
        self._changes.append(Change(names, {dirname(name) or "." for name in names}))


def build(home, files, index):
    for name, data in [*files, *((name, zlib.decompress(data)) for name, data in index.items())]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(data)
    home.mkdir(exist_ok=True)
    return home


def _fates(file):
    safe, tail = file.data[: file.synced], file.data[file.synced :]
    return dict.fromkeys(safe + fate(tail) for fate in FATES)


def _reached(name, names):
    return not (folder := dirname(name)) or (names.get(folder) and _reached(folder, names))
