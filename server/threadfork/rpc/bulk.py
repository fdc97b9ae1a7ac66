"""Encodes a long list in batches, off the event loop, where it would hold up other requests."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import orjson

from threadfork import limits
from threadfork.jsontext import JsonObject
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
        """The message with the list in its place. Run it in a worker thread."""
        before, _, after = message.partition(_MARK)
        pieces = []
        for number, batch in enumerate(self._batches):
            pieces.append((b"," if number else b"") + memoryview(wire_json(batch))[1:-1])
            time.sleep(0)  # orjson holds the interpreter's lock, so let other threads run
        return b"".join([before, b"[", *pieces, b"]", after])
