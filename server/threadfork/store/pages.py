"""Pages of turns, items and checkpoints. A page reads its own turns and no others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from threadfork.history.records import Gap
from threadfork.history.turns import TimedItem, Turn, turn_from
from threadfork.refusal import Refusal
from threadfork.store.checkpoints import Checkpoint, newest_first
from threadfork.store.gil import yielding
from threadfork.store.lineage import Lineage, SpanRef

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
    for stop in yielding(_stops(lineage, query)):
        if len(turns) == query.limit:
            return Page(turns, True, lineage.gaps)
        if turn := _turn(lineage, stop, running_turn_id):
            turns.append(turn)
    return Page(turns, False, lineage.gaps)


def items_page(lineage: Lineage, query: PageQuery, only_turn_id: str | None) -> Page[TurnItem]:
    items: list[TurnItem] = []
    for stop in yielding(_stops_of_turn(lineage, query, only_turn_id)):
        if turn := _turn(lineage, stop, None):
            for timed in _items_from_anchor(turn, query):
                if len(items) == query.limit:
                    return Page(items, True, lineage.gaps)
                items.append(TurnItem(turn.id, timed))
    return Page(items, False, lineage.gaps)


def checkpoints_page(lineage: Lineage, after_id: str | None, limit: int) -> Page[Checkpoint]:
    checkpoints = newest_first(lineage, after_id)
    if after_id is not None and next(checkpoints, None) is None:
        raise Refusal("invalid-cursor", f"invalid cursor: {after_id}")
    found = list(islice(checkpoints, limit + 1))
    return Page(found[:limit], len(found) > limit, lineage.gaps)


def _stops(lineage: Lineage, query: PageQuery) -> Iterator[SpanRef]:
    anchor = query.anchor
    from_turn_id = anchor.turn_id if anchor else None
    stops = lineage.turn_stops(descending=query.descending, from_turn_id=from_turn_id)
    if anchor and anchor.item_id is None and not anchor.inclusive:
        next(stops)
    return stops


def _stops_of_turn(lineage: Lineage, query: PageQuery, turn_id: str | None) -> Iterator[SpanRef]:
    if turn_id is None:
        yield from _stops(lineage, query)
        return
    if query.anchor is None:
        stop = lineage.find_turn(turn_id)
    else:
        stop = next((s for s in _stops(lineage, query) if s.span.turn_id == turn_id), None)
    if stop:
        yield stop


def _turn(lineage: Lineage, stop: SpanRef, running_turn_id: str | None) -> Turn | None:
    turn_id, records = stop.span.turn_id, lineage.load(stop)
    if turn_id is None or not records:
        return None
    return turn_from(turn_id, records, running=turn_id == running_turn_id)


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
