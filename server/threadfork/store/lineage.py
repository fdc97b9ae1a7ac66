"""Follows a thread's references back through its own file and its ancestors' files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from threadfork import limits
from threadfork.history.outline import Span
from threadfork.history.records import (
    Gap,
    Point,
    Record,
    Reference,
    Repaired,
    Totals,
    TurnStarted,
    Unknown,
)
from threadfork.refusal import Refusal
from threadfork.store.backend import Backend
from threadfork.store.gil import yielding
from threadfork.store.index import StaleIndex
from threadfork.store.rollout import Rollout


@dataclass(frozen=True, slots=True)
class Segment:
    """The stretch of a history that lies in one rollout, after one reference."""

    rollout: Rollout
    first: int
    last: int
    reference: Reference | None  # the one just before `first`
    until_ms: int | None = None  # if the end is damaged: anything later is not this history

    def turn_span(self, turn_id: str) -> Span | None:
        return self.rollout.turn_span(turn_id, self.first, self.last)


class SpanRef(NamedTuple):
    """A span on the way through a history."""

    segment: Segment
    span: Span


class Lineage:
    """Reads one history lazily, through its ancestors, and collects the gaps that it meets."""

    def __init__(
        self,
        backend: Backend,
        rollout: Rollout,
        last: int | None = None,
        *,
        whole: bool = False,
    ) -> None:
        self._whole = whole  # all of it will be read, oldest first
        self.rollout = rollout
        self._backend = backend
        self._last = rollout.last_seq if last is None else last
        self._gaps: dict[Gap, None] = {}

    @property
    def gaps(self) -> list[Gap]:
        return list(self._gaps)

    def segments(self) -> Iterator[Segment | Gap]:
        """Walk the history, newest first. An ancestor is looked up only when it is reached."""
        rollout, last, until_ms = self.rollout, self._last, None
        visited: set[tuple[str, int]] = set()
        while True:
            reference_seq, reference = rollout.last_reference(last)
            if reference is None and (inherited := rollout.summary.header.inherits):
                reference = Reference("fork_reference", inherited, Totals())
            if (rollout.id, reference_seq) in visited:
                yield _damaged(rollout, "is its own ancestor, so its references form a cycle")
                return
            visited.add((rollout.id, reference_seq))
            yield Segment(rollout, reference_seq + 1, last, reference, until_ms)
            if reference is None or reference.target is None:
                return
            for point in (reference.target, *reference.fallbacks):
                found = rollout if point.thread_id == rollout.id else self._ancestor(point)
                if isinstance(found, Rollout):
                    break
                yield found
            else:
                return
            last, until_ms = point.seq, None
            if not _holds(found, point):
                until_ms = rollout.time_at(reference_seq)
                span = found.last_span_before(point.seq, until_ms)
                last = min(span.last, point.seq) if span else 0
                yield _damaged(found, f"no longer holds record {point.seq} as it was", last)
            rollout = found

    def surviving_segments(self) -> Iterator[Segment]:
        for segment in self.segments():
            if isinstance(segment, Gap):
                self._gaps[segment] = None
            else:
                yield segment

    def find_turn(self, turn_id: str) -> SpanRef | None:
        for segment in self.surviving_segments():
            if span := segment.turn_span(turn_id):
                return SpanRef(segment, span)
        return None

    def turn_refs(self, *, descending: bool, from_turn_id: str | None = None) -> Iterator[SpanRef]:
        """The turns in order, from the named one on. None of them is read here."""
        for span_ref in self.span_refs(descending=descending, from_turn_id=from_turn_id):
            if span_ref.span.turn_id is None:
                self.load(span_ref)  # only to report what is lost between turns
            else:
                yield span_ref

    def span_refs(self, *, descending: bool, from_turn_id: str | None = None) -> Iterator[SpanRef]:
        segments = self.segments() if descending else reversed(list(self.segments()))
        for segment in segments:
            if isinstance(segment, Gap):
                if from_turn_id is None:
                    self._gaps[segment] = None
                continue
            first, last = segment.first, segment.last
            if from_turn_id is not None:
                if (start := segment.turn_span(from_turn_id)) is None:
                    continue
                first, last = (first, start.first) if descending else (start.first, last)
                from_turn_id = None
            if self._whole and last - first > limits.READ_AHEAD_RECORDS:
                rollout = segment.rollout.reading_ahead(segment.rollout.span_at(last).end)
                segment = replace(segment, rollout=rollout)
            for span in segment.rollout.spans(first, last, descending=descending):
                yield SpanRef(segment, span)
        if from_turn_id is not None:
            message = f"invalid cursor: turn {from_turn_id} is not in the thread's history"
            raise Refusal("invalid-cursor", message)

    def load(self, span_ref: SpanRef) -> Sequence[Record]:
        """The records of a span that belong to this history."""
        segment, span = span_ref
        if (
            span.is_reference
        ):  # a segment holds none, so the index has lost this one's `IndexedFact`
            raise StaleIndex(segment.rollout.id)
        records = segment.rollout.records(span)
        last = min(span.last, segment.last)
        if last < span.last:
            records = [record for record in records if record.seq <= last]
        headless = span.turn_id and not (records and isinstance(records[0].body, TurnStarted))
        if len(records) <= last - span.first or headless or not span.linked:
            where = f"turn {span.turn_id}" if span.turn_id else f"records {span.first} to {last}"
            what = f"has lost or changed lines in {where}"
            self._gaps[_damaged(segment.rollout, what, len(records))] = None
        for record in records:
            if type(record.body) is Unknown:
                what = "holds records from a later release; upgrade threadfork"
                self._gaps[_damaged(segment.rollout, what)] = None
            elif record.lost_blob:
                what = f"needs blobs/{record.lost_blob}, which is lost or changed"
                self._gaps[_damaged(segment.rollout, what)] = None
        if segment.until_ms is not None:
            return [record for record in records if record.at_ms <= segment.until_ms]
        return records

    def records(self) -> list[Record]:
        """All that the model's context needs: back to the turn of the last compaction."""
        runs = []
        for segment in self.surviving_segments():
            seq = segment.rollout.last_checkpoint(segment.last) if segment.until_ms is None else 0
            if seq >= segment.first:
                runs.append(self._run(segment, segment.rollout.span_at(seq).first))
                break
            runs.append(self._run(segment, segment.first))
        return list(chain.from_iterable(reversed(runs)))

    def unrepaired(self, records: Sequence[Record]) -> list[Gap]:
        """The gaps met so far that none of these records has accepted."""
        if not self._gaps:
            return []
        accepted = {key for r in records if isinstance(r.body, Repaired) for key in r.body.gaps}
        return [gap for gap in self._gaps if gap.key not in accepted]

    def _run(self, segment: Segment, first: int) -> Sequence[Record]:
        """The records from `first` on. What an earlier turn has read is not read again."""
        rollout, wanted = segment.rollout, segment.last - first + 1
        known = rollout.cached_run(first) if segment.until_ms is None else ()
        if len(known) >= wanted:
            return known[:wanted]
        onward = rollout.span_at(first + len(known)).first  # the last known turn may have grown
        run = list(known[: onward - first])
        for span in yielding(rollout.spans(onward, segment.last, descending=False)):
            run += self.load(SpanRef(segment, span))
        if not self._gaps:
            rollout.cache_run(run)
        return run

    def _ancestor(self, point: Point) -> Rollout | Gap:
        try:
            found = self._backend.find(point.thread_id)
        except Refusal as refusal:
            return Gap(point.thread_id, "damaged", refusal.message, f"{point.thread_id} is lost")
        message = f"the rollout of thread {point.thread_id} is not in {self._backend.location}"
        return found or Gap(point.thread_id, "missing", message, f"{point.thread_id} is lost")


def _holds(rollout: Rollout, point: Point) -> bool:
    if point.seq > rollout.last_seq:
        return False
    span = rollout.span_at(point.seq)
    if span.last == point.seq:
        return span.digest == point.digest
    return rollout.state_at(point.seq)[0] == point


def _damaged(rollout: Rollout, what: str, surviving: int = 0) -> Gap:
    """Make the gap for damage. `surviving` is in its key, so that a further loss is a new gap."""
    where = rollout.indexed.stamp.path
    message = f"the rollout of thread {rollout.id} ({where}) {what}"
    return Gap(rollout.id, "damaged", message, f"{rollout.id} {what} ({surviving})")
