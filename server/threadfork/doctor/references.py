"""Follows every thread's history to its start. What forks share is gone through once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from threadfork.doctor.findings import Finding, Track, Verdict, counted, some
from threadfork.doctor.rollouts import Survey
from threadfork.history.records import Gap, NewRecord, Repaired
from threadfork.refusal import Refusal
from threadfork.store.disk.backend import FileBackend
from threadfork.store.lineage import Lineage, Segment, SpanRef
from threadfork.store.rollout import Rollout
from threadfork.store.store import Store
from threadfork.threads.editing import acceptance

_ADVICE = (
    "Put the file back as it was. If it is gone for good, `--fix` accepts the loss, as "
    "`thread/repair` does."
)
_OUT_OF_REACH = "No loss is accepted while a file or folder under `rollouts` is out of reach."
_REPAIRED = (
    "Accepted the loss by appending a record, as `thread/repair` does. Nothing was recovered; "
    "putting the file back still brings the turns back."
)


@dataclass(frozen=True, slots=True)
class _Wear:
    """The gaps in a stretch of history, and the keys of those that it accepts."""

    gaps: frozenset[Gap] = frozenset()
    accepted: frozenset[str] = frozenset()

    def __or__(self, other: "_Wear") -> "_Wear":
        return _Wear(self.gaps | other.gaps, self.accepted | other.accepted)

    def unaccepted(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.key not in self.accepted]


class _Histories:
    def __init__(self, backend: FileBackend) -> None:
        self._backend = backend
        self._worn: dict[str, list[int]] = {}  # by rollout, where the spans with any wear begin
        self._before: dict[tuple[str, int], _Wear] = {}  # all that lies before a segment

    def wear(self, thread_id: str) -> _Wear:
        if (rollout := self._backend.find(thread_id)) is None:
            return _Wear()
        walked: list[Segment | Gap] = []
        wear = _Wear()
        for step in Lineage(self._backend, rollout).segments():
            walked.append(step)
            if isinstance(step, Segment) and (step.rollout.id, step.first) in self._before:
                wear = self._before[step.rollout.id, step.first]
                break
        for step in reversed(walked):
            if isinstance(step, Gap):
                wear |= _Wear(frozenset([step]))
                continue
            self._before[step.rollout.id, step.first] = wear
            for first in self._worn_spans(step.rollout):
                if step.first <= first <= step.last:
                    wear |= self._load(SpanRef(step, step.rollout.span_at(first)))
        return wear

    def _worn_spans(self, rollout: Rollout) -> list[int]:
        if rollout.id not in self._worn:
            whole = Segment(rollout, 1, rollout.last_seq, None)
            spans = rollout.spans(1, rollout.last_seq, descending=False)
            stops = (SpanRef(whole, span) for span in spans if not span.is_reference)
            self._worn[rollout.id] = [s.span.first for s in stops if self._load(s) != _Wear()]
        return self._worn[rollout.id]

    def _load(self, stop: SpanRef) -> _Wear:
        lineage = Lineage(self._backend, stop.segment.rollout)
        repairs = [r.body for r in lineage.load(stop) if isinstance(r.body, Repaired)]
        return _Wear(frozenset(lineage.gaps), frozenset(k for r in repairs for k in r.gaps))


def find_gaps(store: Store, survey: Survey, track: Track) -> tuple[Verdict, dict[str, list[Gap]]]:
    """Return the verdict so far, and for each thread the gaps that it has not accepted."""
    histories, findings = _Histories(store.backend), []
    unaccepted: dict[str, list[Gap]] = {}
    accepted: defaultdict[Gap, list[str]] = defaultdict(list)
    missing: set[str] = set()
    for thread_id in track(survey.living(), "Following references"):
        try:
            wear = store.backend.reading(partial(histories.wear, thread_id))
        except (Refusal, OSError) as error:
            survey.doubts.append(message := f"the history of thread {thread_id} cannot be read")
            findings.append(Finding("problem", f"{message}: {error}", thread_ids=[thread_id]))
            continue
        missing.update(gap.thread_id for gap in wear.gaps if gap.reason == "missing")
        if gaps := wear.unaccepted():
            unaccepted[thread_id] = gaps
        for gap in wear.gaps.difference(gaps):
            accepted[gap].append(thread_id)
    survey.doubts += (f"the rollout of thread {each} is missing" for each in sorted(missing))
    findings += (
        Finding("note", _about(gap, ids), "The loss has been accepted.", ids)
        for gap, ids in accepted.items()
    )
    forks = sum(bool(survey.readings[i].rollout.summary.header.inherits) for i in survey.living())
    return Verdict(counted(forks, "fork"), findings), unaccepted


def check_gaps(
    verdict: Verdict, gaps: dict[str, list[Gap]], survey: Survey, mender: Store | None
) -> Verdict:
    """Report the gaps in threads' histories. Given a store to write to, accept them."""
    groups: defaultdict[tuple[Gap, str | None], list[str]] = defaultdict(list)
    for thread_id, own in gaps.items():
        obstacle = _OUT_OF_REACH if survey.is_partial else None
        if mender and not obstacle:
            obstacle = _repair(mender, thread_id, own)
        for gap in sorted(own, key=lambda gap: gap.key):
            groups[gap, obstacle].append(thread_id)

    def findings() -> Iterator[Finding]:
        for (gap, obstacle), ids in groups.items():
            finding = Finding("problem", _about(gap, ids), obstacle or _ADVICE, ids, fixable=True)
            yield finding.fixed(_REPAIRED) if mender and not obstacle else finding

    return replace(verdict, findings=[*findings(), *verdict.findings])


def _repair(store: Store, thread_id: str, gaps: Sequence[Gap]) -> str | None:
    """Record that a thread accepts its gaps. Returns what prevented that, if anything did."""
    try:
        store.claim(thread_id)
        try:
            # The model is told only of those that it would meet: none before a compaction.
            _, met = store.history(thread_id)
            bodies = acceptance(met) if met else []
            if older := {gap.key for gap in gaps} - {gap.key for gap in met}:
                bodies.append(Repaired(tuple(sorted(older))))
            store.append(thread_id, list(map(NewRecord, bodies)), durable=True)
        finally:
            store.release(thread_id)
    except (Refusal, OSError) as error:
        if isinstance(error, Refusal) and error.reason == "thread-has-writer":
            return "Skipped, because a server has it open. Close it there, and run `--fix` again."
        return f"It could not be repaired: {error}"
    return None


def _about(gap: Gap, thread_ids: Sequence[str]) -> str:
    whose = f"thread{'s' * (len(thread_ids) > 1)} {some(thread_ids)}"
    return f"{gap.message}, which leaves a gap in {whose}"
