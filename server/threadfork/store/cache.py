"""What was read lately, shared by every thread whose history runs through it."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Least recently used, bounded by the sum of the sizes."""

    def __init__(self, room: int) -> None:
        self._bound = self._room = room
        self._values: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._mutex = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        with self._mutex:
            if key not in self._values:
                return None
            self._values.move_to_end(key)
            return self._values[key][0]

    def put(self, key: Hashable, value: T, size: int = 1) -> None:
        if size > self._bound:
            return
        with self._mutex:
            if replaced := self._values.pop(key, None):
                self._room += replaced[1]
            self._values[key] = (value, size)
            self._room -= size
            while self._room < 0:
                self._room += self._values.popitem(last=False)[1][1]

    def clear(self) -> None:
        with self._mutex:
            self._values.clear()
            self._room = self._bound
