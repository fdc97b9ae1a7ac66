"""Reads a history in pages of turns, items or checkpoints, or whole, one turn at a time.

A page reads its own turns and no others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from threadfork.history.items import CommandRun
from threadfork.history.records import (
    SERVER_ENDED,
    CommandUpdated,
    Compacted,
    Context,
    Failure,
    Gap,
    InputDelivered,
    ItemDone,
    NewRecord,
    Record,
    Retold,
    TokensUsed,
    TurnEnded,
    TurnStarted,
)
from threadfork.history.turns import TimedItem, Turn, turn_from, unchained, whole_turn, with_begun
from threadfork.refusal import Refusal
from threadfork.store.disk.backend import FileBackend
from threadfork.store.fork_points import Checkpoint, checkpoints_newest_first
from threadfork.store.gil import yielding
from threadfork.store.lineage import Lineage, SpanRef
from threadfork.store.rollout import Rollout

T = TypeVar("T")


class Anchor(NamedTuple):
    """Where a page begins. With no item, it stands for the whole turn."""

    turn_id: str
    item_id: str | None
    inclusive: bool


@dataclass(frozen=True, slots=True)
class PageQuery:
    limit: int | None = None
    descending: bool = False
    anchor: Anchor | None = None


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    entries: Sequence[T]
    more: bool
    gaps: Sequence[Gap] = ()


class TurnItem(NamedTuple):
    turn_id: str
    timed: TimedItem


def turns_page(lineage: Lineage, query: PageQuery, running_turn_id: str | None) -> Page[Turn]:
    turns: list[Turn] = []
    for span_ref in yielding(_span_refs(lineage, query)):
        if len(turns) == query.limit:
            return Page(turns, True, lineage.gaps)
        if turn := _turn(lineage, span_ref, running_turn_id):
            turns.append(turn)
    return Page(turns, False, lineage.gaps)


def items_page(
    lineage: Lineage, query: PageQuery, only_turn_id: str | None, running_turn_id: str | None
) -> Page[TurnItem]:
    items: list[TurnItem] = []
    for span_ref in yielding(_refs_of_turn(lineage, query, only_turn_id)):
        if turn := _turn(lineage, span_ref, running_turn_id):
            for timed in _items_from_anchor(turn, query):
                if len(items) == query.limit:
                    return Page(items, True, lineage.gaps)
                items.append(TurnItem(turn.id, timed))
    return Page(items, False, lineage.gaps)


def checkpoints_page(lineage: Lineage, after_id: str | None, limit: int) -> Page[Checkpoint]:
    checkpoints = checkpoints_newest_first(lineage, after_id)
    if after_id is not None and next(checkpoints, None) is None:
        raise Refusal("invalid-cursor", f"invalid cursor: {after_id}")
    found = list(islice(checkpoints, limit + 1))
    return Page(found[:limit], len(found) > limit, lineage.gaps)


def _span_refs(lineage: Lineage, query: PageQuery) -> Iterator[SpanRef]:
    anchor = query.anchor
    from_turn_id = anchor.turn_id if anchor else None
    span_refs = lineage.turn_refs(descending=query.descending, from_turn_id=from_turn_id)
    if anchor and anchor.item_id is None and not anchor.inclusive:
        next(span_refs)
    return span_refs


def _refs_of_turn(lineage: Lineage, query: PageQuery, turn_id: str | None) -> Iterator[SpanRef]:
    if turn_id is None:
        yield from _span_refs(lineage, query)
        return
    if query.anchor is None:
        span_ref = lineage.find_turn(turn_id)
    else:
        span_ref = next((s for s in _span_refs(lineage, query) if s.span.turn_id == turn_id), None)
    if span_ref:
        yield span_ref


def _turn(lineage: Lineage, span_ref: SpanRef, running_turn_id: str | None) -> Turn | None:
    turn_id, records = span_ref.span.turn_id, lineage.load(span_ref)
    if turn_id is None or not records:
        return None
    is_part = _is_part(lineage, span_ref)
    turn = turn_from(turn_id, records, running=turn_id == running_turn_id, is_part=is_part)
    return replace(
        turn, items=[_left_by(turn, _updated(lineage, span_ref, each)) for each in turn.items]
    )


def _left_by(turn: Turn, timed: TimedItem) -> TimedItem:
    """Mark a command with no recorded end as running, or as cut off if its server ended."""
    if isinstance(item := timed.item, CommandRun) and item.is_left_running:
        if turn.status == "running":
            return TimedItem(replace(item, status="running"), timed.started_at_ms, None)
        if turn.interrupted_by == "server":
            return timed._replace(item=replace(item, status="cut off"))
    return timed


def _updated(lineage: Lineage, span_ref: SpanRef, timed: TimedItem) -> TimedItem:
    """An item as a later record has it. A fork sees only those from before its fork point."""
    if not (isinstance(timed.item, CommandRun) and timed.item.is_left_running):
        return timed
    rollout = span_ref.segment.rollout
    last = rollout.last_seq if rollout.id == lineage.rollout.id else span_ref.segment.last
    match rollout.command_update(timed.item.key, span_ref.span.first, last):
        case Record(body=CommandUpdated(item), at_ms=at_ms):
            return TimedItem(item, timed.started_at_ms, at_ms)
    return timed


def _is_part(lineage: Lineage, span_ref: SpanRef) -> bool:
    """Whether a turn with no end was left by a reference. If not, its server ended."""
    segment, span = span_ref
    return segment.rollout.id != lineage.rollout.id or segment.last < span.last


def cut_off_by(lineage: Lineage, span_ref: SpanRef) -> Failure | None:
    """The failure that a copy of a turn ends with, if the turn has no end of its own."""
    return None if _is_part(lineage, span_ref) else SERVER_ENDED


def _items_from_anchor(turn: Turn, query: PageQuery) -> Sequence[TimedItem]:
    items = turn.items[::-1] if query.descending else turn.items
    anchor = query.anchor
    if anchor is None or anchor.turn_id != turn.id or anchor.item_id is None:
        return items
    for position, timed in enumerate(items):
        if timed.item.id == anchor.item_id:
            return items[position if anchor.inclusive else position + 1 :]
    message = f"invalid cursor: item {anchor.item_id} is not in turn {turn.id}"
    raise Refusal("invalid-cursor", message)


PORTABLE = (
    TurnStarted,
    ItemDone,
    CommandUpdated,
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
    records: list[NewRecord]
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
        lineage, span_refs = reading(self._span_refs)
        for span_ref in span_refs:
            if (turn := reading(partial(self._turn, lineage, span_ref))).records:
                yield turn
        self.gaps = lineage.gaps

    def _span_refs(self) -> tuple[Lineage, list[SpanRef]]:
        lineage = Lineage(self._backend, self._find())
        return lineage, list(lineage.span_refs(descending=False))

    def _turn(self, lineage: Lineage, span_ref: SpanRef) -> StoredTurn:
        holder, turn_id = span_ref.segment.rollout, span_ref.span.turn_id
        seq = min(span_ref.span.last, span_ref.segment.last)
        new_records = [
            NewRecord(unchained(r.body), turn_id, r.at_ms)
            for r in with_begun(lineage.load(span_ref), "cut off")
            if isinstance(r.body, PORTABLE)
        ]
        if turn_id:
            new_records = whole_turn(new_records, cut_off_by(lineage, span_ref))
        settings = holder.settings_at(seq)
        tools = settings.get("selected_tools")
        if "selected_tools" in settings.get("blobs", ()):
            tools = self._backend.blobs.settings(holder.id, settings).selected_tools
        return StoredTurn(turn_id, new_records, holder.id, seq, tools)
