"""Brings the source's present files into a workspace. Conflicts land there, with markers."""

import os
import re
from dataclasses import dataclass
from typing import Literal

from threadfork import limits
from threadfork.history.operations import Change, Operation
from threadfork.refusal import Refusal
from threadfork.snapshots import conflicts, trees, writing
from threadfork.snapshots.conflicts import Conflict
from threadfork.snapshots.journal import Journal
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import Blob, ThreeWay
from threadfork.snapshots.writing import Plan
from threadfork.workspaces import bases
from threadfork.workspaces.bases import Base
from threadfork.workspaces.comparison import Comparison
from threadfork.workspaces.workspace import MergeOptions, naming, refusal_naming, too_many

FORK, SOURCE = "this fork", "its source"  # in the markers
BESIDE = "~source"  # ends the name of the source's version of a file that can hold no markers

_MARKER = rf"^(<{{7,}} {FORK}|>{{7,}} {SOURCE})"
_GONE = b"The source has no such file any more. Keep or delete the fork's, and delete this note.\n"
_LEFT = "these are untracked and over 10 MB, or cannot be read, and stay in the source"
_DROPPED = "the source has dropped merged work in these files, and the fork keeps it"
_UNMERGED = "these are in a conflict of git's in the source, and were not brought in"
_STUCK = "these were not brought in: move away what is in their place, and update again"
_BESIDE = "these hold the source's side of a conflict; delete each once you have chosen"


@dataclass(frozen=True, slots=True)
class Update:
    """The result of an update. `files` is what changes in the workspace."""

    files: list[Change]
    conflicts: list[str]
    details: list[Conflict]
    warnings: list[str]
    operation_id: str | None
    token: str  # as a merge's


def update(
    comparison: Comparison, journal: Journal, options: MergeOptions, thread_ids: tuple[str, ...]
) -> Update:
    """Update, and log it for these threads. For a dry run, the store is open read-only."""
    entry, store = comparison.entry, comparison.store
    with journal.reading(entry.source):
        source = comparison.read_source(())
    with (journal.reading if options.dry_run else journal.writing)(entry.path):
        fork, base = comparison.fork, comparison.base.tree
        require_resolved(comparison)
        # The fork keeps merged work that the source has dropped: it may be the last copy.
        whole = trees.three_way(
            store, comparison.project, comparison.origin.tree, source.tree, base
        ).tree
        dropped = [edit.path for edit in trees.edits(store.git, source.tree, whole)]
        theirs = trees.keeping(store, whole, base, source.listing.unmerged)
        merge = trees.three_way(store, comparison.project, base, fork.tree, theirs)
        marked, beside = _marked(store, merge)
        tree = trees.edited(store, merge.tree, marked | beside)
        edits = trees.edits(store.git, fork.tree, tree)
        hollow = tuple(f"{path}/" for path in fork.listing.hollow)
        absent = {
            e.path for e in edits if e.path in fork.listing.sparse or e.path.startswith(hollow)
        }
        stuck = writing.blocked(entry.path, fork, edits) - absent
        # What cannot be brought in stays out of the base too, or a merge would take it back.
        tree = trees.keeping(store, tree, fork.tree, stuck | absent)
        brought = trees.keeping(store, theirs, base, stuck | absent)
        clashes: dict[str, ThreeWay | None] = dict.fromkeys(merge.conflicts, merge)
        clashes |= dict.fromkeys(stuck)
        edits = [edit for edit in edits if edit.path not in stuck and edit.path not in absent]
        plan, operation_id = Plan(entry.path, fork.tree, tree, edits, clashes), None
        files = trees.changes(store.git, fork.tree, tree)
        require_expected(plan, options, "update")
        if not options.dry_run:
            operation_id = _apply(comparison, journal, plan, files, brought, thread_ids)
    warnings = naming(_LEFT, source.unread | source.large) + naming(_BESIDE, beside)
    warnings += naming(_DROPPED, dropped) + naming(_UNMERGED, source.listing.unmerged)
    warnings += naming(_STUCK, stuck)
    warnings += too_many(files, "changed files") + too_many(clashes, "conflicts")
    details, most = conflicts.described(store, clashes, (FORK, SOURCE)), limits.WORKSPACE_CHANGES
    return Update(files[:most], sorted(clashes)[:most], details, warnings, operation_id, plan.token)


def require_expected(plan: Plan, options: MergeOptions, verb: Literal["merge", "update"]) -> None:
    if options.expected not in (None, plan.token):
        message = f"the files have changed since that dry run, so nothing was {verb}d"
        raise Refusal("workspace-changed", f"{message}; review the {verb} again")


def require_resolved(comparison: Comparison) -> None:
    """Raise Refusal while the workspace holds what an update has left of its conflicts."""
    store, sides = comparison.store, (comparison.base.tree, comparison.fork.tree)
    edits, root = trees.edits(store.git, *sides), comparison.entry.path
    left = {edit.path.partition(BESIDE)[0] + BESIDE for edit in edits if not edit.before}
    left |= {edit.path + BESIDE for edit in edits if not edit.path.endswith(BESIDE)}
    left = {path for path in left if os.path.lexists(root / path)}  # it may be ignored
    suspects = set(store.git.fields("diff-tree", "-r", "-z", "--name-only", f"-G{_MARKER}", *sides))
    with trees.blob_reader(store.git) as reader:
        for edit in edits:
            if edit.after and edit.path in suspects:
                text = b"".join(reader.read(edit.after))
                left.update([edit.path] * bool(re.search(_MARKER.encode(), text, re.MULTILINE)))
    if left:
        what = "resolve the conflicts that an update left in the fork, or ask its agent to"
        raise refusal_naming("unresolved-conflicts", what, left)


def _marked(store: SnapshotStore, merge: ThreeWay) -> tuple[dict[str, Blob], dict[str, Blob]]:
    """Return the files that get markers, and those that stand beside a file that can hold none."""
    if not merge.conflicts:
        return {}, {}
    ours, theirs = (trees.blobs(store.git, commit) for commit in merge.commits[1:])
    texts = conflicts.marked_files(store, merge, merge.conflicts, (FORK, SOURCE))
    marked = {
        path: Blob((ours.get(path) or theirs[path]).mode, trees.stored(store, text))
        for path, text in texts.items()
    }
    beside: dict[str, Blob] = {}
    for path in merge.conflicts - texts.keys():
        found = {
            path + BESIDE + other.removeprefix(path): blob
            for other, blob in theirs.items()
            if f"{other}/".startswith(f"{path}/")
        }
        if path in ours and not found:
            found = {path + BESIDE: Blob("100644", trees.stored(store, _GONE))}
        beside |= found
    return marked, beside


def _apply(
    comparison: Comparison,
    journal: Journal,
    plan: Plan,
    files: list[Change],
    source: str,
    thread_ids: tuple[str, ...],
) -> str | None:
    """Write the files. Each base takes what the source has changed, so none of it is the fork's."""
    store, workspace_id, last = comparison.store, comparison.entry.workspace.id, comparison.base
    moved = {
        name: Base(
            trees.three_way(store, comparison.project, last.tree, source, base.tree).tree,
            base.commit,
        )
        for name, base in comparison.stored_bases.items()
    }
    operation = Operation("update", thread_ids, changes=tuple(files), workspace_id=workspace_id)
    return bases.write_with_files(journal, store, plan, operation, moved, comparison.entry.source)
