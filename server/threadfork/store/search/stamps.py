"""Every rollout's size and time, from the files, so that no answer rests on `index.sqlite`.

This is most of a search's time, so for a file that is unchanged it does nothing but the `stat`.
"""

import os
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest
from operator import attrgetter

from threadfork.store.catalog import Catalog

FileStamp = tuple[str, int, int]  # path, size and time
_SIZE_AND_TIME = attrgetter("st_size", "st_mtime_ns")


@dataclass(slots=True)
class _Folder:
    thread_ids: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    seen: list[tuple[int, int]] = field(default_factory=list)


class Stamps:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._mutex = threading.Lock()
        self._paths: dict[str, str] = {}
        self._folders: defaultdict[str, _Folder] = defaultdict(_Folder)
        self._stamps: dict[str, FileStamp] = {}

    def take(self) -> dict[str, FileStamp]:
        with self._mutex:
            if (paths := self._catalog.paths()) != self._paths:
                self._group(paths)
            for place, folder in self._folders.items():
                now = _look(f"{self._catalog.home}/{place}", folder.names)
                if now != folder.seen:
                    for thread_id, new, old in zip_longest(folder.thread_ids, now, folder.seen):
                        if new != old:
                            self._stamps[thread_id] = (paths[thread_id], new[0], new[1])
                    folder.seen = now
            return self._stamps.copy()

    def _group(self, paths: dict[str, str]) -> None:
        self._paths, self._folders, self._stamps = paths, defaultdict(_Folder), {}
        for thread_id, path in paths.items():
            place, _, name = path.rpartition("/")
            self._folders[place].thread_ids.append(thread_id)
            self._folders[place].names.append(name)


def _look(folder: str, names: list[str]) -> list[tuple[int, int]]:
    try:
        fd = os.open(folder, os.O_RDONLY)  # through which a file is reached in half the time
        try:
            return [_SIZE_AND_TIME(os.stat(name, dir_fd=fd)) for name in names]
        finally:
            os.close(fd)
    except OSError:
        return [_look_at(f"{folder}/{name}") for name in names]


def _look_at(path: str) -> tuple[int, int]:
    try:
        return _SIZE_AND_TIME(os.stat(path))
    except OSError:  # maybe archived just now; reading it will tell
        return 0, time.time_ns()
