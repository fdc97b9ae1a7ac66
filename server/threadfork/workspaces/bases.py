"""A workspace's *base*: the files that it and its source last had in common.

A base is stored as a commit, whose message names the project's commit that those files stand on.
A workspace has two: `origin` from when it was made, and `merged` from its last merge. While an
operation is being written, a new base waits as `next-<name>`.

Before it is used, a base is adjusted for whatever changed the fork's files and is not its own work.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from threadfork.history.operations import BaseMove, Operation
from threadfork.refusal import Refusal
from threadfork.snapshots import filters, trees, writing
from threadfork.snapshots.capture import Capture
from threadfork.snapshots.folder import Repository, repository_at
from threadfork.snapshots.journal import Journal
from threadfork.snapshots.listing import GITLINK, list_work
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import Blob
from threadfork.snapshots.writing import Plan
from threadfork.workspaces import commits
from threadfork.workspaces.registry import Registration


@dataclass(frozen=True, slots=True)
class Base:
    tree: str
    commit: str | None  # the project's

    def store_as(self, store: SnapshotStore, workspace_id: str, name: str) -> str:
        held = store.git.commit(self.tree, f"{self.commit or ''}\n")
        store.set_ref(f"bases/{workspace_id}/{name}", held)
        return held

    @staticmethod
    def read(store: SnapshotStore, held: str) -> "Base":
        head, _, message = store.git.line("cat-file", "commit", held).partition("\n\n")
        return Base(head.split()[1], message.strip() or None)


def read_bases(store: SnapshotStore, entry: Registration) -> dict[str, Base]:
    """Return those of `origin` and `merged` that a workspace has, in that order."""
    require_base(store, entry)
    found = {}
    for name in ("origin", "merged"):
        if held := store.ref(f"bases/{entry.workspace.id}/{name}"):
            found[name] = Base.read(store, held)
    return found


def stage(
    store: SnapshotStore, workspace_id: str, new: Mapping[str, Base]
) -> tuple[tuple[BaseMove, ...], list[tuple[Path, Path]]]:
    """Store a workspace's next bases. Returns their moves, and the renames that make them."""
    moves, renames, refs = [], [], f"bases/{workspace_id}"
    for name, base in new.items():
        before = store.ref(f"{refs}/{name}") or store.ref(f"{refs}/origin")
        assert before
        moves.append(BaseMove(name, before, base.store_as(store, workspace_id, f"next-{name}")))
        renames.append((store.ref_path(f"{refs}/next-{name}"), store.ref_path(f"{refs}/{name}")))
    return tuple(moves), renames


def write_with_files(
    journal: Journal,
    store: SnapshotStore,
    plan: Plan,
    operation: Operation,
    new: Mapping[str, Base],
    like: Path,
) -> str | None:
    """Write a merge's or an update's files, and its new bases in the same step.

    The operation is logged, and its id returned, only if a file changes.
    """
    assert operation.workspace_id
    moves, renames = stage(store, operation.workspace_id, new)
    logged = replace(operation, bases=moves) if operation.changes else None
    writing.write(journal, store, plan, logged, renames=renames, like=like)
    return logged.id if logged else None


def moved_back(
    store: SnapshotStore,
    now: Mapping[str, Base],
    moves: Iterable[BaseMove],
    staying: Collection[str],
) -> dict[str, Base]:
    """Return the bases `now` without these moves, but for the paths that are `staying`."""
    by_name, found = {move.name: move for move in moves}, {}
    for name, base in now.items():
        if move := by_name.get(name) or by_name.get("origin"):  # `merged` may be from after it
            old, new = Base.read(store, move.before), Base.read(store, move.after)
            tree = trees.three_way(store, None, new.tree, base.tree, old.tree).tree
            commit = old.commit if base.commit == new.commit else base.commit
            found[name] = Base(trees.keeping(store, tree, base.tree, staying), commit)
    return found


def require_base(store: SnapshotStore, entry: Registration) -> None:
    if not {"origin", "merged"}.intersection(store.ref_names(f"bases/{entry.workspace.id}")):
        message = (
            f"{entry.path} has nothing to be compared with: git was not installed when it was "
            f"made, or its base has gone from {store.path}"
        )
        raise Refusal("no-base", message)


