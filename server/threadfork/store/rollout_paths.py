"""Opens a thread's file wherever it is now, even while another process moves it."""

import os
from pathlib import Path

from threadfork.store.index import FileVersion
from threadfork.store.locks import Locks
from threadfork.store.rollout_folders import RolloutFolders
from threadfork.system import disk


class RolloutPaths:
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
        """The copy in use goes last, so that a crash cannot leave an older one in its place."""
        stamps = filter(None, map(self.stamp, self.copies(thread_id) - {but}))
        for stamp in sorted(stamps, key=lambda stamp: stamp.size):
            disk.remove(self._home / stamp.path)
