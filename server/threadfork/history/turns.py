"""What a reader sees: turns of items."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from threadfork.history.items import Item
from threadfork.history.records import (
    SERVER_ENDED,
    Compacted,
    Context,
    Failure,
    InputDelivered,
    ItemDone,
    Outcome,
    Record,
    TokensUsed,
    TurnEnded,
    Usage,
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
    usage: Usage | None = None  # its own
    is_part: bool = False  # the history leaves it before its end, as a fork's may

    @property
    def interrupted_by(self) -> Literal["client", "server", "fork"] | None:
        if self.status != "interrupted":
            return None
        return "fork" if self.is_part else "server" if self.failure == SERVER_ENDED else "client"


def turn_from(turn_id: str, records: Sequence[Record], *, running: bool = False) -> Turn:
    """The turn that these records make. Without an end, it was cut by a fork or a crash."""
    items = [
        TimedItem(body.item, body.started_at_ms, record.at_ms)
        for record in in_delivery_order(records)
        if type(body := record.body) is ItemDone
    ]
    started, last, usage = records[0].at_ms, records[-1], usage_of(records)
    if isinstance(last.body, TurnEnded):
        return Turn(
            turn_id, last.body.outcome, items, started, last.at_ms, last.body.failure, usage
        )
    if running:
        return Turn(turn_id, "running", items, started, usage=usage)
    return Turn(turn_id, "interrupted", items, started, last.at_ms, usage=usage)


def usage_of(records: Iterable[Record]) -> Usage | None:
    """Add up the tokens and the cost of the model's responses in these records, if it made any."""
    found, counted = None, None
    for record in records:
        if type(body := record.body) is Compacted:  # the count that follows it is an estimate
            spent, counted = body.spent, body.tokens.total
        elif type(body) is TokensUsed and body.total != counted:
            spent, counted = body.last, body.total
        else:
            continue
        found = found + spent if found and spent else found or spent
    return found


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
