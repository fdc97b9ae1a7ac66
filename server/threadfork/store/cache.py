"""A cache that several threads may use, which those of cachetools are not."""

import threading
from collections.abc import Hashable
from operator import itemgetter
from typing import Generic, TypeVar

from cachetools import LRUCache

T = TypeVar("T")


class Cache(Generic[T]):
    """Keeps the most recently used values whose sizes add up to at most `room`."""

    def __init__(self, room: int) -> None:
        self._values = LRUCache[Hashable, tuple[T, int]](room, getsizeof=itemgetter(1))
        self._mutex = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        with self._mutex:
            found = self._values.get(key)
        return found[0] if found else None

    def put(self, key: Hashable, value: T, size: int = 1) -> None:
        if size <= self._values.maxsize:
            with self._mutex:
                self._values[key] = value, size

    def clear(self) -> None:
        with self._mutex:
            self._values.clear()
