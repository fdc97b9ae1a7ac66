"""Finds a thread's file wherever it is now: live, archived, or being moved by another process."""

import fnmatch
import os
import time
from pathlib import Path
from typing import NamedTuple

from threadfork import limits
from threadfork.store import layout
from threadfork.store.index import FileVersion
from threadfork.store.locks import Locks
from threadfork.system import disk


class _Listing(NamedTuple):
    mtime_ns: int | None  # None: too recent to trust
    folders: frozenset[str]
    files: frozenset[str]


_EMPTY = _Listing(None, frozenset(), frozenset())


class RolloutFolders:
    """A cached listing of the folders that hold rollouts. Use it under `Locks.no_moves`."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._listings: dict[str, _Listing] = {}
        self._paths: dict[str, str] = {}  # of the threads that have one file
        self._copies: dict[str, set[str]] = {}  # of those that have more
        self.changed: set[str] = set()  # threads whose files came or went; the backend takes them

    def refresh(self) -> None:
        listings: dict[str, _Listing] = {}
        visited: set[tuple[int, int]] = set()  # symlinks may loop
        waiting = [layout.ARCHIVE, layout.LIVE]
        while waiting:
            folder = waiting.pop()
            try:
                stat = os.stat(f"{self._home}/{folder}")
                if (stat.st_dev, stat.st_ino) in visited:
                    continue
                visited.add((stat.st_dev, stat.st_ino))
                listings[folder] = self._list(folder, stat.st_mtime_ns)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue
            waiting += (f"{folder}/{name}" for name in listings[folder].folders)
        for folder in listings.keys() | self._listings.keys():
            self._compare(folder, self._listings.get(folder, _EMPTY), listings.get(folder, _EMPTY))
        self._listings = listings

    def paths(self) -> dict[str, str]:
        return self._paths | {each: self._best(paths) for each, paths in self._copies.items()}

    def matching(self, pattern: str) -> list[str]:
        listings = self._listings.items()
        return [
            f"{at}/{name}" for at, each in listings for name in fnmatch.filter(each.files, pattern)
        ]

    def copies(self, thread_id: str) -> set[str]:
        path = self._paths.get(thread_id)
        return {path} if path else set(self._copies.get(thread_id, ()))

    def path_of(self, thread_id: str) -> str | None:
        copies = self._copies.get(thread_id)
        return self._best(copies) if copies else self._paths.get(thread_id)

    def _best(self, copies: set[str]) -> str:
        """Pick the copy to use: the longest, since rollouts only grow, then one not archived."""
        return max(copies, key=lambda path: (os.path.getsize(f"{self._home}/{path}"), path))

    def _list(self, folder: str, mtime_ns: int) -> _Listing:
        known = self._listings.get(folder, _EMPTY)
        if known.mtime_ns == mtime_ns:
            return known
        settled = time.time_ns() - mtime_ns > limits.RACY_FOLDER_NS
        folders: set[str] = set()
        files: set[str] = set()
        with os.scandir(f"{self._home}/{folder}") as entries:
            for entry in entries:
                # A link may loop, which `isdir` takes for a no and `is_dir` for an error.
                is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                (folders if is_folder else files).add(entry.name)
        return _Listing(mtime_ns if settled else None, frozenset(folders), frozenset(files))

    def _compare(self, folder: str, before: _Listing, after: _Listing) -> None:
        if before is after:
            return
        for name, thread_id in layout.rollouts_among(before.files ^ after.files):
            self.changed.add(thread_id)
            if thread_id in self._paths or thread_id in self._copies:
                self._toggle(thread_id, f"{folder}/{name}")
            else:
                self._paths[thread_id] = f"{folder}/{name}"

    def _toggle(self, thread_id: str, path: str) -> None:
        """A known thread's file has gone, or another has come."""
        paths = (self._copies.pop(thread_id, None) or {self._paths.pop(thread_id)}) ^ {path}
        if len(paths) > 1:
            self._copies[thread_id] = paths
        elif paths:
            self._paths[thread_id] = paths.pop()


class RolloutPaths:
    """Opens, moves and removes rollouts by their thread's id."""

    def __init__(self, home: Path, locks: Locks) -> None:
        self._home = home
        self._root = str(home)
        self._locks = locks
        self._folders = RolloutFolders(self._root)

    def open(self, thread_id: str, hint: str | None, flags: int) -> tuple[int, str]:
        """Open the rollout where it last was, or else wherever it is now."""
        if hint:
            try:
                return os.open(f"{self._root}/{hint}", flags), hint
            except (FileNotFoundError, NotADirectoryError):
                pass
        with self._locks.no_moves():
            # An earlier listing may still be right, which spares a long chain one for each link.
            for refresh in (False, True):
                if refresh:
                    self._folders.refresh()
                try:
                    if path := self._folders.path_of(thread_id):
                        return os.open(f"{self._root}/{path}", flags), path
                except FileNotFoundError:
                    pass
        raise FileNotFoundError(f"the rollout of thread {thread_id} is gone")

    def stamp(self, path: str) -> FileVersion | None:
        try:
            stat = os.stat(f"{self._root}/{path}")
        except OSError:
            return None
        return FileVersion(path, stat.st_size, stat.st_mtime_ns)

    def paths(self) -> dict[str, str]:
        with self._locks.no_moves():
            self._folders.refresh()
            return self._folders.paths()

    def changes(self, also: set[str], *, everything: bool) -> dict[str, str | None]:
        """Where these threads are, and those whose files came or went since the last call."""
        with self._locks.no_moves():
            self._folders.refresh()
            paths: dict[str, str | None] = {**self._folders.paths()} if everything else {}
            for thread_id in (self._folders.changed | also) - paths.keys():
                paths[thread_id] = self._folders.path_of(thread_id)
            self._folders.changed.clear()
        return paths

    def copies(self, thread_id: str) -> set[str]:
        with self._locks.no_moves():
            self._folders.refresh()
            return self._folders.copies(thread_id)

    def drafts(self) -> list[Path]:
        with self._locks.no_moves():
            self._folders.refresh()
            return [self._home / path for path in self._folders.matching(disk.DRAFTS)]

    def move(self, source: str, destination: str) -> None:
        with self._locks.no_moves():
            disk.move(self._home / source, self._home / destination)

    def remove(self, thread_id: str, *, but: str | None = None) -> None:
        """Remove a thread's files. The one in use goes last, so a crash leaves no older copy."""
        stamps = filter(None, map(self.stamp, self.copies(thread_id) - {but}))
        for stamp in sorted(stamps, key=lambda stamp: stamp.size):
            disk.remove(self._home / stamp.path)
