"""The places that a fork or a revert can continue from: turns and checkpoints.

A checkpoint is a compaction. The outline finds those, so only their own turns are read.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, NamedTuple

from threadfork import limits
from threadfork.history.records import (
    Compacted,
    FilesSeen,
    Gap,
    ItemDone,
    NewRecord,
    Point,
    Record,
    Reference,
)
from threadfork.refusal import Refusal
from threadfork.store.backend import Backend
from threadfork.store.lineage import Lineage, SpanRef
from threadfork.store.rollout import Rollout


class Checkpoint(NamedTuple):
    span_ref: SpanRef
    record: Record
    compacted: Compacted

    @property
    def thread_id(self) -> str:
        return self.span_ref.segment.rollout.id


def checkpoints_newest_first(lineage: Lineage, from_id: str | None = None) -> Iterator[Checkpoint]:
    for segment in lineage.surviving_segments():
        for seq, checkpoint_id in segment.rollout.checkpoints(segment.first, segment.last):
            if from_id in (None, checkpoint_id):
                from_id = None
                span_ref = SpanRef(segment, segment.rollout.span_at(seq))
                for record in lineage.load(span_ref):
                    if record.seq == seq and isinstance(record.body, Compacted):
                        yield Checkpoint(span_ref, record, record.body)


def find_checkpoint(lineage: Lineage, checkpoint_id: str) -> Checkpoint:
    for checkpoint in islice(checkpoints_newest_first(lineage, checkpoint_id), 1):
        if checkpoint.compacted.id == checkpoint_id:
            return checkpoint
    causes = "".join(f"; {gap.message}" for gap in lineage.gaps)
    raise Refusal("checkpoint-not-found", f"checkpoint not found: {checkpoint_id}{causes}")


class AtTurn(NamedTuple):
    side: Literal["before", "after"]
    turn_id: str


class AtCheckpoint(NamedTuple):
    """Just before that compaction."""

    checkpoint_id: str


class AtRecord(NamedTuple):
    """Just after one of the thread's own records, which its history may have left since."""

    seq: int


class AtInherited(NamedTuple):
    """Just after a record of the history, in the stored thread that holds it."""

    holder_id: str
    seq: int


ForkTarget = AtTurn | AtCheckpoint | AtRecord | AtInherited | None  # None: at the end


@dataclass(frozen=True, slots=True)
class ForkPoint:
    """A point, in the rollout that holds it: maybe an ancestor of the thread that was asked."""

    rollout: Rollout
    seq: int
    turn: SpanRef | None = None  # the one that was named, which lies around or beside the point

    def reference(self, kind: Literal["fork_reference", "revert"]) -> Reference:
        point, totals = self.rollout.state_at(self.seq)
        if point is None or not (totals.turns or totals.entries):
            return Reference(kind, None, totals)
        return Reference(kind, point, totals, self._fallbacks())

    def _fallbacks(self) -> tuple[Point, ...]:
        _, reference = self.rollout.last_reference(self.seq)
        if reference is None or reference.target is None:
            return ()
        points = (
            p for p in (reference.target, *reference.fallbacks) if p.thread_id != self.rollout.id
        )
        return tuple(points)[: limits.REFERENCE_FALLBACKS]


def find_fork_point(backend: Backend, rollout: Rollout, at: ForkTarget) -> ForkPoint:
    if at is None:
        return ForkPoint(rollout, rollout.last_seq)
    if isinstance(at, AtInherited):
        if (holder := backend.find(at.holder_id)) is None:
            raise Refusal("history-damaged", f"the rollout of thread {at.holder_id} is gone")
        rollout, at = holder, AtRecord(at.seq)
    if isinstance(at, AtRecord):
        if at.seq > rollout.last_seq:
            raise Refusal("history-damaged", f"thread {rollout.id} has lost record {at.seq}")
        return ForkPoint(rollout, at.seq)
    lineage = Lineage(backend, rollout)
    if isinstance(at, AtCheckpoint):
        return _before_compaction(lineage, find_checkpoint(lineage, at.checkpoint_id))
    span_ref = lineage.find_turn(at.turn_id)
    if span_ref is None:
        deque(
            lineage.span_refs(descending=True), 0
        )  # this walk notices a row that the index has lost
        causes = "".join(f"; {gap.message}" for gap in lineage.gaps)
        raise Refusal("turn-not-found", f"turn not found: {at.turn_id}{causes}")
    segment, span = span_ref
    if at.side == "before":
        return ForkPoint(segment.rollout, span.first - 1, span_ref)
    if segment.until_ms is not None and (records := lineage.load(span_ref)):
        return ForkPoint(segment.rollout, records[-1].seq, span_ref)
    return ForkPoint(segment.rollout, min(span.last, segment.last), span_ref)


def files_at(backend: Backend, point: ForkPoint) -> tuple[FilesSeen | None, bool]:
    """The snapshot for a fork point, and whether it is of that moment, not its turn's start."""
    lineage = Lineage(backend, point.rollout, point.seq)
    span_ref = point.turn or next(lineage.turn_refs(descending=True), None)
    if span_ref is None:
        return None, False
    last = point.seq if point.turn else span_ref.segment.last
    # The whole turn: its first snapshot is written when it is ready, which may be after the point.
    records = span_ref.segment.rollout.records(span_ref.span)
    seen = {r.body.moment: (r.seq, r.body) for r in records if isinstance(r.body, FilesSeen)}
    if "end" in seen and seen["end"][0] <= last:
        return seen["end"][1], True
    return seen["start"][1] if "start" in seen else None, last < span_ref.span.first


def _before_compaction(lineage: Lineage, checkpoint: Checkpoint) -> ForkPoint:
    span_ref = checkpoint.span_ref
    earlier = [record for record in lineage.load(span_ref) if record.seq < checkpoint.record.seq]
    covered = (r.seq for r in earlier if r.digest == checkpoint.compacted.before)
    seq = next(covered, checkpoint.record.seq - 1)
    if not any(isinstance(record.body, ItemDone) for record in earlier if record.seq <= seq):
        seq = span_ref.span.first - 1  # a turn that began with the compaction leaves no empty one
    return ForkPoint(span_ref.segment.rollout, seq, span_ref)


def first_records_of_fork(backend: Backend, point: ForkPoint) -> list[NewRecord]:
    """A fork's first records: one reference, and a copy of whatever exists only in memory."""
    if point.rollout.on_disk:
        reference = point.reference("fork_reference")
        return [NewRecord(reference)] if reference.target else []
    lineage = Lineage(backend, point.rollout, point.seq)
    new_records: list[NewRecord] = []
    for segment in lineage.segments():
        assert not isinstance(segment, Gap)  # memory is never damaged
        spans = segment.rollout.spans(segment.first, segment.last, descending=False)
        records = (record for span in spans for record in lineage.load(SpanRef(segment, span)))
        new_records[:0] = (
            NewRecord(record.body, record.turn_id, record.at_ms) for record in records
        )
        entered_by = segment.reference
        if entered_by and entered_by.target and entered_by.target.thread_id != point.rollout.id:
            return [NewRecord(replace(entered_by, kind="fork_reference")), *new_records]
    return new_records
