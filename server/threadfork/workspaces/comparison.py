"""Compares a workspace with its *base*: the files that it and its source last had in common.

A base is stored as a commit, whose message names the project's commit that those files stand on.
A workspace has two: `origin` from when it was made, and `merged` from its last merge. While a
merge is being written, its base waits as `next`.
"""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.snapshots import filters, trees
from threadfork.snapshots.capture import Capture, capture
from threadfork.snapshots.folder import Folder, Repository, repository_at
from threadfork.snapshots.listing import GITLINK, included_in, list_work
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import Blob, Edit
from threadfork.workspaces import commits
from threadfork.workspaces.registry import Registration, Registry
from threadfork.workspaces.workspace import Diff, naming, too_many

UNREAD = "these cannot be read or stored by git, and are left out"


@dataclass(frozen=True, slots=True)
class Base:
    tree: str
    commit: str | None  # the project's

    def store_as(self, store: SnapshotStore, workspace_id: str, name: str) -> None:
        held = store.git.commit(self.tree, f"{self.commit or ''}\n")
        store.set_ref(f"bases/{workspace_id}/{name}", held)


def read_base(store: SnapshotStore, workspace_id: str, name: str) -> Base | None:
    if (held := store.ref(f"bases/{workspace_id}/{name}")) is None:
        return None
    head, _, message = store.git.line("cat-file", "commit", held).partition("\n\n")
    return Base(head.split()[1], message.strip() or None)


def require_base(store: SnapshotStore, entry: Registration) -> None:
    if not {"origin", "merged"}.intersection(store.ref_names(f"bases/{entry.workspace.id}")):
        message = (
            f"{entry.path} has nothing to be compared with: git was not installed when it was "
            f"made, or its base has gone from {store.path}"
        )
        raise Refusal("no-base", message)


class Comparison:
    """A workspace's files and its bases at one moment, as trees in an open store.

    The bases have moved with the commits that the fork took from its source, so that they differ
    from `fork` only by its own work. The caller holds the `job` lock, and keeps the files still.
    """

    def __init__(self, registry: Registry, entry: Registration, store: SnapshotStore) -> None:
        require_base(store, entry)
        self.entry, self.store = entry, store
        self.source_folder = registry.folder(entry, entry.source)
        # A repository that has appeared in a plain folder may have a config by a confined command.
        self.project = self.source_folder.repository if entry.repository else None
        origin, merged = (read_base(store, entry.workspace.id, n) for n in ("origin", "merged"))
        self.has_origin = origin is not None  # release 0.1.0 kept none
        folder = registry.folder(entry, entry.path)
        own, project = folder.repository, self.project
        first, last = origin or merged, merged or origin
        assert first
        assert last
        moved = {base: _moved(store, own, project, base) for base in {first, last}}
        self._origin, self._base, self._folder = moved[first], moved[last], folder
        self._private = included_in(registry.state(entry.workspace.id))

    @cached_property
    def fork(self) -> Capture:
        return self._read(self._folder, self._base.tree, (), self._private, any_size=True)

    @cached_property
    def base(self) -> Base:
        return self._widened(self._after_rewrite(self._base))

    @cached_property
    def origin(self) -> Base:
        return self._widened(self._after_rewrite(self._origin))

    def uncommitted_and_undone(self, edits: Collection[Edit]) -> list[str]:
        """Choose the edits that take an uncommitted version away: to nothing, or to the commit."""
        project, head = self.project, self.base.commit
        committed: dict[str, Blob] = {}
        if edits and project and head and project.git.resolve(f"{head}^{{commit}}"):
            committed = trees.blobs(project.git, head)
        return [
            edit.path
            for edit in edits
            if edit.before not in (None, committed.get(edit.path))
            and edit.after in (None, committed.get(edit.path))
        ]

    def read_source(self, touched: Collection[str]) -> Capture:
        """Read the source's files. Those in `touched` count even if they are ignored or large."""
        if not self.entry.source.is_dir():
            message = (
                f"{self.entry.source}, which this workspace was forked from, is gone. If it was "
                "moved, run `threadfork merge` in its new place; the diff still gives the work"
            )
            raise Refusal("source-missing", message)
        source = self._read(self.source_folder, self.base.tree, touched, (), any_size=False)
        absent = source.listing.sparse.intersection(touched)
        if absent and self.project:
            committed = filters.exact_blobs(self.store, self.project.git, "HEAD", absent)
            tree = trees.edited(self.store, source.tree, committed)
            return replace(source, tree=tree, unread=source.unread | (absent - committed.keys()))
        return source

    def _read(
        self,
        folder: Folder,
        base: str,
        also: Collection[str],
        private: Collection[str],
        *,
        any_size: bool,
    ) -> Capture:
        """Capture a folder. What is unreadable or is not checked out is as in the base."""
        known = trees.blobs(self.store.git, base)
        seen = capture(self.store, folder, also={*known, *also}, private=private, any_size=any_size)
        closed, hollow = (
            tuple(seen.listing.closed),
            tuple(f"{path}/" for path in seen.listing.hollow),
        )
        unseen = seen.unread | seen.listing.sparse
        kept = {
            path: blob
            for path, blob in known.items()
            if path in unseen
            or path.startswith(closed)
            or (path.startswith(hollow) and path not in seen.listing.files)
        }
        return replace(seen, tree=trees.edited(self.store, seen.tree, kept))

    def _after_rewrite(self, base: Base) -> Base:
        """Move a base whose commit is gone: what the fork changed is compared with its new one."""
        project, own = self.project, self._folder.repository
        if not (project and own and base.commit):
            return base
        git, tip = project.git.also_reading(own.common_dir / "objects"), own.git.resolve("HEAD")
        if tip in (None, base.commit) or git.resolve(f"{base.commit}^{{commit}}"):
            return base
        if not (tip and (shared := commits.last_shared(own, git, tip))):
            return base
        nested = tuple(filter(None, self.fork.listing.repositories))
        changed = (edit.path for edit in trees.edits(self.store.git, base.tree, self.fork.tree))
        files: dict[str, Blob | None] = {
            path: None for path in changed if not path.startswith(nested)
        }
        files |= filters.exact_blobs(self.store, git, shared, files)
        return Base(trees.edited(self.store, base.tree, files), shared)

    def _widened(self, base: Base) -> Base:
        """Add the files that the fork has only because it checked out more than its source had."""
        project, own, git = self.project, self._folder.repository, self.store.git
        if not (project and own and base.commit):
            return base
        nested = list(filter(None, self.fork.listing.repositories))
        is_sparse = (project.git_dir / "info/sparse-checkout").exists()
        if not (nested or is_sparse) or not project.git.resolve(f"{base.commit}^{{commit}}"):
            return base
        added = {e.path for e in trees.edits(git, base.tree, self.fork.tree) if not e.before}
        sparse = list_work(project.root).sparse if added and is_sparse else set()
        paths = {
            p for p in added if is_sparse and (p in sparse or os.path.lexists(project.root / p))
        }
        files = filters.exact_blobs(self.store, project.git, base.commit, paths)
        known, committed = trees.blobs(git, base.tree), trees.blobs(project.git, base.commit)
        for prefix in nested:
            if not any(path.startswith(prefix) for path in known):
                files |= _submodule_files(self.store, own, prefix[:-1], committed.get(prefix[:-1]))
        return replace(base, tree=trees.edited(self.store, base.tree, files))


