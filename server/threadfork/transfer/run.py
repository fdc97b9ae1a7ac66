"""Takes the sources of a plan into a home, one at a time."""

import logging
from collections.abc import Callable, Collection
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from threadfork import jsontext, limits
from threadfork.history.names import fork_name
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.store import layout
from threadfork.store.rollout import Rollout
from threadfork.store.store import Store
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.plan import Plan, cause_of
from threadfork.transfer.reconcile import Change, Hold, Merger, WriterNeeded
from threadfork.transfer.source import Conversation, Source
from threadfork.transfer.values import derived_id
from threadfork.transfer.writer import KnownTurns

log = logging.getLogger(__name__)


class Import:
    """Call `take` for a family's sources in order, and at last `close`. Every call blocks."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        plan: Plan,
        *,
        dry_run: bool,
        on_read: Callable[[int], None],
    ) -> None:
        self._roots, self._results = plan.roots, plan.by_id
        self.started: list[str] = []
        self._store = store
        self._dry_run = dry_run
        self._on_read = on_read
        self._settings = settings
        self._stored_ids = store.stored_ids()
        self._root: str | None = None
        self._merger = self._new_merger()

    def take(self, source: Source, writing: Collection[str] = ()) -> list[Change]:
        """Raises WriterNeeded if a thread must change that is not among those in `writing`."""
        if self._roots[source.thread_id] != self._root:
            self.close()
            self._root, self._merger = self._roots[source.thread_id], self._new_merger()
        merger, result = self._merger, self._results[source.thread_id]
        for duplicate in source.duplicates:
            merger.reader.warn(f"{duplicate} has the same id and is no larger, so it was not read.")
        try:
            conversation = source.read(merger.reader)
            with nullcontext(lambda _: None) if self._dry_run else self._store.importing() as hold:
                self._merge(source, conversation, writing, hold)
        except WriterNeeded:
            raise
        except (Refusal, OSError) as error:
            self._fail(source, cause_of(error))
        except Exception as error:
            log.debug("the import of %s failed", source.path, exc_info=True)
            self._fail(source, f"it holds something unexpected ({type(error).__name__}: {error})")
        result.warnings, merger.reader.warnings = list(merger.reader.warnings), {}
        changes, merger.changes = merger.changes, []
        return changes

    def take_claiming(self, source: Source) -> None:
        """As `take`, for a caller with no thread loaded: it claims each thread that must change."""
        writing: set[str] = set()
        with ExitStack() as claims:
            while True:
                try:
                    self.take(source, writing)
                    return
                except WriterNeeded as needed:
                    thread_id = needed.thread_id
                try:
                    self._store.claim(thread_id)
                except Refusal as refusal:
                    self.postpone(source, refusal)
                    return
                claims.callback(self._store.release, thread_id)
                writing.add(thread_id)

    def postpone(self, source: Source, refusal: Refusal) -> None:
        """Fail a source because the caller could not become its thread's writer."""
        self._merger.reader.warnings = {}
        self._fail(source, f"{refusal.message}; import it again once that thread is closed")

    def close(self) -> None:
        self._merger.reader.close()

    def _fail(self, source: Source, cause: str) -> None:
        result = self._results[source.thread_id]
        result.status, result.error = "failed", f"{source.path}: {cause}"

    def _merge(
        self, source: Source, conversation: Conversation, writing: Collection[str], hold: Hold
    ) -> None:
        result, name = self._results[source.thread_id], _fitted(conversation.name)
        fitted = replace(conversation, name=name)
        thread_id, status = self._merger.merge(source, fitted, writing, hold)
        self._stored_ids.add(thread_id)
        result.thread_id, result.name, result.branch_thread_ids = thread_id, name, []
        if result.status == "failed":  # else this is a second try, as the writer of a branch
            result.status = status
        for label, tip in conversation.branches:
            branch_id = derived_id(source.thread_id, "branch", label)
            branch = replace(source, thread_id=branch_id, parent_id=thread_id)
            named = replace(conversation, tip=tip, name=fork_name(name, "side branch"))
            branch_id, status = self._merger.merge(branch, named, writing, hold)
            self._stored_ids.add(branch_id)
            result.branch_thread_ids.append(branch_id)
            if result.status == "unchanged" != status:
                result.status = "updated"

    def _new_merger(self) -> Merger:
        store, reader = self._store, Reader(self._on_read)
        places = KnownTurns(store, reader.scratch)
        return Merger(
            store, places, reader, self._settings, self._find, self._dry_run, self.started
        )

    def _find(self, thread_id: str, created_at_ms: int | None) -> Rollout | None:
        """The store lists every folder to be sure that a thread is missing. This does not."""
        if thread_id not in self._stored_ids:
            live = layout.live_path(thread_id, created_at_ms or 0)  # from another import just now
            if not any((self._store.home / p).exists() for p in (live, layout.archive_path(live))):
                return None
        return self._store.find(thread_id)


def _fitted(name: str | None) -> str | None:
    name = (name or "").strip()[: limits.NAME_BYTES]
    while len(jsontext.dumps(name)) > limits.NAME_BYTES:
        name = name[:-1]
    return name or None
