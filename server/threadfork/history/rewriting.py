"""Works out the records of a rewritten history: what it shares, and how the rest is copied."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from threadfork import limits
from threadfork.history.context import BEFORE_CALL, CALL, RECALL, context_bytes, model_context
from threadfork.history.items import (
    CommandRun,
    Compaction,
    Entry,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
)
from threadfork.history.records import (
    Body,
    CommandUpdated,
    Compacted,
    Context,
    Failure,
    FilesSeen,
    ItemBegun,
    ItemDone,
    NewRecord,
    Record,
    Repaired,
    Retold,
    SettingsChanged,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Unknown,
)
from threadfork.history.redaction import Redaction
from threadfork.history.turns import unchained, whole_turn
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal

_NOT_RECALLED = (Text("[left out: the earlier turns have changed since]"),)


@dataclass(frozen=True, slots=True)
class Stretch:
    """The records of one turn, or those between two turns, and where they end in a rollout."""

    turn_id: str | None
    records: Sequence[Record]
    holder_id: str
    seq: int
    is_shareable: bool = True  # a reference may stand for it: it is on disk, and as it was stored
    cut_off_by: Failure | None = None  # if the turn has no end: None where a fork has left it

    @property
    def snapshots(self) -> list[FilesSeen]:
        return [record.body for record in self.records if isinstance(record.body, FilesSeen)]

    def with_bodies(self, bodies: Iterable[Body | None]) -> "Stretch":
        """Give each record another body. None takes the record out."""
        pairs = zip(self.records, bodies, strict=True)
        new = [old if body is old.body else replace(old, body=body) for old, body in pairs if body]
        return self if new == list(self.records) else replace(self, records=new, is_shareable=False)


@dataclass(frozen=True, slots=True)
class Line:
    """What a rewrite does with one stretch, like a line of git's list for a rebase."""

    verb: Literal["keep", "drop", "squash", "pick"]
    stretch: Stretch
    thread_id: str  # whose history it is from
    turn_ids: tuple[str, ...] = ()  # there, oldest first; a squash has several
    summary: str | None = None  # of a squash, if the user wrote it


@dataclass(frozen=True, slots=True)
class Squash:
    first_turn_id: str
    last_turn_id: str
    summary: str | None = None


def lines_for(
    thread_id: str, tail: Sequence[Stretch], drop: Collection[str], squashes: Sequence[Squash]
) -> list[Line]:
    """Say what becomes of each stretch. A turn that is dropped is in no summary."""
    lines = [
        Line("drop" if turn_id in drop else "keep", each, thread_id, (turn_id,) if turn_id else ())
        for each in tail
        for turn_id in [each.turn_id]
    ]
    places = {each.turn_id: at for at, each in enumerate(tail)}
    free = len(lines)
    for squash in sorted(squashes, key=lambda each: -places[each.first_turn_id]):
        first, end = places[squash.first_turn_id], places[squash.last_turn_id] + 1
        if first >= end or end > free:
            fault = "ends before it begins" if first >= end else "overlaps another"
            raise Refusal("invalid-input", f"the squash from turn {squash.first_turn_id} {fault}")
        lines[first:end], free = _squashed(lines[first:end], squash.summary), first
    return lines


def _squashed(lines: Sequence[Line], summary: str | None) -> list[Line]:
    kept = [line for line in lines if line.verb == "keep"]
    if not (turn_ids := tuple(turn_id for line in kept for turn_id in line.turn_ids)):
        return list(lines)
    records = [record for line in kept for record in line.stretch.records]
    whole = replace(kept[-1].stretch, turn_id=new_id(), records=records, is_shareable=False)
    squash = Line("squash", whole, kept[0].thread_id, turn_ids, summary)
    return [*(line for line in lines if line.verb == "drop"), squash]


def as_summary(line: Line, bodies: Sequence[Body]) -> Line:
    """Make a squash one turn that holds these bodies, between its first and last snapshots."""
    old = line.stretch.records
    seen = [(each.body.moment, each) for each in old if isinstance(each.body, FilesSeen)]
    records = [
        replace(old[0], body=TurnStarted()),
        *(each for moment, each in seen[:1] if moment == "start"),
        *(each for each in old if _outlives_its_turn(each.body)),
        *(replace(old[-1], body=body) for body in bodies),
        *(each for moment, each in seen[-1:] if moment == "end"),
        replace(old[-1], body=TurnEnded("completed")),
    ]
    return replace(line, stretch=replace(line.stretch, records=records))


