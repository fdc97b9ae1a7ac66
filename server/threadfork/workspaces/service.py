"""`Workspaces`, the one entry point for making, comparing, merging and removing workspaces."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from threadfork.files.access import refusing
from threadfork.refusal import Refusal
from threadfork.system.locks import Lock
from threadfork.workspaces import create, diff, merge, remove
from threadfork.workspaces.create import Made, Request
from threadfork.workspaces.diff import Ledger
from threadfork.workspaces.providers import plugins
from threadfork.workspaces.providers.plugins import Offer
from threadfork.workspaces.registry import Job, Registration, Registry
from threadfork.workspaces.workspace import Change, Diff, Merge, Removed, Workspace

__all__ = ["Change", "Diff", "Made", "Merge", "Removed", "Request", "Workspaces"]

_log = logging.getLogger(__name__)


class Workspaces:
    """The workspaces of one home.

    Each has two locks. Turns share `turn`, and a diff, a merge or a removal takes `job`.
    """

    def __init__(self, home: Path, thread_exists: Callable[[str], bool]) -> None:
        self._registry = Registry(home.absolute())
        self._thread_exists = thread_exists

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
        entries = self._registry.entries()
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
        with create.making(self._registry, request) as made:
            yield made

    def recover(self) -> None:
        """Undo or finish what a crashed process left. A live one holds the `job` lock."""
        try:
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
            lock = self._registry.lock(workspace_id, "turn", shared=True)
        try:
            _require_files(self._entry(workspace_id))
        except BaseException:
            lock.close()
            raise
        return lock

    def diff(self, workspace_id: str) -> Diff:
        with self._job(workspace_id, "compare") as ledger:
            _require_files(ledger.entry)
            return diff.diff(ledger)

    def base(self, workspace_id: str, path: str) -> bytes | None:
        with self._job(workspace_id, "compare") as ledger:
            _require_files(ledger.entry)
            return diff.base_file(ledger, path)

    def merge(self, workspace_id: str, dry_run: bool = False) -> Merge:
        with self._job(workspace_id, "merge") as ledger:
            _require_files(ledger.entry)
            return merge.merge(ledger, self._registry, dry_run=dry_run)

    def remove(
        self, workspace_id: str, confirm_path: str, force: bool = False, busy: Iterable[str] = ()
    ) -> Removed:
        """Remove a workspace, unless a turn is running in it.

        `busy` are the cwds of running turns, because a thread that was merely started in the folder
        holds no lock.
        """
        with self._job(workspace_id, "remove") as ledger:
            path = ledger.entry.workspace.path
            if ledger.entry.workspace.status == "removed":
                raise Refusal("already-removed", f"the workspace {path} was already removed")
            is_path = os.path.isabs(confirm_path) and "\0" not in confirm_path
            if not (is_path and os.path.realpath(confirm_path) == os.path.realpath(path)):
                message = f"confirmPath is {confirm_path!r}, but the workspace is at {path}"
                raise Refusal("path-mismatch", message)
            message = f"a turn is running in {path}; interrupt it or wait for it to end"
            if any(Path(os.path.realpath(cwd)).is_relative_to(path) for cwd in busy):
                raise Refusal("workspace-busy", message)
            try:
                lock = self._registry.lock(workspace_id, "turn", wait=False)
            except BlockingIOError:
                raise Refusal("workspace-busy", message) from None
            with closing(lock):
                return remove.remove(ledger, self._registry, force=force)

    def problems(self) -> list[str]:
        """Describe each damaged workspace and each job that was cut short. Changes nothing."""
        found = []
        for workspace_id in self._registry.ids():
            try:
                entry = self._entry(workspace_id)
                if entry.workspace.status != "removed":
                    _require_files(entry)
                    self._ledger(entry).base()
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
        return found

    def _entry(self, workspace_id: str) -> Registration:
        if entry := self._registry.read(workspace_id):
            return entry
        raise Refusal("not-a-workspace-fork", f"thread {workspace_id} has no workspace of its own")

    def _ledger(self, entry: Registration) -> Ledger:
        return Ledger(entry, self._registry.state(entry.workspace.id))

    @contextmanager
    def _job(self, workspace_id: str, verb: str) -> Iterator[Ledger]:
        with (
            refusing(verb, self._entry(workspace_id).path),
            closing(self._registry.lock(workspace_id, "job")),
        ):
            self._recover("merge", workspace_id)
            self._recover("remove", workspace_id)
            yield self._ledger(self._entry(workspace_id))

    def _recover(self, job: Job, workspace_id: str) -> None:
        registry = self._registry
        if (entry := registry.begun(job, workspace_id)) is None:
            return
        if job == "merge":
            merge.Swap(entry.source, workspace_id).settle()
        elif job == "remove":
            remove.finish(self._ledger(entry), registry)
        elif job == "name":
            create.roll_back(registry, workspace_id, None)
        elif not self._thread_exists(workspace_id):
            create.roll_back(registry, workspace_id, entry)
        registry.end(job, workspace_id)


def _require_files(entry: Registration) -> None:
    workspace = entry.now()
    about = f"the workspace of thread {workspace.id}, {workspace.path},"
    onward = f"fork the thread with a `cwd`, such as {workspace.source_path}, to go on"
    if workspace.status == "removed":
        raise Refusal("workspace-removed", f"{about} was removed; {onward}")
    if workspace.status == "missing":
        fault = "has lost its git repository" if os.path.isdir(entry.path) else "is missing"
        message = f"{about} {fault}; put it back, or remove the workspace and {onward}"
        raise Refusal("workspace-missing", message)