def with_source_commits(
    store: SnapshotStore, own: Repository, project: Repository, base: Base
) -> Base:
    """Apply to a base the source's commits that the fork has merged, or was rebased onto."""
    git = project.git.also_reading(own.common_dir / "objects")
    for start, commit in commits.taken_from_source(own, git, base.commit):
        start = start or git.empty_tree()
        edits = trees.edits(git, start, commit)
        paths = [edit.path for edit in edits]
        old, new = (filters.exact_blobs(store, git, name, paths) for name in (start, commit))
        for edit in edits:
            if edit.after and _is_checked_out(own, edit.path, edit.after):
                old |= _submodule_files(store, own, edit.path, edit.before)
                new |= _submodule_files(store, own, edit.path, edit.after)
        absent: dict[str, Blob | None] = dict.fromkeys((*paths, *old, *new))
        before, after = (trees.edited(store, base.tree, absent | side) for side in (old, new))
        base = Base(trees.three_way(store, project, before, after, base.tree).tree, commit)
    return base


def after_rewrite(
    store: SnapshotStore, own: Repository, project: Repository, base: Base, fork: Capture
) -> Base:
    """Move a base whose commit is gone: what the fork changed is compared with its new one."""
    git, tip = project.git.also_reading(own.common_dir / "objects"), own.git.resolve("HEAD")
    if not (tip and base.commit) or tip == base.commit or git.resolve(f"{base.commit}^{{commit}}"):
        return base
    if (shared := commits.last_shared(own, git, tip)) is None:
        return base
    nested = tuple(filter(None, fork.listing.repositories))
    changed = (edit.path for edit in trees.edits(store.git, base.tree, fork.tree))
    files: dict[str, Blob | None] = {path: None for path in changed if not path.startswith(nested)}
    files |= filters.exact_blobs(store, git, shared, files)
    return Base(trees.edited(store, base.tree, files), shared)


def with_checked_out_files(
    store: SnapshotStore, own: Repository, project: Repository, base: Base, fork: Capture
) -> Base:
    """Add the files that a fork got by widening a sparse checkout, or by filling a submodule."""
    nested = list(filter(None, fork.listing.repositories))
    is_sparse = (project.git_dir / "info/sparse-checkout").exists()
    commit = base.commit if nested or is_sparse else None
    if not (commit and project.git.resolve(f"{commit}^{{commit}}")):
        return base
    known, committed = trees.blobs(store.git, base.tree), trees.blobs(project.git, commit)
    files: dict[str, Blob] = {}
    if is_sparse:
        added, sparse = fork.listing.files - known.keys(), list_work(project.root).sparse
        paths = {path for path in added if path in sparse or os.path.lexists(project.root / path)}
        files = filters.exact_blobs(store, project.git, commit, paths)
    for prefix in nested:
        if not any(path.startswith(prefix) for path in known):
            files |= _submodule_files(store, own, prefix[:-1], committed.get(prefix[:-1]))
    return replace(base, tree=trees.edited(store, base.tree, files))


def _is_checked_out(outer: Repository, path: str, link: Blob) -> bool:
    """Whether a submodule is at that commit, or past it. A merge or a rebase leaves it behind."""
    inner = repository_at(outer.root / path) if link.mode == GITLINK else None
    asked = ("merge-base", "--is-ancestor", link.id, "HEAD")
    return inner is not None and inner.git.attempt(*asked).returncode == 0


def _submodule_files(
    store: SnapshotStore, outer: Repository, path: str, link: Blob | None
) -> dict[str, Blob]:
    """Store the files of a submodule's commit. There are none if its repository lacks that."""
    inner = repository_at(outer.root / path) if link and link.mode == GITLINK else None
    if not (link and inner and inner.git.resolve(f"{link.id}^{{commit}}")):
        return {}
    files = filters.exact_blobs(store, inner.git.without_filters(), link.id)
    return {f"{path}/{name}": blob for name, blob in files.items()}
