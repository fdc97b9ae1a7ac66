"""Reads a workspace and its source as trees, to compare them with the workspace's base."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.snapshots import filters, trees
from threadfork.snapshots.capture import Capture, capture
from threadfork.snapshots.folder import Folder
from threadfork.snapshots.listing import included_in
from threadfork.snapshots.store import SnapshotStore
from threadfork.snapshots.trees import Blob, Edit
from threadfork.workspaces import bases
from threadfork.workspaces.bases import Base
from threadfork.workspaces.diffs import Diff, DiffOptions, diff_of
from threadfork.workspaces.registry import Registration, Registry
from threadfork.workspaces.workspace import naming

UNREAD = "these cannot be read or stored by git, and are left out"


class Comparison:
    """A workspace's files and its bases at one moment, as trees in an open store.

    The bases have moved with the commits that the fork took from its source, so that they differ
    from `fork` only by its own work. The caller holds the `job` lock, and keeps the files still.
    """

    def __init__(self, registry: Registry, entry: Registration, store: SnapshotStore) -> None:
        self.entry, self.store = entry, store
        self.source_folder = registry.folder(entry, entry.source)
        # A repository that has appeared in a plain folder may have a config by a confined command.
        self.project = self.source_folder.repository if entry.repository else None
        self._folder = registry.folder(entry, entry.path)
        self._private = included_in(registry.state(entry.workspace.id))
        self._stored = bases.read_bases(store, entry)  # oldest first
        self.has_origin = "origin" in self._stored  # release 0.1.0 kept none
        if (own := self._folder.repository) and self.project:
            for name, base in self._stored.items():
                self._stored[name] = bases.with_source_commits(store, own, self.project, base)

    @cached_property
    def fork(self) -> Capture:
        last = list(self._stored.values())[-1]
        return self._read(self._folder, last.tree, (), self._private, any_size=True)

    @cached_property
    def base(self) -> Base:
        """The base of the next merge."""
        return self._adjusted(list(self._stored.values())[-1])

    @cached_property
    def origin(self) -> Base:
        """The base of all the fork's work, merged or not."""
        return self._adjusted(self._stored["origin"]) if len(self._stored) > 1 else self.base

    @property
    def stored_bases(self) -> dict[str, Base]:
        """Those of the two bases that are stored, by name."""
        return {name: self.origin if name == "origin" else self.base for name in self._stored}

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
        require_source(self.entry)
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
        closed = tuple(seen.listing.closed)
        hollow = tuple(f"{path}/" for path in seen.listing.hollow)
        unseen = seen.unread | seen.listing.sparse
        kept = {
            path: blob
            for path, blob in known.items()
            if path in unseen
            or path.startswith(closed)
            or (path.startswith(hollow) and path not in seen.listing.files)
        }
        return replace(seen, tree=trees.edited(self.store, seen.tree, kept))

    def _adjusted(self, base: Base) -> Base:
        own = self._folder.repository
        if own and self.project:
            for adjust in (bases.after_rewrite, bases.with_checked_out_files):
                base = adjust(self.store, own, self.project, base, self.fork)
        return base


def require_source(entry: Registration) -> None:
    if not entry.source.is_dir():
        message = (
            f"{entry.source}, which this workspace was forked from, is gone. If it was "
            "moved, run `threadfork merge` in its new place; the diff still gives the work"
        )
        raise Refusal("source-missing", message)


def diff(comparison: Comparison, options: DiffOptions) -> Diff:
    """Return what changed in the workspace since its base."""
    git, warnings = (
        comparison.store.at(comparison.entry.path),
        naming(UNREAD, comparison.fork.unread),
    )
    return diff_of(git, comparison.base.tree, comparison.fork.tree, options, warnings)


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
