"""`Workspaces`, the one entry point for making, comparing, merging and removing workspaces."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from threadfork import limits
from threadfork.files.access import refusing
from threadfork.history.operations import Change
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Folder, folder_at, repository_at, root_around
from threadfork.snapshots.journal import Replacement
from threadfork.snapshots.service import Snapshots
from threadfork.snapshots.store import SnapshotStore, open_store, unlocked_store
from threadfork.store.operations import OperationLog
from threadfork.system import copying
from threadfork.system.locks import Lock
from threadfork.workspaces import bases, comparison, create, merge, migrate, moves, orphans, remove
from threadfork.workspaces.comparison import Comparison
from threadfork.workspaces.create import Made, Request
from threadfork.workspaces.diffs import Diff, DiffOptions
from threadfork.workspaces.migrate import Migration, OldSnapshots
from threadfork.workspaces.providers import plugins
from threadfork.workspaces.providers.plugins import Offer
from threadfork.workspaces.registry import Job, Registration, Registry
from threadfork.workspaces.update import Update, update
from threadfork.workspaces.workspace import (
    Details,
    Merge,
    MergeOptions,
    Removed,
    Standing,
    Workspace,
)

__all__ = ["Change", "Made", "Merge", "MergeOptions", "Removed", "Request", "Workspaces"]

_log = logging.getLogger(__name__)
_ALL = DiffOptions()


class Workspaces:
    """The workspaces of one home.

    Each has two locks. Turns share `turn`, and a diff, an operation or a removal takes `job`.
    """

    def __init__(
        self, home: Path, thread_exists: Callable[[str], bool], old_snapshots: OldSnapshots
    ) -> None:
        self.home = home.absolute()
        self._registry = Registry(self.home)
        self._thread_exists = thread_exists
        self.snapshots = Snapshots(self.home)
        self.migration = Migration(self._registry, old_snapshots)
        self._journal = self.snapshots.journal

    def folder_around(self, cwd: str, root: str | None, workspace_id: str | None = None) -> Folder:
        """Find the project's folder that `cwd` lies in. `root` is the config's `workspaces.root`.

        A workspace shares its source's store. All are looked through unless one is named.
        """
        if not os.path.isdir(cwd):
            advice = "if the project has moved, pass its new place as `cwd`, or with `-C DIR`"
            raise Refusal("source-missing", f"{cwd!r} is not a folder; {advice}")
        real, store = Path(os.path.realpath(cwd)), None
        top = root_around(real)
        entries = [self._entry(workspace_id)] if workspace_id else self._registry.entries()
        for entry in entries:
            if entry.workspace.status != "removed" and real.is_relative_to(entry.path):
                is_nested = entry.path in top.parents and (entry.has_git or repository_at(top))
                top, store = (top, None) if is_nested else (entry.path, entry.store)
        ours = [self.home]
        with suppress(Refusal):  # a fork reports it
            ours.append(create.root_of(root))
        return folder_at(top, store, ours)

    def change_files(
        self, cwd: str, workspace_id: str | None, replacements: Sequence[Replacement]
    ) -> None:
        """Write a patch's files through the journal of the project around `cwd`."""
        has_folder = os.path.isdir(cwd)
        root = self.folder_around(cwd, None, workspace_id).root if has_folder else Path("/")
        with self._journal.writing(root):
            self._journal.apply(root, replacements)

    def providers(self) -> list[Offer]:
        return plugins.offers()

    def get(self, workspace_id: str) -> Workspace | None:
        """Return a workspace, or None if its entry is missing or damaged.

        `using` and `problems` report the damage.
        """
        try:
            entry = self._registry.read(workspace_id)
        except Refusal:
            return None
        return entry.now() if entry else None

    def all(self, source_path: str | None = None) -> list[Workspace]:
        """List the workspaces, oldest first. `source_path` may be a folder inside the source."""
        self.recover()
        entries = [moves.followed(entry) for entry in self._registry.entries()]
        unfinished = {name for job, name in self._registry.pending() if job == "make"}
        if source_path is not None:
            wanted = Path(os.path.realpath(source_path.replace("\0", "\ufffd")))
            around = [entry.source for entry in entries if wanted.is_relative_to(entry.source)]
            nearest = max(around, default=None)
            entries = [entry for entry in entries if entry.source == nearest]
        return [entry.now() for entry in entries if entry.workspace.id not in unfinished]

    @contextmanager
    def making(self, request: Request) -> Iterator[Made]:
        """Make a workspace for a thread that the body creates. An exception there removes it."""
        self.recover()
        source = self.folder_around(request.cwd, request.root)
        self.migration.attempt(source.identity)
        with create.making(self._registry, self.snapshots, request, source) as made:
            yield made

    def recover(self) -> None:
        """Undo or finish what a crashed process left. A live one holds the `job` lock."""
        try:
            self._journal.recover()
            pending = self._registry.pending()
        except OSError:
            return
        for job, workspace_id in pending:
            try:
                with closing(self._registry.lock(workspace_id, "job", wait=False)):
                    self._recover(job, workspace_id)
            except BlockingIOError:
                continue
            except (OSError, ValueError, Refusal) as error:
                _log.warning("cannot clear up the workspace of thread %s: %s", workspace_id, error)

    def using(self, workspace_id: str) -> Lock:
        """Lock a workspace against removal, until the lock is closed."""
        with refusing("lock", self._entry(workspace_id).path):
            self._try_to_follow_source(workspace_id)
            lock = self._registry.lock(workspace_id, "turn", shared=True)
        try:
            _require_files(self._entry(workspace_id))
        except BaseException:
            lock.close()
            raise
        return lock

    def diff(self, workspace_id: str, options: DiffOptions = _ALL) -> Diff:
        with (
            self._compared(workspace_id, "compare") as compared,
            self._journal.reading(compared.entry.path),
        ):
            return comparison.diff(compared, options)

    def details(self, workspace: Workspace) -> Details:
        """Measure a workspace, and compare it with its source. It reads both folders."""
        work = None
        if workspace.status == "active":
            with (
                suppress(Refusal),
                self._compared(workspace.id, "compare") as compared,
                self._journal.reading(compared.entry.source),
            ):
                work = remove.work_in(compared)
        is_there = workspace.status != "removed"  # or a newer one may have its path
        return Details(copying.size_of(Path(workspace.path)) if is_there else 0, work)

    def standing(self, workspace_id: str, busy: Iterable[str]) -> Standing:
        """Say what a removal would meet, and change nothing. `busy` is as for `remove`."""
        unmerged, ignored, why, most = None, [], None, limits.WORKSPACE_CHANGES
        with suppress(Refusal), self._compared(workspace_id, "compare") as compared:
            with self._journal.reading(compared.entry.path):
                ignored = sorted(merge.ignored_files(compared))[:most]
            with self._journal.reading(compared.entry.source):
                unmerged = sorted(remove.unmerged_paths(compared))[:most]
        with self._job(workspace_id, "compare") as entry:
            if entry.workspace.status == "removed":  # a newer one may have its path
                return Standing(entry.workspace, [], [], [], None)
            try:
                self._without_turns(entry, busy).close()
                remove.refuse_if_needed(self._registry, entry, force=False)
            except Refusal as refusal:
                why = refusal.message
        forks = [each.now() for each in orphans.forks_of(self._registry, entry)]
        return Standing(entry.now(), unmerged, ignored, forks, why)

    def base(self, workspace_id: str, path: str) -> bytes | None:
        with self._compared(workspace_id, "compare") as compared:
            return comparison.base_file(compared, path)

    def merge(self, workspace_id: str, options: MergeOptions) -> Merge:
        with self._compared(workspace_id, "merge", is_read_only=options.dry_run) as compared:
            parent_id = compared.entry.workspace.source_thread_id
            thread_ids = (workspace_id, *self._stored(options.thread_id, parent_id))
            state = self._registry.state(workspace_id)
            return merge.merge(compared, self._journal, state, options, thread_ids)

    def update(self, workspace_id: str, options: MergeOptions, busy: Iterable[str] = ()) -> Update:
        """Update a workspace, unless a turn is running in it. `busy` is as for `remove`."""
        with (
            self._compared(workspace_id, "update", is_read_only=options.dry_run) as compared,
            closing(self._without_turns(compared.entry, busy)),
        ):
            thread_ids = (workspace_id, *self._stored(options.thread_id))
            return update(compared, self._journal, options, thread_ids)

    @contextmanager
    def undoing(self, workspace_id: str, root: str) -> Iterator[Folder]:
        """Keep other jobs from a workspace while its update or its merge is undone.

        Gives the folder that was changed: the workspace if that is `root`, or else its source.
        """
        with self._job(workspace_id, "undo a change to") as entry:
            if root == entry.workspace.path:
                _require_files(entry)
                yield self._registry.folder(entry, entry.path)
            else:
                others = (each.workspace.path for each in self._registry.entries())
                if root != entry.workspace.source_path and root in others:
                    raise Refusal("source-missing", f"{root}, which it merged into, was removed")
                comparison.require_source(entry)
                yield self._registry.folder(entry, entry.source)

    def bases_of(self, workspace_id: str, store: SnapshotStore) -> dict[str, bases.Base]:
        """Return the bases of a workspace that still has its files. The caller is `undoing`."""
        entry = self._registry.read(workspace_id)
        if entry is None or entry.now().status != "active":
            return {}
        return Comparison(self._registry, entry, store).stored_bases

    def remove(
        self,
        workspace_id: str,
        confirm_path: str,
        force: bool = False,
        busy: Iterable[str] = (),
        discard: bool = False,
    ) -> Removed:
        """Remove a workspace, unless a turn is running in it.

        `busy` are the cwds of running turns, because a thread that was merely started in the folder
        holds no lock. `discard` erases what is kept, also of a workspace that was removed before.
        """
        with self._job(workspace_id, "remove") as entry:
            path, removed = entry.workspace.path, Removed(entry.workspace, None)
            if entry.workspace.status == "removed" and not discard:
                raise Refusal("already-removed", f"the workspace {path} was already removed")
            is_path = os.path.isabs(confirm_path) and "\0" not in confirm_path
            if not (is_path and os.path.realpath(confirm_path) == os.path.realpath(path)):
                message = f"confirmPath is {confirm_path!r}, but the workspace is at {path}"
                raise Refusal("path-mismatch", message)
            if entry.workspace.status != "removed":
                with closing(self._without_turns(entry, busy)):
                    removed = remove.remove(self._registry, self._journal, entry, force=force)
            if discard:
                remove.discard(self._registry, entry)
                removed = Removed(removed.workspace, None)
        for fork in orphans.forks_of(self._registry, entry):
            with suppress(Refusal), self._job(fork.workspace.id, "find the source of"):
                pass  # each job begins by doing so
        if not self._thread_exists(workspace_id):
            OperationLog(self.home).forget(workspace_id)
            self.snapshots.forget_operations([workspace_id])
        self.snapshots.prune()
        return removed

    def retire(self, workspace_id: str) -> list[str]:
        """File a removed workspace under a new id, so that its thread can have another.

        Returns where the things that its removal kept are now.
        """
        with self._job(workspace_id, "replace") as entry:
            if entry.workspace.status != "removed":
                raise Refusal("workspace-exists", f"thread {workspace_id} already has a workspace")
            return remove.retire(self._registry, entry)

    def kept(self) -> list[str]:
        """Say where the work of removed workspaces is kept."""
        said = []
        for entry in self._registry.entries():
            store, workspace_id = unlocked_store(self.home, entry.store), entry.workspace.id
            if store.ref(f"removed/{workspace_id}"):
                how = remove.how_to_recover(store, workspace_id)
                erase = f"`threadfork workspace remove --discard {workspace_id}` erases it"
                said.append(f"{entry.workspace.name}: {how}; {erase}")
            if (folder := self._registry.state(workspace_id) / remove.KEPT).exists():
                said.append(f"{entry.workspace.name}: files or commits are kept in {folder}")
        if self._journal.kept.exists():
            said.append(f"changes that met a save: earlier versions are in {self._journal.kept}")
        return said

    def problems(self) -> list[str]:
        """Describe each damaged workspace and each job that was cut short. Changes nothing."""
        found = []
        for workspace_id in self._registry.ids():
            try:
                entry = self._entry(workspace_id)
                if entry.workspace.status != "removed" and moves.followed(entry) == entry:
                    _require_files(entry)
                    if self.migration.is_done():
                        bases.require_base(unlocked_store(self.home, entry.store), entry)
            except Refusal as refusal:
                found.append(refusal.message)
        for job, workspace_id in self._registry.pending():
            try:
                self._registry.lock(workspace_id, "job", wait=False).close()
            except BlockingIOError:
                continue
            found.append(
                f"the attempt to {job} the workspace of thread {workspace_id} was cut short; "
                "the next server to start clears it up"
            )
        return found + self._journal.abandoned()

    def _entry(self, workspace_id: str) -> Registration:
        if entry := self._registry.read(workspace_id):
            return entry
        raise Refusal("not-a-workspace-fork", f"thread {workspace_id} has no workspace of its own")

    def _stored(self, *thread_ids: str | None) -> list[str]:
        return [each for each in thread_ids if each and self._thread_exists(each)]

    def _without_turns(self, entry: Registration, busy: Iterable[str]) -> Lock:
        """Keep turns out of a workspace, or raise Refusal if one is running."""
        with suppress(BlockingIOError):
            if not any(Path(os.path.realpath(cwd)).is_relative_to(entry.path) for cwd in busy):
                return self._registry.lock(entry.workspace.id, "turn", wait=False)
        message = f"a turn is running in {entry.path}; interrupt it or wait for it to end"
        raise Refusal("workspace-busy", message)

    def _try_to_follow_source(self, workspace_id: str) -> None:
        with suppress(BlockingIOError), self._registry.lock(workspace_id, "job", wait=False):
            self._follow_source(workspace_id)

    def _follow_source(self, workspace_id: str) -> Registration:
        """Update an entry whose source has moved or is removed. The caller holds the `job` lock."""
        known = orphans.adopted(self._registry, self._entry(workspace_id))
        if known.repository and not os.path.isdir(known.repository):
            for parent in self._registry.entries():  # a fork of a fork finds it by its parent
                if parent.path == known.source and parent.workspace.status != "removed":
                    self._try_to_follow_source(parent.workspace.id)
        entry = moves.followed(known)
        if entry != known:
            moves.repair_worktree(entry)
            self._registry.write(entry)
        return entry

    @contextmanager
    def _job(self, workspace_id: str, verb: str) -> Iterator[Registration]:
        with (
            refusing(verb, self._entry(workspace_id).path),
            closing(self._registry.lock(workspace_id, "job")),
        ):
            self._recover("merge", workspace_id)
            self._recover("remove", workspace_id)
            entry = self._follow_source(workspace_id)
            for folder in (entry.source, entry.path):
                with suppress(
                    Refusal
                ):  # it can move the base; whatever needs the folder reports it
                    self._journal.settle(folder)
            if not unlocked_store(self.home, entry.store).ref_names(f"bases/{workspace_id}"):
                self.migration.workspace(entry)
            yield entry

    @contextmanager
    def _compared(
        self, workspace_id: str, verb: str, *, is_read_only: bool = True
    ) -> Iterator[Comparison]:
        with self._job(workspace_id, verb) as entry:
            _require_files(entry)
            with open_store(self.home, entry.store, is_read_only=is_read_only) as store:
                yield Comparison(self._registry, entry, store)

    def _recover(self, job: Job, workspace_id: str) -> None:
        registry = self._registry
        if (entry := registry.begun(job, workspace_id)) is None:
            return
        if not registry.was_begun_here(job, workspace_id):
            if job == "remove":
                registry.write(entry)
            elif not self._thread_exists(workspace_id):
                registry.forget(workspace_id)
        elif job == "merge":
            migrate.undo_old_merge(entry)
        elif job == "remove":
            remove.finish(registry, entry)
        elif job == "name":
            create.roll_back(registry, workspace_id, None)
        elif not (self._thread_exists(workspace_id) and registry.read(workspace_id)):
            create.roll_back(registry, workspace_id, entry)
        registry.end(job, workspace_id)


def _require_files(entry: Registration) -> None:
    workspace = entry.now()
    about = f"the workspace of thread {workspace.id}, {workspace.path},"
    onward = f"`thread/workspace/leave` lets the thread go on in {workspace.source_path}"
    if workspace.status == "removed":
        raise Refusal("workspace-removed", f"{about} was removed; {onward}")
    if workspace.status == "missing":
        fault = "has lost its git repository" if os.path.isdir(entry.path) else "is missing"
        message = f"{about} {fault}; put it back, or else {onward}"
        raise Refusal("workspace-missing", message)
