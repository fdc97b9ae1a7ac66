"""`Store`: its queries, and every change to a thread. Any thread may call it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from threadfork.history.names import fork_name
from threadfork.history.operations import Operation, summary_records
from threadfork.history.records import (
    SERVER_ENDED,
    Header,
    NewRecord,
    Note,
    Record,
    Reference,
    SettingsChanged,
    TurnEnded,
)
from threadfork.history.settings import Settings, settings_to_json
from threadfork.history.turns import Turn, turn_from
from threadfork.ids import now_ms
from threadfork.refusal import Refusal
from threadfork.store.backend import Backend, Writer
from threadfork.store.cache import Cache
from threadfork.store.comparisons import Comparisons
from threadfork.store.disk.delete import DeleteJournal, Deleter, Erased
from threadfork.store.disk.writer import Staging
from threadfork.store.feeds import Feeds
from threadfork.store.fork_points import AtCheckpoint, AtRecord, AtTurn, ForkTarget, find_fork_point
from threadfork.store.index import Index, Indexed
from threadfork.store.operations import OperationLog
from threadfork.store.pending_context import PendingContext
from threadfork.store.queries import ForkOrigin, Queries, ThreadInfo
from threadfork.store.rollout import Rollout
from threadfork.store.search import Search

__all__ = ["Erased", "Staging", "Store"]

T = TypeVar("T")


class Store(Queries):
    """The one door to stored threads. To change one, claim it; starting or forking claims it."""

    def __init__(self, home: Path, index: Index | None = None) -> None:
        super().__init__(home, index)
        self.search = Search(self.backend)
        self.change_log = self.backend.change_log
        self.pending_context = PendingContext(home)
        self.feeds = Feeds(home)
        self.operations = OperationLog(home)
        self.comparisons = Comparisons(home)
        self._writers: dict[str, Writer] = {}

    def close(self) -> None:
        self.search.close()
        self._memory.close()
        self.backend.close()

    def no_deletes(self) -> AbstractContextManager[None]:
        """Hold this from choosing a fork point until the reference to it is written."""
        return self.locks.no_deletes()

    def importing(self) -> AbstractContextManager[Callable[[str], None]]:
        """Give a function that keeps other imports from a thread id, until the block ends."""
        return self.locks.importing()

    def staging(self, old: Rollout | None = None) -> Staging:
        """Begin to write a whole thread in one go: a new one, or `old` with more lines."""
        return Staging(self.backend, old)

    def set_stopping(self, stopping: bool) -> None:
        """While it is set, indexing gives up, so that it cannot hold up the server's exit."""
        self.backend.stopping = stopping

    def new_cache(self, room: int) -> Cache[T]:
        """Make a cache for anything that holds threads' text. Each delete empties it."""
        return self.backend.new_cache(room)

    def clear_caches(self) -> None:
        """Drop all cached text from memory, as after another server has deleted a thread."""
        self.backend.clear_caches()
        self.search.clear_cache()

    def start(self, header: Header, *, ephemeral: bool) -> ThreadInfo:
        memory = self._memory
        made = memory.create(header, ()) if ephemeral else memory.create_unsaved(header)
        return self._created(*made, on_disk=False)

    def fork(
        self,
        header: Header,
        origin: ForkOrigin,
        *,
        ephemeral: bool,
        copies: Sequence[NewRecord] = (),
    ) -> ThreadInfo:
        """Make a fork: a header, and one reference to where its parent's history stops.

        A rewrite goes on from there with its `copies`.
        """
        new_records = list(origin.drafts)
        references = [new.body.target for new in new_records if isinstance(new.body, Reference)]
        header = replace(header, inherits=references[0] if references else None)
        if len(new_records) > len(references):
            # Copied turns keep the settings that they ran under, for forks that cut there.
            new_records.append(NewRecord(SettingsChanged(header.settings)))
            header = replace(header, settings=origin.holder.summary.header.settings)
        new_records += copies
        self.backend.sync(origin.holder)
        backend: Backend = self._memory if ephemeral else self.backend
        return self._created(*backend.create(header, new_records), on_disk=not ephemeral)

    def claim(self, thread_id: str, settle: Callable[[str], None] | None = None) -> None:
        """Become the writer of a stored thread, and finish what a crash left open.

        `settle` finishes or undoes a change that was cut short in the files of some folder.
        """
        if thread_id in self._writers:  # the file lock keeps out only other processes
            raise Refusal("thread-has-writer", f"thread {thread_id} already has an active writer")
        with self._claiming(thread_id) as writer:
            self._finish_operation(thread_id, settle)
            summary = self._read(thread_id, lambda rollout: rollout.summary)
            due = [each.summary.id for each in self.operations.waiting(thread_id) if each.summary]
            if summary.open_turn_id and summary.open_turn_id not in due:
                self.feeds.discard(thread_id)
                end = NewRecord(
                    TurnEnded("interrupted", SERVER_ENDED),
                    summary.open_turn_id,
                    summary.updated_at_ms,
                )
                writer.append([end], durable=True)
            if due:
                self.add_summaries(thread_id)

    def release(self, thread_id: str) -> None:
        """Give up the claim. A thread that is only in memory is gone."""
        self.operations.of_ephemeral.pop(thread_id, None)
        self._writers.pop(thread_id).close()

    def append(
        self, thread_id: str, new_records: Sequence[NewRecord], *, durable: bool
    ) -> list[Record]:
        return self._writers[thread_id].append(new_records, durable=durable)

    def note(self, thread_id: str, note: Note) -> None:
        self._writers[thread_id].note(note)

    def revert(self, thread_id: str, at: ForkTarget) -> Settings:
        """Take a claimed thread back to a point, and return its settings.

        They stay as they are now, but for the tools that the dropped turns selected, and for when
        the context is next compacted.
        """

        def read(rollout: Rollout) -> tuple[Reference, Settings, Settings]:
            point = find_fork_point(self.backend, rollout, at)
            then, _ = self.blobs.surviving_settings(
                point.rollout.id, point.rollout.settings_at(point.seq)
            )
            return (
                point.reference("revert"),
                then,
                self.blobs.settings(thread_id, rollout.summary.settings),
            )

        reference, then, now = self._read(thread_id, read)
        settings = replace(now, selected_tools=then.selected_tools, size_rule=then.size_rule)
        if isinstance(at, AtCheckpoint):
            settings = replace(settings, size_rule="whole", compact_first=None)
        change = [NewRecord(SettingsChanged(settings_to_json(settings)))] if settings != now else []
        self.append(thread_id, [NewRecord(reference), *change], durable=True)
        return settings

    def carry_out(self, operation: Operation, *, has_files: bool) -> Settings:
        """Move a claimed thread's history as an operation says, log it, and return the settings.

        With `has_files`, the operation was decided when its files were written.
        """
        thread_id = operation.thread_id
        if self._memory.find(thread_id):
            settings = self._move_history(operation)
            self.operations.of_ephemeral.setdefault(thread_id, []).append(operation)
            return settings
        try:
            if not has_files:
                self.operations.decide(operation)
            settings = self._move_history(operation)
        except BaseException:
            if has_files:  # those can still be undone
                self.operations.finish(operation)
            self.operations.withdraw(thread_id)
            raise
        with suppress(OSError):  # the next claim does it
            self.operations.finish(operation)
        return settings

    def add_summaries(self, thread_id: str) -> list[Turn]:
        """Append to a claimed, idle thread the turns of the merges that wait for it."""
        added = []
        for merge in self.operations.waiting(thread_id):
            if lacking := self._read(thread_id, partial(_records_to_add, merge)):
                records = self.append(thread_id, lacking, durable=True)
                added.append(turn_from(str(records[0].turn_id), records))
            self.operations.stop_waiting(merge)
        return added

    def finish_operations(self) -> None:
        """Finish the operations of servers that have died. Call it before any thread is claimed."""
        for thread_id in self.operations.unfinished_thread_ids():
            with suppress(Refusal):  # its server is still at work, or the thread is gone
                self.claim(thread_id)
                self.release(thread_id)

    def _finish_operation(self, thread_id: str, settle: Callable[[str], None] | None) -> None:
        if settle and (draft := self.operations.draft(thread_id)) and draft.files:
            settle(draft.files.root)
        if (operation := self.operations.unfinished(thread_id)) and operation.history:
            with suppress(Refusal):  # the point has been lost since, and the thread must open
                if self.last_seq(thread_id) == operation.history.last_seq:
                    self._move_history(operation)
            self.operations.finish(operation)

    def _move_history(self, operation: Operation) -> Settings:
        thread_id, move = operation.thread_id, operation.history
        assert move
        at: ForkTarget = AtRecord(move.seq)
        if move.turn_id is not None:
            at = AtTurn("before", move.turn_id)
        elif move.checkpoint_id is not None:
            at = AtCheckpoint(move.checkpoint_id)
        if move.kept_id and not self.find(move.kept_id):
            self._keep(thread_id, move.kept_id, f"before {operation.kind}")
        return self.revert(thread_id, at)

    def _keep(self, thread_id: str, kept_id: str, name: str) -> None:
        """Fork a thread as it is. The fork stays claimed only if it is ephemeral."""
        with self.no_deletes():
            origin = self.fork_origin(thread_id, None)
            header = replace(
                origin.parent.header,
                id=kept_id,
                created_at_ms=now_ms(),
                settings=settings_to_json(origin.settings),
                forked_from_id=thread_id,
                forked_at_turn_id=origin.last_turn_id,
                name=fork_name(origin.parent.name, name),
                parent_thread_id=None,
            )
            is_ephemeral = bool(self._memory.find(thread_id))
            self.fork(header, origin, ephemeral=is_ephemeral)
        if not is_ephemeral:
            self.release(kept_id)

    def move(self, thread_id: str, *, archived: bool) -> None:
        self._writers[thread_id].set_archived(archived)

    def delete(self, thread_id: str) -> Erased:
        """Erase the thread, but for what its forks inherit. It needs no claim, and keeps one.

        A thread that is only in memory has nothing to erase, and goes with its `release`.
        """
        if self._memory.find(thread_id):
            return Erased()
        unclaimed = thread_id not in self._writers
        with self._claiming(thread_id) if unclaimed else nullcontext():
            family_id = self._read(thread_id, lambda rollout: rollout.summary.header.family_id)
            erased = self._erase(family_id, thread_id)
        if unclaimed:
            self.release(thread_id)
        self.feeds.discard(thread_id)
        self.pending_context.discard(thread_id, self.pending_context.waiting(thread_id))
        if thread_id in erased.thread_ids:
            self.change_log.post("deleted", thread_id)
        return erased

    def collect_garbage(self, family_id: str | None) -> Erased:
        """Erase the records of deleted threads that no fork inherits any more.

        It also finishes the deletes that were cut short.
        """
        is_due = DeleteJournal.exists(self.home)
        if family_id and not is_due:
            is_due = self.backend.reading(lambda: bool(self.backend.tombstones(family_id)))
        return self._erase(family_id, None) if is_due else Erased()

    def _erase(self, family_id: str | None, thread_id: str | None) -> Erased:
        self.backend.reading(self.backend.make_sure)  # every turn would wait for it under the lock
        with self.locks.deleting():
            deleter = Deleter(self.backend, self._memory.all)
            self.backend.reading(lambda: deleter.erase(family_id, thread_id))
        if deleter.erased.thread_ids:  # this can take seconds, in which turns must go on
            self.backend.clear_caches()
            for each in deleter.erased.thread_ids:
                self.operations.forget(each)
                self.comparisons.forget(each)
            self.search.forget(deleter.erased.thread_ids)
            self.backend.reading(self.backend.scrub)
        with self.locks.deleting():
            deleter.finish()
        return deleter.erased

    def _created(self, writer: Writer, indexed: Indexed, *, on_disk: bool) -> ThreadInfo:
        with self._claiming(indexed.summary.header.id, writer):
            return self.backend.reading(lambda: self._info(indexed, {}, on_disk=on_disk))

    @contextmanager
    def _claiming(self, thread_id: str, writer: Writer | None = None) -> Iterator[Writer]:
        """Keep a writer for the thread, unless the block fails."""
        writer = self._writers[thread_id] = writer or self.backend.lease(thread_id)
        try:
            yield writer
        except BaseException:
            self.release(thread_id)
            raise


def _records_to_add(merge: Operation, rollout: Rollout) -> list[NewRecord]:
    """The records of a merge's turn that a rollout lacks. A crash may have left the first ones."""
    assert merge.summary
    if (span := rollout.turn_span(merge.summary.id, 1, rollout.last_seq)) is None:
        return summary_records(merge, rollout.summary.tally)
    if rollout.summary.open_turn_id != span.turn_id:
        return []
    return summary_records(merge, rollout.state_at(span.first - 1)[1])[span.records :]
