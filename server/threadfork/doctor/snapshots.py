"""The refs that keep turns' files in users' repositories, against the rollouts that name them."""

from collections import defaultdict
from collections.abc import Iterator

from threadfork.doctor.findings import Finding, counted
from threadfork.doctor.rollouts import Reading, Survey, read
from threadfork.refusal import Refusal
from threadfork.store.store import Store
from threadfork.system import git
from threadfork.workspaces import snapshots
from threadfork.workspaces.repository import repository_around


def check_snapshots(store: Store, survey: Survey, *, fix: bool) -> Iterator[Finding]:
    """A ref of a thread that has no rollout here may be another home's, and is left alone."""
    if survey.doubts or not git.is_installed():
        return
    named: defaultdict[str, set[str]] = defaultdict(set)
    for reading in survey.readings.values():
        for repository, tree in reading.trees:
            named[repository].add(tree)
    # A repository can move, so a tree is kept wherever it is found.
    needed = {tree for trees in named.values() for tree in trees}
    for repository in sorted(named.keys() | _repositories(store, survey)):
        try:
            spare = 0
            for thread_id, trees in snapshots.held(repository).items():
                if thread_id in survey.readings and trees - needed:
                    spare += _spare(store, repository, thread_id, needed, fix=fix)
        except (Refusal, OSError) as error:
            yield Finding("note", f"the snapshots in {repository} were not checked: {error}")
            continue
        if spare:
            message = f"{counted(spare, 'unused snapshot')} in {repository}"
            finding = Finding("note", message, "`--fix` releases them.", fixable=True)
            yield finding.fixed("Released.") if fix else finding


def _repositories(store: Store, survey: Survey) -> set[str]:
    """Where threads work: a kill may have come between a first snapshot and its record."""
    summaries = (reading.rollout.summary for reading in survey.readings.values())
    folders = {store.blobs.brief_settings(summary.settings).cwd for summary in summaries}
    return {str(found.common_dir) for cwd in folders if (found := repository_around(cwd))}


def _spare(store: Store, repository: str, thread_id: str, needed: set[str], *, fix: bool) -> int:
    """A ref is made before its record is written, so the thread must stand still."""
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
        spare = snapshots.held(repository).get(thread_id, set()) - keep
        if fix:
            snapshots.release(repository, thread_id, keep)
        return len(spare)
    finally:
        store.locks.release(thread_id)


def _is_whole(reading: Reading) -> bool:
    """A lost line may have named a snapshot. A tombstone's lines were taken out on purpose."""
    rollout = reading.rollout
    spans = rollout.spans(1, rollout.last_seq, descending=False)
    has_all = sum(span.records for span in spans) == rollout.last_seq
    return not reading.unsound and (has_all or rollout.summary.header.deleted)
