"""Takes past changes out of a folder's present files, by the three-way merge."""

from collections.abc import Sequence
from typing import NamedTuple

from threadfork.snapshots import trees
from threadfork.snapshots.capture import Capture, capture, capture_some
from threadfork.snapshots.folder import Folder, Repository
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import Edit, ThreeWay
from threadfork.snapshots.writing import Plan, blocked


class Step(NamedTuple):
    """One past change: two trees, and the edits from the first to the second."""

    before: str
    after: str
    edits: Sequence[Edit]


def reverse(
    store: SnapshotStore, rules: Repository | None, tree: str, newest_first: Sequence[Step]
) -> tuple[str, dict[str, ThreeWay]]:
    """Take changes out of a tree. Returns the result, and the merge of each path that conflicts."""
    conflicts: dict[str, ThreeWay] = {}
    for step in newest_first:
        merge = trees.three_way(store, rules, step.after, tree, step.before, has_drivers=False)
        tree, conflicts = merge.tree, dict.fromkeys(merge.conflicts, merge) | conflicts
        for change in trees.changes(store.git, step.after, step.before) if merge.conflicts else ():
            if change.old_path and change.path in merge.conflicts:  # the file has that name now
                conflicts.setdefault(change.old_path, merge)
    return tree, conflicts


def start_of(
    store: SnapshotStore, folder: Folder, tree: str, newest_first: Sequence[Step]
) -> tuple[str, set[str]]:
    """Return a tree as it would be without these changes, and the paths that conflict.

    Those are as before the oldest change, so they also lack the edits between the changes.
    """
    first, conflicts = reverse(store, folder.repository, tree, newest_first)
    oldest = {e.path: e.before for step in newest_first for e in reversed(step.edits)}
    files = {path: oldest[path] for path in conflicts.keys() & oldest.keys()}
    return trees.edited(store, first, files), set(conflicts)


def plan_reversal(store: SnapshotStore, folder: Folder, newest_first: Sequence[Step]) -> Plan:
    """Work out how a folder's files lose these changes. A file that conflicts stays as it is.

    Only the changed files are read, unless one conflicts or is gone: it may have been renamed.
    """
    left = {edit.path: edit.after for step in reversed(newest_first) for edit in step.edits}
    some = capture_some(store, folder, set(left))
    if some and all(path in some.listing.files for path, blob in left.items() if blob):
        plan = _plan(store, folder, some, newest_first)
        if not plan.conflicts:
            return plan
    return _plan(store, folder, capture(store, folder, also=left), newest_first)


def _plan(store: SnapshotStore, folder: Folder, now: Capture, newest_first: Sequence[Step]) -> Plan:
    tree, clashes = reverse(store, folder.repository, now.tree, newest_first)
    conflicts: dict[str, ThreeWay | None] = dict(clashes)
    while True:  # a file that stays may be in another's way
        tree = trees.keeping(store, tree, now.tree, conflicts)
        edits = trees.edits(store.git, now.tree, tree)
        sparse = now.listing.sparse.intersection(edit.path for edit in edits)
        if not (more := (blocked(folder.root, now, edits) | sparse) - conflicts.keys()):
            return Plan(folder.root, now.tree, tree, edits, conflicts)
        renames = trees.changes(store.git, now.tree, tree)
        more.update([each.old_path for each in renames if each.old_path and each.path in more])
        conflicts |= dict.fromkeys(more)
