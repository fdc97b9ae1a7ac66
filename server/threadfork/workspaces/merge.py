"""Merges a workspace's own work into its source's files.

The merge is worked out on trees in the store. The journal then writes it, and moves the base in
the same step.
"""

import filecmp
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

from threadfork import limits
from threadfork.history.operations import Change, Operation
from threadfork.snapshots import conflicts, trees, writing
from threadfork.snapshots.journal import Journal
from threadfork.snapshots.listing import repositories_in, walk_work
from threadfork.snapshots.trees import Edit, ThreeWay
from threadfork.snapshots.writing import Plan
from threadfork.workspaces import bases, commits, update
from threadfork.workspaces.bases import Base
from threadfork.workspaces.comparison import UNREAD, Comparison
from threadfork.workspaces.workspace import Merge, MergeOptions, naming, too_many

_DISCARDED = "the merge discards work of yours that the fork was given, which an undo brings back"
_IGNORED = "these new or changed files are ignored, so they stay in the workspace"
_NESTED = "the files of these nested repositories are merged, but their new commits are not"
_DROPPED = "the source has dropped earlier work in these files, which `again` would bring back"
_MOST_LINES_COMPARED = 5000


@dataclass(frozen=True, slots=True)
class MergePreview:
    """What a merge would do."""

    plan: Plan
    dropped: set[str]  # where the source has undone work that was merged earlier
    rewritten: set[str]  # where it has replaced such work with its own
    built_upon: set[str]  # where it seems to have kept such work, and edited right beside it


def merge(
    comparison: Comparison,
    journal: Journal,
    state: Path,
    options: MergeOptions,
    thread_ids: tuple[str, ...],
) -> Merge:
    """Merge, and log it for these threads. For a dry run, the store is open read-only."""
    entry, store, operation_id = comparison.entry, comparison.store, None
    with journal.reading(entry.path):
        fork, warnings = comparison.fork, _left_behind(comparison, state)
    update.require_resolved(comparison)
    with (journal.reading if options.dry_run else journal.writing)(entry.source):
        outcome = work_out(comparison, again=options.again)
        plan = outcome.plan
        update.require_expected(plan, options, "merge")
        if plan.conflicts:
            files = trees.changes(store.git, comparison.base.tree, fork.tree)
        else:
            files = trees.changes(store.git, plan.before, plan.after)
        if not (options.dry_run or plan.conflicts):
            operation = options.operation or Operation("merge", thread_ids)
            operation_id = _apply(comparison, journal, plan, files, operation)
    if comparison.project and not plan.conflicts:
        warnings += naming(_DISCARDED, comparison.uncommitted_and_undone(plan.edits))
    paths, dropped = sorted(plan.conflicts), sorted(outcome.dropped)
    most = limits.WORKSPACE_CHANGES
    warnings += naming(_DROPPED, dropped)
    warnings += too_many(files, "changed files") + too_many(paths, "conflicts")
    return Merge(
        "conflict" if paths else "merged",
        files[:most],
        paths[:most],
        warnings,
        plan.token,
        dropped[:most],
        conflicts.described(store, plan.conflicts, (update.SOURCE, update.FORK)),
        operation_id,
    )


def work_out(comparison: Comparison, *, again: bool = False) -> MergePreview:
    """Compute the merged tree and its conflicts, without changing any working file."""
    store, project, fork = comparison.store, comparison.project, comparison.fork
    root, base, origin = comparison.entry.source, comparison.base.tree, comparison.origin.tree
    own = {start: trees.edits(store.git, start, fork.tree) for start in {base, origin}}
    touched = {edit.path for edits in own.values() for edit in edits}
    if not touched and root.is_dir():
        return MergePreview(Plan(root, base, base, [], {}), set(), set(), set())
    source = comparison.read_source(touched)
    merged = trees.three_way(store, project, base, source.tree, fork.tree)
    dropped, rewritten, built_upon = set[str](), set[str](), set[str]()
    if origin != base and not merged.conflicts:
        # Merge once more from the very start. Whatever that changes, the source once got and lost.
        whole = trees.three_way(store, project, origin, merged.tree, fork.tree)
        clashing = [edit for edit in own[origin] if edit.path in whole.conflicts]
        built_upon = _built_upon(comparison, merged.tree, clashing)
        if again:
            merged = replace(whole, conflicts=whole.conflicts - built_upon)
        else:
            dropped = {edit.path for edit in trees.edits(store.git, merged.tree, whole.tree)}
            rewritten = set(whole.conflicts) - built_upon
    edits = trees.edits(store.git, source.tree, merged.tree)
    deleted = {edit.path for edit in edits if not edit.after}
    # git's markers would arrive as if they were work.
    unfit = fork.listing.unmerged | (deleted & source.listing.sparse)
    stuck = writing.blocked(root, source, edits) | unfit.intersection(e.path for e in edits)
    clashes: dict[str, ThreeWay | None] = dict.fromkeys(stuck)
    clashes |= dict.fromkeys(merged.conflicts, merged)
    plan = Plan(root, source.tree, merged.tree, edits, clashes, source.listing.sparse)
    return MergePreview(plan, dropped, rewritten, built_upon)


