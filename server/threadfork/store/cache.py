"""Decoded spans, shared by every thread whose history runs through them."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence

from threadfork.history.records import Record


class SpanCache:
    """Least recently used, bounded by the size of the stored lines."""

    def __init__(self, max_bytes: int) -> None:
        self._room = max_bytes
        self._spans: OrderedDict[Hashable, tuple[Sequence[Record], int]] = OrderedDict()
        self._mutex = threading.Lock()

    def get(self, key: Hashable) -> Sequence[Record] | None:
        with self._mutex:
            if key not in self._spans:
                return None
            self._spans.move_to_end(key)
            return self._spans[key][0]

    def put(self, key: Hashable, records: Sequence[Record], size: int) -> None:
        with self._mutex:
            if key in self._spans:
                return
            self._spans[key] = (records, size)
            self._room -= size
            while self._room < 0:
                self._room += self._spans.popitem(last=False)[1][1]