def _moved(
    store: SnapshotStore, own: Repository | None, project: Repository | None, base: Base
) -> Base:
    """Apply to a base the source's commits that the fork has merged, or was rebased onto."""
    if not (own and project):
        return base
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
        base = Base(trees.three_way(store, project, before, after, base.tree)[0], commit)
    return base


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


def diff(comparison: Comparison, *, with_patch: bool) -> Diff:
    """Return what changed in the workspace since its base."""
    sides = (comparison.base.tree, comparison.fork.tree)
    git = comparison.store.at(comparison.entry.path)
    files = trees.changes(git, *sides)
    warnings = naming(UNREAD, comparison.fork.unread) + too_many(files, "changed files")
    shown = trees.patch(git, *sides, limits.WORKSPACE_DIFF_BYTES, is_exact=False)
    if is_cut := len(shown) > limits.WORKSPACE_DIFF_BYTES:
        shown = shown[: shown.rfind(b"\ndiff --git ") + 1 or shown.rfind(b"\n") + 1]
    text, patch = shown.decode(errors="replace"), None
    if with_patch:
        patch = trees.patch(git, *sides, limits.WORKSPACE_PATCH_BYTES, is_exact=True)
        if len(patch) > limits.WORKSPACE_PATCH_BYTES:
            most = limits.WORKSPACE_PATCH_BYTES // limits.MIB
            raise Refusal("too-large", f"the patch is over {most} MiB; a merge takes all of it")
    elif is_cut:
        warnings.append("the diff is too long and was cut short; a merge takes all of it")
    elif text.encode() != shown:
        warnings.append("bytes that are not UTF-8 show as U+FFFD; a merge and a patch keep them")
    return Diff(files[: limits.WORKSPACE_CHANGES], text, warnings, patch)


def base_file(comparison: Comparison, path: str) -> bytes | None:
    """Return a file of the base, or None if it has no such file."""
    top, git = comparison.entry.path, comparison.store.git
    place = PurePosixPath(os.path.normpath(top / path))
    if "\0" in path or not place.is_relative_to(top):
        raise Refusal("path-outside-workspace", f"{path!r} is not in {top}")
    blob = trees.blobs(git, comparison.base.tree).get(str(place.relative_to(top)))
    if blob is None:
        return None
    if int(git.line("cat-file", "-s", blob.id)) > limits.FILE_READ_BYTES:
        raise Refusal("too-large", f"{path} was larger than {limits.FILE_READ_BYTES:,} bytes")
    return git.run("cat-file", "blob", blob.id).stdout
