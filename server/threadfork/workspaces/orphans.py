"""Gives a workspace the next source up, when the workspace that it was forked from is removed.

The files that it started with may hold work of that one which was never merged. The removal leaves
that work as the ref `bases/<id>/inherited`: a commit of the removed files on top of their base. It
is then taken out of the fork's bases, so that a merge brings it along.
"""

from dataclasses import replace

from threadfork.snapshots import trees
from threadfork.snapshots.store import SnapshotStore, open_store
from threadfork.workspaces import bases
from threadfork.workspaces.comparison import Comparison
from threadfork.workspaces.registry import Registration, Registry


def forks_of(registry: Registry, entry: Registration) -> list[Registration]:
    """Return the workspaces that merge into this one."""
    return [
        other
        for other in registry.entries()
        if other.source == entry.path and other.workspace.status != "removed"
    ]


def leave_work(registry: Registry, removed: Comparison) -> None:
    """Note the unmerged work of a workspace that is being removed, for each of its forks."""
    store = removed.store
    for fork in forks_of(registry, removed.entry):
        base = store.git.commit(removed.base.tree, "base")
        work = store.git.commit(removed.fork.tree, "unmerged", base)
        store.set_ref(f"bases/{fork.workspace.id}/inherited", work)


def adopted(registry: Registry, entry: Registration) -> Registration:
    """Return the entry with a source that is not removed. The caller holds the `job` lock."""
    if entry.workspace.status == "removed" or not entry.is_fork_of_a_workspace:
        return entry
    known = entry
    for older in reversed(registry.entries()):  # a source is older than its forks
        if older.path != entry.source or older.workspace.id >= entry.workspace.id:
            continue
        if older.workspace.status != "removed":
            break
        workspace = replace(
            entry.workspace,
            source_path=older.workspace.source_path,
            source_thread_id=older.workspace.source_thread_id,
        )
        entry = replace(entry, workspace=workspace, fingerprint=older.fingerprint)
    if entry != known:
        with open_store(registry.home, entry.store) as store:
            _take_out_inherited_work(store, entry)
        registry.write(entry)
    return entry


def _take_out_inherited_work(store: SnapshotStore, entry: Registration) -> None:
    ref = f"bases/{entry.workspace.id}/inherited"
    if (work := store.ref(ref)) is None:
        return
    after, before = store.git.line("rev-parse", f"{work}^{{tree}}", f"{work}^^{{tree}}").split()
    for name, base in bases.read_bases(store, entry).items():
        merge = trees.three_way(store, None, after, base.tree, before)
        tree = trees.keeping(store, merge.tree, before, merge.conflicts)
        replace(base, tree=tree).store_as(store, entry.workspace.id, name)
    store.drop_refs(ref)
