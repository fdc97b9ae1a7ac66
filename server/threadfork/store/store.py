"""The store's face: its queries, and every change to a thread. Any thread may call it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from threadfork.history.records import (
    Draft,
    Header,
    Jump,
    Note,
    Record,
    SettingsChanged,
    TurnEnded,
)
from threadfork.history.settings import Settings, settings_to_json
from threadfork.store import layout
from threadfork.store.bulletin import Bulletin
from threadfork.store.cuts import At, find_cut
from threadfork.store.erasing import Erased, Eraser
from threadfork.store.inbox import Inbox
from threadfork.store.index import Index
from threadfork.store.info import ThreadInfo
from threadfork.store.queries import ForkPoint, Queries
from threadfork.store.rollout import Rollout
from threadfork.store.search import Search
from threadfork.store.todo import Todo
from threadfork.store.writing import Writer


class Store(Queries):
    """To change a thread, claim it. Starting or forking one claims it."""

    def __init__(self, home: Path, index: Index | None = None) -> None:
        super().__init__(home, index)
        self.search = Search(self.catalog)
        self.bulletin = Bulletin(home)
        self.inbox = Inbox(home)
        self._writers: dict[str, Writer] = {}
        self._pinned: dict[str, str] = {}  # the family of each ephemeral fork of a stored thread

    def close(self) -> None:
        self.bulletin.close()
        self.search.close()
        self.catalog.close()
        self.locks.close()

    def clear_caches(self) -> None:
        """Drop all cached text from memory, as after another server has deleted a thread."""
        self.catalog.clear_caches()
        self.search.clear_cache()

    def start(self, header: Header, *, ephemeral: bool) -> ThreadInfo:
        path = "" if ephemeral else layout.live_path(header.id, header.created_at_ms)
        with self._claiming(header.id, lock=not ephemeral) as writer:
            writer.create_in_memory(header, (), path)
            return self._read(header.id, lambda rollout: self._infos([rollout])[0])

    def fork(self, header: Header, point: ForkPoint, *, ephemeral: bool) -> ThreadInfo:
        drafts = list(point.drafts)
        references = [draft.body.target for draft in drafts if isinstance(draft.body, Jump)]
        header = replace(header, inherits=references[0] if references else None)
        if len(drafts) > len(references):
            # Copied turns keep the settings that they ran under, for forks that cut there.
            drafts.append(Draft(SettingsChanged(header.settings)))
            header = replace(header, settings=point.holder.summary.header.settings)
        self.catalog.sync(point.holder)
        with self._claiming(header.id, lock=not ephemeral) as writer:
            if not ephemeral:
                path = layout.live_path(header.id, header.created_at_ms)
                made = writer.create(header, drafts, path)
                return self.catalog.reading(lambda: self._info(made, {}, on_disk=True))
            writer.create_in_memory(header, drafts, "")
            if header.inherits:
                self._pinned[header.id] = header.family_id
                self.locks.pin(header.family_id)
            return self._read(header.id, lambda rollout: self._infos([rollout])[0])

    def claim(self, thread_id: str) -> None:
        """Become the writer of a stored thread, and end a turn that a crash left open."""
        with self._claiming(thread_id, lock=True) as writer:
            summary = self._read(thread_id, lambda rollout: rollout.summary)
            if summary.open_turn_id:
                end = Draft(TurnEnded("interrupted"), summary.open_turn_id, summary.updated_at_ms)
                writer.append([end], durable=True)

    def release(self, thread_id: str) -> None:
        """Give up the claim. A thread that is only in memory is gone."""
        del self._writers[thread_id]
        self.catalog.forget(thread_id)
        self.locks.release(thread_id)
        if family_id := self._pinned.pop(thread_id, None):
            self.locks.unpin(family_id)

    def append(self, thread_id: str, drafts: Sequence[Draft], *, durable: bool) -> list[Record]:
        return self._writers[thread_id].append(drafts, durable=durable)

    def note(self, thread_id: str, note: Note) -> None:
        self._writers[thread_id].note(note)

    def revert(self, thread_id: str, at: At) -> Settings:
        """The settings stay the user's present ones, but for what the dropped turns selected."""

        def read(rollout: Rollout) -> tuple[Jump, Settings, Settings]:
            cut = find_cut(self.catalog, rollout, at)
            then, _ = self.blobs.surviving_settings(
                cut.rollout.id, cut.rollout.settings_at(cut.seq)
            )
            return (
                cut.jump("revert"),
                then,
                self.blobs.settings(thread_id, rollout.summary.settings),
            )

        jump, then, now = self._read(thread_id, read)
        settings = replace(now, selected_tools=then.selected_tools)
        change = [Draft(SettingsChanged(settings_to_json(settings)))] if settings != now else []
        self.append(thread_id, [Draft(jump), *change], durable=True)
        return settings

    def move(self, thread_id: str, *, archived: bool) -> None:
        self._writers[thread_id].move(archived=archived)

    def delete(self, thread_id: str) -> Erased:
        """Erase the thread, but for what its forks inherit. It needs no claim, and keeps one."""
        unclaimed = thread_id not in self._writers
        with self._claiming(thread_id, lock=True) if unclaimed else nullcontext():
            family_id = self._read(thread_id, lambda rollout: rollout.summary.header.family_id)
            erased = self._erase(family_id, thread_id)
        if unclaimed:
            self.release(thread_id)
        self.inbox.discard(thread_id, self.inbox.letters(thread_id))
        if thread_id in erased.thread_ids:
            self.bulletin.post("deleted", thread_id)
        return erased

    def tidy(self, family_id: str | None) -> Erased:
        """Erase the records of deleted threads that no fork inherits any more.

        It also finishes the deletes that were cut short.
        """
        is_due = Todo.exists(self.home)
        if family_id and not is_due:
            is_due = self.catalog.reading(lambda: bool(self.catalog.tombstones(family_id)))
        return self._erase(family_id, None) if is_due else Erased()

    def _erase(self, family_id: str | None, thread_id: str | None) -> Erased:
        self.catalog.reading(self.catalog.make_sure)  # every turn would wait for it under the lock
        with self.locks.deleting():
            eraser = Eraser(self.catalog, self.blobs, self.locks)
            self.catalog.reading(lambda: eraser.erase(family_id, thread_id))
        if eraser.erased.thread_ids:  # this can take seconds, in which turns must go on
            self.catalog.clear_caches()
            self.search.forget(eraser.erased.thread_ids)
            self.catalog.reading(self.catalog.scrub)
        with self.locks.deleting():
            eraser.finish()
        return eraser.erased

    @contextmanager
    def _claiming(self, thread_id: str, *, lock: bool) -> Iterator[Writer]:
        if lock:
            self.locks.claim(thread_id)
        writer = self._writers[thread_id] = Writer(
            self.catalog, self.blobs, self.locks, self.bulletin, thread_id
        )
        try:
            yield writer
        except BaseException:
            self.release(thread_id)
            raise
