"""Fork points: where a fork or a revert goes on from."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from threadfork import limits
from threadfork.history.records import Draft, FilesSeen, Gap, ItemDone, Jump, Point
from threadfork.refusal import Refusal
from threadfork.store.catalog import Catalog
from threadfork.store.checkpoints import Checkpoint, find_checkpoint
from threadfork.store.lineage import Lineage, Stop
from threadfork.store.rollout import Rollout


class AtTurn(NamedTuple):
    side: Literal["before", "after"]
    turn_id: str


class AtCheckpoint(NamedTuple):
    """Just before that compaction."""

    checkpoint_id: str


At = AtTurn | AtCheckpoint | None  # None: at the end


@dataclass(frozen=True, slots=True)
class Cut:
    """A point, in the rollout that holds it: maybe an ancestor of the thread that was asked."""

    rollout: Rollout
    seq: int
    turn: Stop | None = None  # the one that was named, which lies around or beside the cut

    def jump(self, kind: Literal["fork_reference", "revert"]) -> Jump:
        point, tally = self.rollout.state_at(self.seq)
        if point is None or not (tally.turns or tally.entries):
            return Jump(kind, None, tally)
        return Jump(kind, point, tally, self._fallbacks())

    def _fallbacks(self) -> tuple[Point, ...]:
        _, jump = self.rollout.last_jump(self.seq)
        if jump is None or jump.target is None:
            return ()
        points = (p for p in (jump.target, *jump.fallbacks) if p.thread_id != self.rollout.id)
        return tuple(points)[: limits.REFERENCE_FALLBACKS]


def find_cut(catalog: Catalog, rollout: Rollout, at: At) -> Cut:
    if at is None:
        return Cut(rollout, rollout.last_seq)
    lineage = Lineage(catalog, rollout)
    if isinstance(at, AtCheckpoint):
        return _before_compaction(lineage, find_checkpoint(lineage, at.checkpoint_id))
    stop = lineage.find_turn(at.turn_id)
    if stop is None:
        deque(lineage.stops(descending=True), 0)  # this walk notices a row that the index has lost
        causes = "".join(f"; {gap.message}" for gap in lineage.gaps)
        raise Refusal("turn-not-found", f"turn not found: {at.turn_id}{causes}")
    segment, span = stop
    if at.side == "before":
        return Cut(segment.rollout, span.first - 1, stop)
    if segment.until_ms is not None and (records := lineage.load(stop)):
        return Cut(segment.rollout, records[-1].seq, stop)
    return Cut(segment.rollout, min(span.last, segment.last), stop)


def files_at(catalog: Catalog, cut: Cut) -> tuple[FilesSeen | None, bool]:
    """The snapshot for a cut, and whether it is of that moment rather than of its turn's start."""
    lineage = Lineage(catalog, cut.rollout, cut.seq)
    stop = cut.turn or next(lineage.turn_stops(descending=True), None)
    if stop is None:
        return None, False
    last = cut.seq if cut.turn else stop.segment.last
    # The whole turn: its first snapshot is written when it is ready, which may be after the cut.
    records = stop.segment.rollout.records(stop.span)
    seen = {r.body.moment: (r.seq, r.body) for r in records if isinstance(r.body, FilesSeen)}
    if "end" in seen and seen["end"][0] <= last:
        return seen["end"][1], True
    return seen["start"][1] if "start" in seen else None, last < stop.span.first


def _before_compaction(lineage: Lineage, checkpoint: Checkpoint) -> Cut:
    stop = checkpoint.stop
    earlier = [record for record in lineage.load(stop) if record.seq < checkpoint.record.seq]
    covered = (r.seq for r in earlier if r.digest == checkpoint.compacted.before)
    seq = next(covered, checkpoint.record.seq - 1)
    if not any(isinstance(record.body, ItemDone) for record in earlier if record.seq <= seq):
        seq = stop.span.first - 1  # a turn that began with the compaction leaves no empty one
    return Cut(stop.segment.rollout, seq, stop)


def inheritance(catalog: Catalog, cut: Cut) -> list[Draft]:
    """A fork's first records: one reference, and a copy of whatever exists only in memory."""
    if cut.rollout.on_disk:
        jump = cut.jump("fork_reference")
        return [Draft(jump)] if jump.target else []
    lineage = Lineage(catalog, cut.rollout, cut.seq)
    drafts: list[Draft] = []
    for segment in lineage.segments():
        assert not isinstance(segment, Gap)  # memory is never damaged
        spans = segment.rollout.spans(segment.first, segment.last, descending=False)
        records = (record for span in spans for record in lineage.load(Stop(segment, span)))
        drafts[:0] = (Draft(record.body, record.turn_id, record.at_ms) for record in records)
        jump_in = segment.jump
        if jump_in and jump_in.target and jump_in.target.thread_id != cut.rollout.id:
            return [Draft(replace(jump_in, kind="fork_reference")), *drafts]
    return drafts
