"""A stored thread's whole history, one turn at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from threadfork.history.records import (
    Body,
    Compacted,
    Context,
    Gap,
    InputDelivered,
    ItemDone,
    NewRecord,
    Retold,
    TokensUsed,
    TurnEnded,
    TurnStarted,
)
from threadfork.store.disk.backend import FileBackend
from threadfork.store.lineage import Lineage, SpanRef
from threadfork.store.rollout import Rollout

PORTABLE = (
    TurnStarted,
    ItemDone,
    InputDelivered,
    Context,
    Compacted,
    Retold,
    TokensUsed,
    TurnEnded,
)
"""The records that mean the same in any home. Settings and snapshots of files do not."""


class StoredTurn(NamedTuple):
    id: str | None  # None: what the model was told between two turns
    drafts: list[NewRecord]
    holder_id: str
    seq: int
    selected_tools: list[str] | None


class StoredHistory:
    def __init__(self, backend: FileBackend, find: Callable[[], Rollout]) -> None:
        self.gaps: list[Gap] = []  # once it has been read through
        self._backend = backend
        self._find = find

    def __iter__(self) -> Iterator[StoredTurn]:
        reading = self._backend.reading
        lineage, stops = reading(self._stops)
        for stop in stops:
            if (turn := reading(partial(self._turn, lineage, stop))).drafts:
                yield turn
        self.gaps = lineage.gaps

    def _stops(self) -> tuple[Lineage, list[SpanRef]]:
        lineage = Lineage(self._backend, self._find())
        return lineage, list(lineage.stops(descending=False))

    def _turn(self, lineage: Lineage, stop: SpanRef) -> StoredTurn:
        holder, turn_id = stop.segment.rollout, stop.span.turn_id
        seq = min(stop.span.last, stop.segment.last)
        drafts = [
            NewRecord(_unchained(r.body), turn_id, r.at_ms)
            for r in lineage.load(stop)
            if isinstance(r.body, PORTABLE)
        ]
        if drafts and turn_id:  # a fork, a crash or damage may have cut off either end
            if not isinstance(drafts[0].body, TurnStarted):
                drafts.insert(0, replace(drafts[0], body=TurnStarted()))
            if not isinstance(drafts[-1].body, TurnEnded):
                drafts.append(replace(drafts[-1], body=TurnEnded("interrupted")))
        settings = holder.settings_at(seq)
        tools = settings.get("selected_tools")
        if "selected_tools" in settings.get("blobs", ()):
            tools = self._backend.blobs.settings(holder.id, settings).selected_tools
        return StoredTurn(turn_id, drafts, holder.id, seq, tools)


def _unchained(body: Body) -> Body:
    """A digest names a record only in the chain that it came from."""
    return replace(body, before=None) if isinstance(body, Compacted) else body
