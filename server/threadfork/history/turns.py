"""What a reader sees: turns of items."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from threadfork.history.items import Item
from threadfork.history.records import (
    Context,
    Failure,
    InputDelivered,
    ItemDone,
    Outcome,
    Record,
    TurnEnded,
)


class TimedItem(NamedTuple):
    item: Item
    started_at_ms: int
    completed_at_ms: int


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    status: Outcome | Literal["running"]
    items: Sequence[TimedItem]
    started_at_ms: int
    ended_at_ms: int | None = None
    failure: Failure | None = None


def turn_from(turn_id: str, records: Sequence[Record], *, running: bool = False) -> Turn:
    """The turn that these records make. Without an end, it was cut by a fork or a crash."""
    items = [
        TimedItem(body.item, body.started_at_ms, record.at_ms)
        for record in in_delivery_order(records)
        if type(body := record.body) is ItemDone
    ]
    started, last = records[0].at_ms, records[-1]
    if isinstance(last.body, TurnEnded):
        return Turn(turn_id, last.body.outcome, items, started, last.at_ms, last.body.failure)
    if running:
        return Turn(turn_id, "running", items, started)
    return Turn(turn_id, "interrupted", items, started, last.at_ms)


def in_delivery_order(records: Iterable[Record]) -> Iterator[Record]:
    """Queued input stands where it was delivered, or else at the end of its turn."""
    waiting: list[Record] = []
    for record in records:
        body = record.body
        if waiting and (isinstance(body, InputDelivered) or record.turn_id != waiting[0].turn_id):
            yield from waiting
            waiting = []
        if (type(body) is ItemDone or type(body) is Context) and body.queued:
            waiting.append(record)
        else:
            yield record
    yield from waiting
