"""Finds the files and snapshots that a crash or a delete left behind.

In doubt, whatever a thread might need stays.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from threadfork import limits
from threadfork.doctor.findings import Finding, Verdict, counted, some
from threadfork.doctor.rollouts import Reading, Survey, read
from threadfork.ids import is_uuid
from threadfork.refusal import Refusal
from threadfork.snapshots.service import Snapshots
from threadfork.store.disk.delete import DeleteJournal, unused_blobs
from threadfork.store.store import Store
from threadfork.system import disk
from threadfork.threads.garbage import collect_garbage


def check_garbage(store: Store, survey: Survey, mender: Store | None) -> Verdict:
    findings: list[Finding] = []

    def sweep(names: Sequence[str], noun: str, remove: Callable[[str], None]) -> None:
        if names:
            message = f"{counted(len(names), noun)}: {some(names)}"
            finding = Finding("note", message, "`--fix` removes such things.", fixable=True)
            for name in names if mender else ():
                remove(name)
            findings.append(finding.fixed("Removed.") if mender else finding)

    with store.locks.deleting():  # no blob is between being stored and being named
        drafts = sorted(str(path.relative_to(store.home)) for path in _drafts(store))
        sweep(drafts, "half-written file", lambda name: disk.remove(store.home / name))
        if not survey.doubts:
            blobs = store.backend.reading(partial(_unused_blobs, store))
            sweep(blobs, "unused blob", store.blobs.remove)
            sweep(_dead_inboxes(store), "abandoned inbox folder", partial(_empty, store))
        is_unfinished = DeleteJournal.exists(store.home)
    if mender and not survey.doubts:
        findings += _collect_garbage(mender, survey)
    elif is_unfinished:
        advice = "`--fix` erases the rest, once no ephemeral fork needs it."
        findings.append(Finding("note", "a delete is not finished", advice, fixable=True))
    if survey.doubts:
        others = ", among other faults" * (len(set(survey.doubts)) > 1)
        advice = "What it might need is kept: blobs, snapshots and the remains of deleted threads."
        findings.append(Finding("note", survey.doubts[0] + others, advice))
    return Verdict("not all looked for" if survey.doubts else "" if findings else "none", findings)


def _collect_garbage(store: Store, survey: Survey) -> Iterator[Finding]:
    headers = (reading.rollout.summary.header for reading in survey.readings.values())
    families: set[str | None] = {header.family_id for header in headers if header.deleted}
    if erased := [
        each for family_id in families or {None} for each in collect_garbage(store, family_id)
    ]:
        message = f"what no fork needs of {counted(len(erased), 'deleted thread')}: {some(erased)}"
        yield Finding("fixed", message, "Erased.", erased)


def _drafts(store: Store) -> Iterator[Path]:
    """Find half-written files that were abandoned.

    Drafts of rollouts and blobs are made under the lock that we hold. Any other may be in use, so
    it must be old.
    """
    yield from store.backend.rollout_paths.drafts()
    yield from store.blobs.drafts()
    for folder in (
        ".",
        "inbox/*",
        "operations/*",
        "tries",
        "workspaces",
        "workspaces/pending",
        "journal",
    ):
        for path in store.home.glob(f"{folder}/{disk.DRAFTS}"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > limits.DOCTOR_DRAFT_SECONDS:
                    yield path


def _unused_blobs(store: Store) -> list[str]:
    store.backend.make_sure()
    return sorted(unused_blobs(store.backend, store.blobs.names()))


def _dead_inboxes(store: Store) -> list[str]:
    """Find the inboxes of threads that are gone. A new thread has no file yet, but has a writer."""
    named = sorted(filter(is_uuid, map(os.path.basename, store.home.glob("inbox/*"))))
    unheld = [thread_id for thread_id in named if not store.locks.claimed_elsewhere(thread_id)]
    return [i for i in unheld if store.info(i) is None and store.pending_context.waiting(i)]


def _empty(store: Store, thread_id: str) -> None:
    store.pending_context.discard(thread_id, store.pending_context.waiting(thread_id))


def check_snapshots(store: Store, survey: Survey, snapshots: Snapshots, *, fix: bool) -> Verdict:
    """Find the snapshots that no record names, and say how large the stores are."""
    findings, spare = [], 0
    if not survey.doubts:
        needed = {tree for reading in survey.readings.values() for _, tree in reading.trees}
        for thread_id, trees in snapshots.held().items():
            if thread_id in survey.readings and trees - needed:  # any other may come back
                spare += _spare(store, snapshots, thread_id, needed, fix=fix)
    if spare:
        finding = Finding(
            "note", counted(spare, "unused snapshot"), "`--fix` frees them.", fixable=True
        )
        findings.append(finding.fixed("Freed.") if fix else finding)
    if fix:
        snapshots.prune(always=True)
    count = len({tree for trees in snapshots.held().values() for tree in trees})
    return Verdict(f"{counted(count, 'snapshot')}, {snapshots.size() / 1e6:,.1f} MB", findings)


def _spare(
    store: Store, snapshots: Snapshots, thread_id: str, needed: set[str], *, fix: bool
) -> int:
    """Count a thread's snapshots that no record names, and with `fix` release them.

    A thread with a writer is skipped, because a ref is made before its record is written.
    """
    if store.locks.claimed_elsewhere(thread_id):
        return 0
    if fix:
        try:
            store.locks.claim(thread_id)
        except Refusal:
            return 0
    try:
        reading = read(store, thread_id)
        if reading is None or not _is_whole(reading):
            return 0
        keep = needed | {tree for _, tree in reading.trees}
        spare = snapshots.held().get(thread_id, set()) - keep
        if fix:
            snapshots.release({thread_id: keep})
        return len(spare)
    finally:
        store.locks.release(thread_id)


def _is_whole(reading: Reading) -> bool:
    """Whether a rollout has lost no line, which might have named a snapshot.

    A tombstone's lines were taken out on purpose.
    """
    rollout = reading.rollout
    spans = rollout.spans(1, rollout.last_seq, descending=False)
    has_all = sum(span.records for span in spans) == rollout.last_seq
    return not reading.unsound and (has_all or rollout.summary.header.deleted)
