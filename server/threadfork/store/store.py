"""`Store`: its queries, and every change to a thread. Any thread may call it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from threadfork.history.records import (
    Header,
    NewRecord,
    Note,
    Record,
    Reference,
    SettingsChanged,
    TurnEnded,
)
from threadfork.history.settings import Settings, settings_to_json
from threadfork.refusal import Refusal
from threadfork.store.backend import Backend, Writer
from threadfork.store.cache import Cache
from threadfork.store.disk.delete import DeleteJournal, Deleter, Erased
from threadfork.store.disk.restore_journal import Restore, RestoreJournal
from threadfork.store.disk.writer import Staging
from threadfork.store.fork_points import AtCheckpoint, ForkTarget, find_fork_point
from threadfork.store.index import Index, Indexed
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
        self._restores = RestoreJournal(home)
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

    def fork(self, header: Header, origin: ForkOrigin, *, ephemeral: bool) -> ThreadInfo:
        """Make a fork: a header, and one reference to where its parent's history stops."""
        new_records = list(origin.drafts)
        references = [new.body.target for new in new_records if isinstance(new.body, Reference)]
        header = replace(header, inherits=references[0] if references else None)
        if len(new_records) > len(references):
            # Copied turns keep the settings that they ran under, for forks that cut there.
            new_records.append(NewRecord(SettingsChanged(header.settings)))
            header = replace(header, settings=origin.holder.summary.header.settings)
        self.backend.sync(origin.holder)
        backend: Backend = self._memory if ephemeral else self.backend
        return self._created(*backend.create(header, new_records), on_disk=not ephemeral)

    def claim(self, thread_id: str) -> None:
        """Become the writer of a stored thread, and finish what a crash left open."""
        if thread_id in self._writers:  # the file lock keeps out only other processes
            raise Refusal("thread-has-writer", f"thread {thread_id} already has an active writer")
        with self._claiming(thread_id) as writer:
            if restore := self._restores.get(thread_id):
                self._finish_restore(thread_id, restore)
            summary = self._read(thread_id, lambda rollout: rollout.summary)
            if summary.open_turn_id:
                end = NewRecord(
                    TurnEnded("interrupted"), summary.open_turn_id, summary.updated_at_ms
                )
                writer.append([end], durable=True)

    def release(self, thread_id: str) -> None:
        """Give up the claim. A thread that is only in memory is gone."""
        self._writers.pop(thread_id).close()

    def append(
        self, thread_id: str, new_records: Sequence[NewRecord], *, durable: bool
    ) -> list[Record]:
        return self._writers[thread_id].append(new_records, durable=durable)

    def note(self, thread_id: str, note: Note) -> None:
        self._writers[thread_id].note(note)

    def revert(self, thread_id: str, at: ForkTarget) -> Settings:
        """Take a claimed thread back to a point, and return its settings.

        They stay as they are now, but for the tools that the dropped turns selected.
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
        settings = replace(now, selected_tools=then.selected_tools)
        change = [NewRecord(SettingsChanged(settings_to_json(settings)))] if settings != now else []
        self.append(thread_id, [NewRecord(reference), *change], durable=True)
        return settings

    def restore(
        self, thread_id: str, at: AtCheckpoint, kept: Header, origin: ForkOrigin, *, ephemeral: bool
    ) -> tuple[ThreadInfo, Settings]:
        """Keep a claimed thread as the fork `kept`, and take it back to a checkpoint.

        Returns the fork, which stays claimed only if it is ephemeral, and the thread's settings.
        """
        if ephemeral:
            info = self.fork(kept, origin, ephemeral=True)
            with self._claiming(kept.id, self._writers[kept.id]):
                return info, self.revert(thread_id, at)
        restore = Restore(at.checkpoint_id, kept.id, self._last_seq(thread_id))
        self._restores.begin(thread_id, restore)
        with ExitStack() as on_exit:
            on_exit.callback(self._restores.end, thread_id)
            info = self.fork(kept, origin, ephemeral=False)
            on_exit.callback(self.release, kept.id)
            return info, self.revert(thread_id, at)

    def finish_restores(self) -> None:
        """Finish the restores of servers that have died. Call it before any thread is claimed."""
        for thread_id in self._restores.thread_ids():
            with suppress(Refusal):  # its server is still at work, or the thread is gone
                self.claim(thread_id)
                self.release(thread_id)

    def _finish_restore(self, thread_id: str, restore: Restore) -> None:
        with suppress(Refusal):  # the checkpoint has been lost since, and the thread must open
            if self.info(restore.kept_id) and self._last_seq(thread_id) == restore.last_seq:
                self.revert(thread_id, AtCheckpoint(restore.checkpoint_id))
        self._restores.end(thread_id)

    def _last_seq(self, thread_id: str) -> int:
        return self._read(thread_id, lambda rollout: rollout.last_seq)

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