def _built_upon(comparison: Comparison, source: str, edits: list[Edit]) -> set[str]:
    """Choose the files in which the source has the fork's new lines and lacks its deleted ones."""
    if not edits:
        return set()
    theirs, found = trees.blobs(comparison.store.git, source), set()
    with trees.blob_reader(comparison.store.git) as reader:
        for edit in edits:
            if edit.after and edit.path in theirs:
                old, new, now = (
                    b"".join(reader.read(blob)).splitlines() if blob else []
                    for blob in (edit.before, edit.after, theirs[edit.path])
                )
                if max(map(len, (old, new, now))) > _MOST_LINES_COMPARED:
                    continue
                added, deleted = _lines_lost(new, old), _lines_lost(old, new)
                if not added & _lines_lost(new, now) and deleted <= _lines_lost(old, now):
                    found.add(edit.path)
    return found


def _lines_lost(lines: list[bytes], other: list[bytes]) -> set[int]:
    """Return the numbers of the lines that a diff to `other` would delete."""
    blocks = SequenceMatcher(None, lines, other).get_matching_blocks()
    kept = (number for block in blocks for number in range(block.a, block.a + block.size))
    return set(range(len(lines))).difference(kept)


def ignored_files(comparison: Comparison) -> list[str]:
    """Return the workspace's ignored files that its source lacks, or has in another version."""
    entry, fork = comparison.entry, comparison.fork
    stored = trees.blobs(comparison.store.git, fork.tree).keys() | fork.unread
    return [
        path
        for path, _ in walk_work(entry.path)
        if not (
            path in stored or path.endswith("/") or is_in_source(entry.path, entry.source, path)
        )
    ]


def _left_behind(comparison: Comparison, state: Path) -> list[str]:
    """Return warnings that name the work which no merge brings."""
    entry, fork, ignored = comparison.entry, comparison.fork, ignored_files(comparison)
    nested = [folder for folder in repositories_in(entry.path, fork.listing) if folder]
    changed = commits.with_new_commits(entry, state, nested)
    roots = [str(repository.root.relative_to(entry.path)) for repository in changed]
    return naming(UNREAD, fork.unread) + naming(_IGNORED, ignored) + naming(_NESTED, roots)


def is_in_source(workspace: Path, source: Path, path: str) -> bool:
    """Whether the source has the very same file or link."""
    ours, theirs = workspace / path, source / path
    if os.path.realpath(theirs.parent) != str(theirs.parent):  # it may lead into the workspace
        return False
    with suppress(OSError):
        if ours.is_symlink() or theirs.is_symlink():
            return ours.readlink() == theirs.readlink()
        return filecmp.cmp(ours, theirs, shallow=False)
    return False


def _apply(
    comparison: Comparison,
    journal: Journal,
    plan: Plan,
    files: list[Change],
    operation: Operation,
) -> str | None:
    """Write the files and move the base. Returns the operation's id, if any file has changed."""
    entry, store = comparison.entry, comparison.store
    merged = Base(comparison.fork.tree, comparison.base.commit)
    operation = replace(operation, changes=tuple(files), workspace_id=entry.workspace.id)
    return bases.write_with_files(journal, store, plan, operation, {"merged": merged}, entry.path)
