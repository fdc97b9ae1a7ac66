"""Every rollout's size and time, from the files, so that no answer rests on `index.sqlite`.

To look at them all would be most of a search's time. So where the system says which files were
written to, only those are looked at again.
"""

import os
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from threadfork.store.catalog import Catalog
from threadfork.store.search.notices import Notices

FileStamp = tuple[str, int, int]  # path, size and time


@dataclass(slots=True)
class _Folder:
    thread_ids: dict[str, str] = field(default_factory=dict)  # by file name
    doubtful: set[str] = field(default_factory=set)  # may have changed without a notice
    watch: int | None = None


class Stamps:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._mutex = threading.Lock()
        self._notices: Notices | None = None
        self._paths: dict[str, str] = {}
        self._folders: defaultdict[str, _Folder] = defaultdict(_Folder)
        self._stamps: dict[str, FileStamp] = {}

    def take(self) -> dict[str, FileStamp]:
        with self._mutex:
            self._group(self._catalog.paths())
            self._notices = self._notices or Notices()
            written = self._notices.take()
            for place, folder in self._folders.items():
                watch = self._notices.watch(f"{self._catalog.home}/{place}")
                names: Collection[str] = folder.thread_ids
                if watch is not None and watch == folder.watch and written is not None:
                    names = folder.thread_ids.keys() & folder.doubtful.union(written.get(watch, ()))
                folder.watch, folder.doubtful = watch, set()
                if names:
                    self._look(place, folder, names)
            return self._stamps.copy()

    def close(self) -> None:
        with self._mutex:
            if self._notices:
                self._notices.close()
            self._notices = None
            for folder in self._folders.values():
                folder.watch = None

    def _group(self, paths: dict[str, str]) -> None:
        if paths == self._paths:
            return
        for thread_id, path in self._paths.items():
            if paths.get(thread_id) != path:
                place, _, name = path.rpartition("/")
                del self._folders[place].thread_ids[name]
                self._stamps.pop(thread_id, None)
        for thread_id, path in paths.items():
            if self._paths.get(thread_id) != path:
                place, _, name = path.rpartition("/")
                self._folders[place].thread_ids[name] = thread_id
                self._folders[place].doubtful.add(name)
        self._paths = paths

    def _look(self, place: str, folder: _Folder, names: Collection[str]) -> None:
        at = f"{self._catalog.home}/{place}"
        for name, seen in zip(names, _statuses(at, names), strict=True):
            thread_id = folder.thread_ids[name]
            path = self._paths[thread_id]
            # A write through another name of the file is reported to that name's folder.
            if seen is None or seen.st_nlink > 1 or stat.S_ISLNK(seen.st_mode):
                folder.doubtful.add(name)
                # One that is gone may have been archived just now. Reading it will tell.
                _, size, mtime_ns = self._catalog.shelves.stamp(path) or (path, 0, time.time_ns())
            else:
                size, mtime_ns = seen.st_size, seen.st_mtime_ns
            self._stamps[thread_id] = path, size, mtime_ns


def _statuses(folder: str, names: Collection[str]) -> list[os.stat_result | None]:
    """Links are not followed. None for each, if any is in doubt."""
    try:
        fd = os.open(folder, os.O_RDONLY)  # through which a file is reached in half the time
        try:
            return [os.lstat(name, dir_fd=fd) for name in names]
        finally:
            os.close(fd)
    except OSError:
        return [None] * len(names)
