"""Encodes an entry for a provider once, however many turns and forks send it.

Entries never change, and the same objects come again in the next request of their family. So
what is made from them is kept by their identity, along with them, lest an id be used again.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, TypeVarTuple

from orjson import Fragment

from threadfork import jsontext, limits

T = TypeVar("T")
Sources = TypeVarTuple("Sources")

# By the function and its arguments' ids: what was made, its encoded size, and the arguments.
_Made = dict[tuple[object, ...], tuple[Any, int, object]]


class Encodings:
    """Those of one request. What it does not take over from the request before is dropped."""

    def __init__(self, earlier: _Made) -> None:
        self.made: _Made = {}
        self._earlier = earlier

    def once(self, make: Callable[[*Sources], T], *sources: *Sources) -> T:
        """`make` must depend on nothing but its arguments, and nobody may change its result."""
        key = (make, *map(id, sources))
        self.made[key] = kept = self._earlier.get(key) or (make(*sources), 0, sources)
        value: T = kept[0]
        return value

    def json(self, make: Callable[[*Sources], object], *sources: *Sources) -> Fragment | None:
        """The same, as JSON that is ready to stand in a body. None if `make` gives None."""
        key = (make, *map(id, sources))
        if (kept := self._earlier.get(key)) is None:
            value = make(*sources)
            # Copied, since orjson's result keeps all the room that it had set aside.
            data = b"" if value is None else bytes(memoryview(jsontext.dumps(value)))
            kept = (Fragment(data) if data else None, len(data), sources)
        self.made[key] = kept
        fragment: Fragment | None = kept[0]
        return fragment


class LastRequests:
    """The encodings of each family's last request, within the bounds in `limits`."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[_Made, int, float]] = {}  # oldest first

    @contextmanager
    def next_of(self, family: str) -> Iterator[Encodings]:
        earlier, _, _ = self._kept.pop(family, ({}, 0, 0))
        encodings = Encodings(earlier)
        yield encodings
        size, now = sum(kept[1] for kept in encodings.made.values()), time.monotonic()
        if size <= limits.ENCODED_BYTES:
            self._kept[family] = (encodings.made, size, now)
        total = sum(kept[1] for kept in self._kept.values())
        for oldest, (_, size, used) in list(self._kept.items()):
            fits = total <= limits.ENCODED_BYTES and len(self._kept) <= limits.ENCODED_FAMILIES
            if fits and now - used < limits.ENCODED_SECONDS:
                break
            del self._kept[oldest]
            total -= size
