"""Encodes an entry for a provider once, however many turns and forks send it.

Entries never change, and the same objects come again in the next request of their family. So
what is made from them is kept by their identity, along with them, lest an id be used again.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, count
from operator import is_not
from typing import Any, TypeVar, TypeVarTuple

from orjson import Fragment

from threadfork import jsontext, limits

T = TypeVar("T")
Sources = TypeVarTuple("Sources")

_Kept = tuple[Any, int, Any]  # what was made, its encoded size, and the arguments
_Made = dict[tuple[object, ...], _Kept]  # by the function and its arguments' ids


class Encodings:
    """Those of one request. What it does not take over from the request before is dropped."""

    def __init__(self, earlier: _Made) -> None:
        self.made: _Made = {}
        self._earlier = earlier

    def once(self, make: Callable[[*Sources], T], *sources: *Sources) -> T:
        """`make` must depend on nothing but its arguments."""
        key = (make, *map(id, sources))
        self.made[key] = kept = self._earlier.get(key) or (make(*sources), 0, sources)
        value: T = kept[0]
        return value

    def json(self, make: Callable[[*Sources], object], *sources: *Sources) -> Fragment | None:
        """The same, as JSON that is ready to stand in a body. None if `make` gives None."""
        key = (make, *map(id, sources))
        self.made[key] = kept = self._earlier.get(key) or (*_encoded(make(*sources)), sources)
        fragment: Fragment | None = kept[0]
        return fragment

    def each_json(self, make: Callable[[T], object], sources: Sequence[T]) -> list[Fragment]:
        """As `json`, for each source. Those with which the last request began too cost nothing."""
        kept: _Kept = self._earlier.get((make,)) or (([], []), 0, ())
        (fragments, sizes), _, before = kept
        shared = shared_start(before, sources)
        del fragments[shared:], sizes[shared:]
        for fragment, size in map(_encoded, map(make, sources[shared:])):
            fragments.append(fragment)
            sizes.append(size)
        self.made[(make,)] = ((fragments, sizes), sum(sizes), sources)
        return list(filter(None, fragments))


def shared_start(one: Sequence[object], other: Sequence[object]) -> int:
    """For how many members two sequences begin alike."""
    doubtful = compress(count(), map(is_not, one, other))
    return next((at for at in doubtful if one[at] != other[at]), min(len(one), len(other)))


def _encoded(value: object) -> tuple[Fragment | None, int]:
    if value is None:
        return None, 0
    # Copied, since orjson's result keeps all the room that it had set aside.
    data = bytes(memoryview(jsontext.dumps(value)))
    return Fragment(data), len(data)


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
