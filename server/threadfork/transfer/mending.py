"""Compares a thread that an older release imported with what its source reads as today.

The keys of the two readings differ, so their turns are compared by what they hold.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from threadfork.history.items import AgentMessage
from threadfork.history.records import (
    Compacted,
    Context,
    ItemDone,
    NewRecord,
    Retold,
    SettingsChanged,
    TurnEnded,
)
from threadfork.history.turns import unchained
from threadfork.store.pages import StoredTurn
from threadfork.store.rollout import Rollout
from threadfork.store.store import Store
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.recording import records_of
from threadfork.transfer.scratch import ScratchList
from threadfork.transfer.turns import Branch, Conversation, Stretch, Turn, Turns
from threadfork.transfer.writer import KnownTurns


@dataclass(frozen=True, slots=True)
class Rereading:
    """How today's reading of a source differs from the turns that were imported from it."""

    last: Turn | None  # today's reading of the last imported turn that the thread still has
    is_same: bool  # all of those turns read as they did
    is_covered: bool  # the source still has them
    was_reverted: bool  # the user has dropped some of the imported turns


def compare(
    store: Store, rollout: Rollout, seq: int, conversation: Conversation, places: KnownTurns
) -> Rereading:
    """`seq` is where the import ended. The first turns that read as before become known turns."""
    turns, sources = conversation.turns, iter(Stretch(conversation, lambda _: False))
    same = ScratchList[tuple[str, tuple[str, int]]](turns.scratch)
    last, is_same, count, began_ms, ended_ms = None, True, 0, 0, 0
    with closing(Reader(lambda _: None)) as reader:
        for stored in store.stored_history(rollout.id):
            if _is_own(stored, rollout, seq):
                break
            count += stored.id is not None
            began_ms, ended_ms = stored.records[0].at_ms or 0, stored.records[-1].at_ms or 0
            turn = next(sources, None) if is_same else None
            if turn and _gist(records_of(turn, turns.events(turn), reader)) == _gist(
                stored.records
            ):
                same.append((turn.key, (stored.holder_id, stored.seq)))
                last = turn
            else:
                is_same = False
    if not is_same:
        last = _last_until(conversation, ended_ms, count)
    # An edit names an earlier item by the id that today's reading gives it.
    if not conversation.has_edits or (is_same and last == conversation.tip):
        places.adopt(same)
    imported = store.backend.reading(lambda: rollout.state_at(min(seq, rollout.last_seq)))[1].turns
    return Rereading(last, is_same, bool(last and last.ended_at_ms >= began_ms), count < imported)


def own_turns(store: Store, rollout: Rollout, seq: int) -> Iterator[list[NewRecord]]:
    """The records of what the user has added since `seq`, with their snapshots of files."""
    for stored in store.stored_history(rollout.id):
        if _is_own(stored, rollout, seq):
            yield [
                NewRecord(unchained(record.body), record.turn_id, record.at_ms)
                for record in store.span_records(rollout, stored.seq)
                if record.seq > seq and not isinstance(record.body, SettingsChanged)
            ]


def branch_for(
    store: Store, thread_id: str, branches: Sequence[Branch], turns: Turns
) -> Branch | None:
    """The branch that a thread was made of: one that ends with the same turn, or at its time."""
    last = None
    for stored in store.stored_history(thread_id):
        if any(stored.records[-1].at_ms == branch.tip.ended_at_ms for branch in branches):
            last = stored
    if last is None:
        return None
    timely = [each for each in branches if each.tip.ended_at_ms == last.records[-1].at_ms]
    with closing(Reader(lambda _: None)) as reader:
        gists = [_gist(records_of(b.tip, turns.events(b.tip), reader)) for b in timely]
    return timely[gists.index(gist) if (gist := _gist(last.records)) in gists else 0]


def _is_own(stored: StoredTurn, rollout: Rollout, seq: int) -> bool:
    return stored.holder_id == rollout.id and stored.seq > seq


def _last_until(conversation: Conversation, at_ms: int, count: int) -> Turn | None:
    """The last turn that began before a time. Of those that began at it, no more than `count`."""
    last = None
    for turn in Stretch(conversation, lambda _: False):
        count -= turn.id is not None
        if turn.started_at_ms > at_ms or (turn.started_at_ms == at_ms and count < 0):
            break
        last = turn
    return last


def _gist(records: Sequence[NewRecord]) -> list[object]:
    """What a reader sees and a model is told, without ids, times and counts."""
    gist: list[object] = []
    for record in records:
        match record.body:
            case ItemDone(item=AgentMessage(text=words)):
                gist.append(words)
            case ItemDone(item=item):
                gist.append(replace(item, id=""))
            case Compacted(summary=summary):
                gist.append((summary,))
            case Retold(parts=parts):
                gist.append(parts)
            case Context() | TurnEnded():
                gist.append(record.body)
    return gist
