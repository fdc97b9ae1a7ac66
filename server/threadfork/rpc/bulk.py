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
        starts = range(0, len(entries), limits.BULK_BATCH)
        self._batches = (list(map(shape, entries[at : at + limits.BULK_BATCH])) for at in starts)

    def fill(self, message: bytes) -> bytes:
        """Blocks. orjson keeps all other threads waiting, so it is given a little at a time."""
        before, _, after = message.partition(_MARK)
        pieces = [
            (b"," if number else b"") + memoryview(wire_json(batch))[1:-1]
            for number, batch in enumerate(giving_way(self._batches))
        ]
        return b"".join([before, b"[", *pieces, b"]", after])  # which lets other threads run