def as_picked(stretch: Stretch, *, is_repeat: bool) -> Stretch:
    """Take a turn out of its own thread, whose settings and standing instructions stay behind.

    A turn that the history has already gets new ids.
    """
    bodies: list[Body | None] = []
    renamed: dict[str, str] = {}
    for record in stretch.records:
        body = record.body
        if is_repeat and isinstance(body, ItemDone):
            item = replace(body.item, id=new_id())
            renamed |= {body.item.id: item.id} if isinstance(item, UserMessage) else {}
            body = replace(body, item=item)
        elif isinstance(body, Retold):
            body = replace(body, target=renamed.get(body.target, body.target))
        bodies.append(None if _outlives_its_turn(body) or _is_standing(body) else body)
    turn_id = new_id() if is_repeat else stretch.turn_id
    return replace(stretch.with_bodies(bodies), turn_id=turn_id, is_shareable=False)


def own_entries(records: Sequence[Record]) -> list[Entry]:
    """What the model was told in some turns, less compactions, recalls and instructions.

    Those tell of other turns or of none, so no summary of these turns is written from them.
    """
    own = _without_recalls(_without_compactions(Stretch(None, records, "", 0)))
    return model_context([record for record in own.records if not _is_standing(record.body)], "")


@dataclass(frozen=True, slots=True)
class Rewritten:
    """A new history: the first `shared` stretches of the old one, and then these records."""

    shared: int
    records: list[NewRecord]
    lost_checkpoints: int


def rewritten(lines: Sequence[Line], redaction: Redaction) -> Rewritten:
    """Copy all from the first stretch that differs, without what no longer holds after it.

    A summary may tell of any earlier turn, so compactions go once the turns before them are others.
    Sealed reasoning cannot be read, and a recall may end inside a secret, so they go once any word
    is another.
    """
    shared, lost, records = 0, 0, list[NewRecord]()
    has_other_turns = has_other_words = False
    dropped, copied = set[str](), set[str]()  # the names of their items and calls
    for at, line in enumerate(lines):
        old = line.stretch
        stretch = old.with_bodies(redaction.value(record.body) for record in old.records)
        has_other_turns |= line.verb != "keep"
        has_other_words |= has_other_turns or stretch is not old
        if shared == at and stretch.is_shareable and not has_other_words:
            shared += 1
        elif line.verb == "drop":
            dropped.update(_names_in(stretch))
            lasting = (record.body for record in stretch.records)
            records += map(NewRecord, filter(_outlives_its_turn, lasting))
        else:
            lost += has_other_turns and line.verb == "keep" and _has_compaction(old)
            dropped.difference_update(names := set(_names_in(stretch)))
            copied |= names
            if has_other_turns:
                stretch = _without_compactions(stretch)
            if has_other_words:
                stretch = _without_recalls(stretch)
                stretch = stretch.with_bodies(_unsealed(each.body) for each in stretch.records)
            kept = [each for each in stretch.records if _still_applies(each.body, dropped, copied)]
            records += _copied(replace(stretch, records=kept), was_compaction=_has_compaction(old))
    return Rewritten(shared, records, lost)


def _without_compactions(stretch: Stretch) -> Stretch:
    """Leave out each summary, with the instructions that it repeats, its count and its item."""
    bodies, is_repeating = list[Body | None](), False
    for body in (record.body for record in stretch.records):
        is_count = is_repeating and isinstance(body, TokensUsed)
        is_item = isinstance(body, ItemDone) and isinstance(body.item, Compaction)
        is_repeating = isinstance(body, Compacted) or (is_repeating and _is_standing(body))
        bodies.append(None if is_repeating or is_count or is_item else body)
    return stretch.with_bodies(bodies)


