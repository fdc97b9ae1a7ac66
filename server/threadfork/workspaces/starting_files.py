"""The files that a new workspace starts with, from a snapshot, and its first base."""

from pathlib import Path

from threadfork.snapshots import filters, trees
from threadfork.snapshots.capture import capture, check_out
from threadfork.snapshots.folder import Folder, repository_at
from threadfork.snapshots.journal import Journal
from threadfork.snapshots.listing import Listing, included_in, list_work, repositories_in
from threadfork.snapshots.store import SnapshotStore
from threadfork.workspaces import commits, remove
from threadfork.workspaces.bases import Base
from threadfork.workspaces.providers import checkout
from threadfork.workspaces.registry import Registration, Registry
from threadfork.workspaces.workspace import naming

_LEFT_OUT = "these are untracked and over 10 MB, or cannot be read, and were left behind"
_CONFLICTS = "the source has unresolved conflicts; its files came along unstaged"


class StartingFiles:
    """Writes a turn's snapshot into a workspace, or one of the source as it is now."""

    def __init__(
        self,
        store: SnapshotStore,
        journal: Journal,
        source: Folder,
        head: str | None,
        turn: str | None,
    ) -> None:
        self._store, self._journal, self._source = store, journal, source
        self._head, self._turn = head, turn
        self._written: tuple[str, Listing] | None = None

    def in_repository(self) -> str | None:
        """Put the turn's files in the source's repository, for a provider that wants them there."""
        if not (self._source.repository and self._turn):
            return None
        return filters.filtered_tree(self._store, self._source.repository, self._turn)

    def list_source(self) -> Listing:
        """List the source's work as it is now."""
        source = self._source
        plain_git = None if source.repository else self._store.at(source.root)
        return list_work(source.root, plain_git, source.skip)

    def write(self, path: Path) -> list[str]:
        """Write the files into an empty workspace, which may have a git dir. Returns warnings."""
        store, source, staged = self._store, self._source, None
        warnings: list[str] = []
        if self._turn:
            tree, work = self._turn, self.list_source()
        else:
            with self._journal.reading(source.root):
                now = capture(store, source)
            tree, work = now.tree, now.listing
            warnings += naming(_LEFT_OUT, now.unread | now.large)
            if source.repository:
                staged = checkout.staged_tree(source.repository, store.spare_path())
                warnings += [] if staged else [_CONFLICTS]
        index = check_out(store, tree, path)
        store.keep_index(path, index, tree)
        checkout.copy_permissions(source.root, path, work.files)
        warnings += checkout.add_nested(source.root, path, work, is_current=not self._turn)
        if own := repository_at(path):
            staged = staged or self._head or own.git.empty_tree()
            # A turn may be a stranger's, whose files could hold a filter's script.
            other = None if staged == tree else staged
            checkout.write_index(own, index, other, work, has_filters=not self._turn)
        self._written = tree, work
        return warnings

    def record_base(
        self, registry: Registry, entry: Registration, made: str | None, *, is_untouched: bool
    ) -> None:
        """Record a filled workspace's files as its base.

        `made` is the provider's tree of them. With `is_untouched`, it did nothing after `write`.
        """
        store, state = self._store, registry.state(entry.workspace.id)
        if self._written and is_untouched:
            tree, work = self._written
            repositories = ["", *filter(None, work.repositories)]
        else:
            repository = self._source.repository
            also = trees.blobs(repository.git, made) if repository and made else {}
            folder = registry.folder(entry, entry.path)
            seen = capture(store, folder, also=also, private=included_in(state), any_size=True)
            tree, work = seen.tree, seen.listing
            repositories = repositories_in(entry.path, work)
        Base(tree, self._head).store_as(store, entry.workspace.id, "origin")
        commits.note(entry, state, repositories)
        remove.reserve_room(state, len(work.files))
