"""What a reader sees: turns of items."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from threadfork.history.items import Action, Item, Progress, with_status
from threadfork.history.records import (
    SERVER_ENDED,
    Body,
    Compacted,
    Context,
    Failure,
    InputDelivered,
    ItemBegun,
    ItemDone,
    NewRecord,
    Outcome,
    Record,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Usage,
)


class TimedItem(NamedTuple):
    item: Item
    started_at_ms: int
    completed_at_ms: int | None  # None while it runs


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


def turn_from(
    turn_id: str, records: Sequence[Record], *, running: bool = False, is_part: bool = False
) -> Turn:
    """The turn that these records make. Without an end it runs, is a part, or met a crash."""
    is_open = running and not isinstance(records[-1].body, TurnEnded)
    unfinished = _unfinished(records) if is_open else ()
    items = [
        TimedItem(body.item, body.started_at_ms, None if record.seq in unfinished else record.at_ms)
        for record in in_delivery_order(with_begun(records, "running" if is_open else "cut off"))
        if type(body := record.body) is ItemDone
    ]
    started, last, usage = records[0].at_ms, records[-1], usage_of(records)
    if isinstance(last.body, TurnEnded):
        return Turn(
            turn_id, last.body.outcome, items, started, last.at_ms, last.body.failure, usage
        )
    if running:
        return Turn(turn_id, "running", items, started, usage=usage)
    failure = None if is_part else SERVER_ENDED
    return Turn(turn_id, "interrupted", items, started, last.at_ms, failure, usage, is_part)


def with_begun(records: Sequence[Record], status: Progress) -> Sequence[Record]:
    """A turn's records, with an item of this status for each action that it left unfinished."""
    end = records[-1].body if records else None
    if isinstance(end, TurnEnded) and end.failure != SERVER_ENDED:
        return records
    unfinished = _unfinished(records)
    return [
        replace(record, body=ItemDone(with_status(action, status), record.at_ms))
        if (action := unfinished.get(record.seq))
        else record
        for record in records
    ]


def _unfinished(records: Sequence[Record]) -> dict[int, Action]:
    """The actions that have begun and are not done, by the number of their record."""
    done = {record.body.item.id for record in records if type(record.body) is ItemDone}
    return {
        record.seq: body.item
        for record in records
        if type(body := record.body) is ItemBegun and body.item.id not in done
    }


def whole_turn(records: list[NewRecord], cause: Failure | None = None) -> list[NewRecord]:
    """Give a turn both of its ends. A fork, a crash or damage may have cut off either."""
    if records and not isinstance(records[0].body, TurnStarted):
        records = [replace(records[0], body=TurnStarted()), *records]
    if records and not isinstance(records[-1].body, TurnEnded):
        records = [*records, replace(records[-1], body=TurnEnded("interrupted", cause))]
    return records


def unchained(body: Body) -> Body:
    """Drop a compaction's digest, which names a record only in the chain that it came from."""
    return replace(body, before=None) if isinstance(body, Compacted) else body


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