def _without_recalls(stretch: Stretch) -> Stretch:
    """Put a note in place of what the `recall` tool has quoted."""
    bodies, tools = list[Body](), dict[str, str]()  # by the id of the call
    for record in stretch.records:
        match body := record.body:
            case Context(entry=ToolCall(call_id, name)):
                tools[call_id] = name
            case Context(entry=ToolResult(call_id)) if tools.get(call_id) == RECALL:
                body = replace(body, entry=ToolResult(call_id, _NOT_RECALLED))
        bodies.append(body)
    return stretch.with_bodies(bodies)


def _still_applies(body: Body, dropped: Collection[str], copied: Collection[str]) -> bool:
    """Whether a record is worth a copy. Some are about an item or a call of an earlier turn."""
    match body:
        case Retold(target):
            return target not in dropped
        case CommandUpdated(item):
            return item.key in copied
    return not isinstance(body, Unknown | ItemBegun)


def _unsealed(body: Body) -> Body | None:
    """Leave of a thought only what a reader is shown, which goes back to no model."""
    match body:
        case ItemDone(item=Reasoning() as thought) if thought.summary or thought.content:
            return replace(body, item=replace(thought, opaque=None, origin=None))
        case ItemDone(item=Reasoning()) | Context(entry=Reasoning()):
            return None
    return body


def _copied(stretch: Stretch, *, was_compaction: bool) -> list[NewRecord]:
    """A stretch as new records: a whole turn, unless all that it did was to compact."""
    turn_id, old = stretch.turn_id, stretch.records
    if was_compaction and not any(type(r.body) is ItemDone or _is_said(r.body) for r in old):
        turn_id, old = None, [r for r in old if _outlives_its_turn(r.body) or _is_standing(r.body)]
    new = [NewRecord(unchained(record.body), turn_id, record.at_ms) for record in old]
    return whole_turn(new, stretch.cut_off_by) if turn_id else new


def with_settings(
    records: Iterable[NewRecord], first: JsonObject, final: JsonObject
) -> Iterator[NewRecord]:
    """Put copies under the settings that they ran under, for forks that cut there.

    `first` holds before them. `final` is in the header, and holds after them.
    """
    stored, wanted = final, first
    for record in records:
        if isinstance(record.body, SettingsChanged):
            wanted = record.body.settings
            continue
        if wanted != stored:
            turn_id = None if isinstance(record.body, TurnStarted) else record.turn_id
            yield NewRecord(SettingsChanged(stored := wanted), turn_id, record.at_ms)
        yield record
    if stored != final:
        yield NewRecord(SettingsChanged(final))


def tokens_after(before: int, shared: int, old: Iterable[Body], new: Iterable[Body]) -> int:
    """Estimate a context's size when, after `shared` tokens, `new` takes the place of `old`.

    Only the difference is estimated, because `before` is a provider's own count.
    """
    was, now = _estimate(shared, old), _estimate(shared, new)
    return before + now - was if now >= was else max(before + now - was, before * now // was)


def _estimate(tokens: int, bodies: Iterable[Body]) -> int:
    size = tokens * limits.BYTES_PER_TOKEN
    for body in bodies:
        if isinstance(body, Compacted):
            size = body.tokens.last.total * limits.BYTES_PER_TOKEN
        size += context_bytes(Record(0, "", "", 0, None, body, 0))
    return size // limits.BYTES_PER_TOKEN


def _names_in(stretch: Stretch) -> Iterator[str]:
    """Yield each name by which a later record may mean one of these items or calls."""
    for record in stretch.records:
        match record.body:
            case ItemDone(item=CommandRun() as command):
                yield command.key
            case ItemDone(item):
                yield item.id
            case Context(entry=ToolCall(call_id)):
                yield from (call_id, CALL + call_id, BEFORE_CALL + call_id)


def _has_compaction(stretch: Stretch) -> bool:
    return any(type(record.body) is Compacted for record in stretch.records)


def _outlives_its_turn(body: Body) -> bool:
    return isinstance(body, SettingsChanged | Repaired)


def _is_standing(body: Body) -> bool:
    return isinstance(body, Context) and bool(body.topic)


def _is_said(body: Body) -> bool:
    return isinstance(body, Context) and not body.topic
