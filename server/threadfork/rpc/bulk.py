"""A list too long to encode on the event loop, where it would hold up every other request."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import orjson

from threadfork import limits
from threadfork.jsontext import JsonObject
from threadfork.precedence import giving_way
from threadfork.rpc.envelope import wire_json

T = TypeVar("T")

_MARK = b"\0"  # no JSON holds this byte unescaped


class Bulk:
    """Put `PLACE` where the list belongs in a message, and `fill` the encoded message."""

    PLACE = orjson.Fragment(_MARK)

    def __init__(self, entries: Sequence[T], shape: Callable[[T], JsonObject]) -> None:
        """Blocks. orjson keeps all other threads waiting, so it is given a little at a time."""
        self._pieces = []
        for start in giving_way(range(0, len(entries), limits.BULK_BATCH)):
            batch = wire_json(list(map(shape, entries[start : start + limits.BULK_BATCH])))
            self._pieces.append((b"," if start else b"") + memoryview(batch)[1:-1])

    def fill(self, message: bytes) -> bytes:
        """Blocks, but a large join lets other threads run."""
        before, _, after = message.partition(_MARK)
        pieces, self._pieces = self._pieces, []
        return b"".join([before, b"[", *pieces, b"]", after])
