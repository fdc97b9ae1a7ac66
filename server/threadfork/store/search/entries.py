"""What search keeps of one rollout, and how that is continued when the file grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from threadfork import limits
from threadfork.history.commands import as_typed
from threadfork.history.items import (
    AgentMessage,
    CommandRun,
    FileChange,
    Plan,
    UserMessage,
    text_of,
)
from threadfork.history.records import ItemDone, Point, Record
from threadfork.store import layout
from threadfork.store.rollout import Rollout

FileStamp = str  # a file's path, size and time; it is only compared
NAME_SEQ = 0  # a name is kept as a turn before the first record, where no fork looks


@dataclass(frozen=True, slots=True)
class ReferenceEntry:
    """A reference. The history goes on from the first of `points` whose rollout is there."""

    seq: int
    at_ms: int
    points: tuple[Point, ...]


@dataclass(frozen=True, slots=True)
class SearchEntry:
    """One rollout, as far as it has been indexed."""

    thread_id: str
    links: tuple[ReferenceEntry, ...]
    stamp: FileStamp | None  # None until the file is read to its end
    scan: int
    last_seq: int
    digest: str  # of the record at `last_seq`
    name: str | None
    parent_id: str | None
    cwd: str
    archived: bool
    deleted: bool
    created_at: int
    updated_at: int
    recency_at: int
    is_sub_agent: bool = False
    firsts: Sequence[int] = ()  # the first record of each turn that has text, in order
    rows: Sequence[int] = ()  # where the index keeps each of those turns


@dataclass(frozen=True, slots=True)
class Message:
    seq: int
    at_ms: int
    text: str


@dataclass(frozen=True, slots=True)
class TurnText:
    first: int
    turn_id: str | None
    messages: tuple[Message, ...]


class IndexBatch(NamedTuple):
    """The next part of a rollout to index. Its `turns` replace all from `first` on."""

    entry: SearchEntry
    first: int
    turns: list[TurnText]


def read_next_batch(
    rollout: Rollout, stamp: FileStamp, cwd: str, known: SearchEntry | None
) -> IndexBatch:
    """The next batch of the rollout. `stamp` was taken before the rollout was looked up."""
    summary, indexed = rollout.summary, rollout.indexed
    first, last_seq, digest, links = 1, 0, "", list[ReferenceEntry]()
    if known and _goes_on_from(rollout, known):
        span = rollout.span_at(known.last_seq)
        first = span.first if span.last > known.last_seq else span.last + 1
        last_seq, digest, links = known.last_seq, known.digest, list(known.links)
    elif inherits := summary.header.inherits:
        links.append(ReferenceEntry(0, summary.header.created_at_ms, (inherits,)))
    turns, size = [], 0
    for span in rollout.spans(first, rollout.last_seq, descending=False):
        if span.is_reference:
            seq, reference = rollout.last_reference(span.last)
            points = (
                (reference.target, *reference.fallbacks) if reference and reference.target else ()
            )
            links.append(ReferenceEntry(seq, span.started_at_ms, points))
        elif messages := tuple(filter(None, (_message(r, cwd) for r in rollout.records(span)))):
            turns.append(TurnText(span.first, span.turn_id, messages))
        last_seq, digest, size = span.last, span.digest, size + span.end - span.start
        if size > limits.FIND_BATCH_BYTES:
            break
    entry = SearchEntry(
        rollout.id,
        tuple(links),
        stamp if last_seq == rollout.last_seq else None,
        indexed.scan,
        last_seq,
        digest,
        summary.name,
        summary.header.forked_from_id,
        cwd,
        layout.is_archived(indexed.stamp.path),
        summary.header.deleted,
        indexed.sort_value("created_at"),
        indexed.sort_value("updated_at"),
        indexed.sort_value("recency_at"),
        bool(summary.header.parent_thread_id),
    )
    return IndexBatch(entry, first, turns)


def holds(rollout: Rollout, point: Point) -> bool:
    return point.seq <= rollout.last_seq and rollout.state_at(point.seq)[0] == point


def _goes_on_from(rollout: Rollout, known: SearchEntry) -> bool:
    end = Point(rollout.id, known.last_seq, known.digest)
    return known.scan == rollout.indexed.scan and holds(rollout, end)


def _message(record: Record, cwd: str) -> Message | None:
    """What is searched of a record. Paths start at `cwd`, or its name would match every edit."""
    match record.body:
        case ItemDone(item=UserMessage(parts=parts)):
            return Message(record.seq, record.at_ms, text_of(parts))
        case ItemDone(item=AgentMessage(text=text) | Plan(text=text)):
            return Message(record.seq, record.at_ms, text)
        case ItemDone(item=CommandRun(command=command, is_follow_up=False)):
            return Message(record.seq, record.at_ms, as_typed(command))
        case ItemDone(item=FileChange(edits=edits, status="completed")):
            paths = (path for edit in edits for path in (edit.path, edit.moved_to) if path)
            names = " ".join(path.removeprefix(f"{cwd}/") for path in paths)
            return Message(record.seq, record.at_ms, names)
    return None
