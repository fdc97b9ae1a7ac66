"""The store's face: what the thread manager can ask of a home. Any thread may call it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from threadfork.history.outline import Summary
from threadfork.history.records import (
    Draft,
    FilesSeen,
    Gap,
    Header,
    Jump,
    Note,
    Record,
    SettingsChanged,
    Tally,
    TurnEnded,
)
from threadfork.history.settings import Settings, settings_to_json
from threadfork.history.turns import Turn
from threadfork.refusal import Refusal
from threadfork.store import layout
from threadfork.store.blobs import Blobs
from threadfork.store.bulletin import Bulletin
from threadfork.store.catalog import Catalog
from threadfork.store.checkpoints import Checkpoint, find_checkpoint
from threadfork.store.cuts import At, Cut, files_at, find_cut, inheritance
from threadfork.store.erasing import Erased, Eraser
from threadfork.store.inbox import Inbox
from threadfork.store.index import Index, ThreadQuery
from threadfork.store.info import ThreadInfo as ThreadInfo
from threadfork.store.lineage import Lineage
from threadfork.store.locks import Locks
from threadfork.store.pages import (
    Page,
    PageQuery,
    TurnItem,
    checkpoints_page,
    items_page,
    turns_page,
)
from threadfork.store.rollout import Rollout
from threadfork.store.todo import Todo
from threadfork.store.writing import Writer
from threadfork.values import frozen

if TYPE_CHECKING:
    from threadfork.store.search import Search

T = TypeVar("T")


@frozen
class ForkPoint:
    """What a fork at some cut would begin with."""

    drafts: Sequence[Draft]
    settings: Settings
    tally: Tally
    cut: Cut
    parent: Summary

    @property
    def last_turn_id(self) -> str | None:
        return self.tally.last_turn_id

    @property
    def holder(self) -> Rollout:
        return self.cut.rollout

    def emptied(self) -> "ForkPoint":
        return replace(self, drafts=(), tally=Tally())


class Store:
    def __init__(self, home: Path, index: Index | None = None) -> None:
        self.home = home
        self.locks = Locks(home)
        self.blobs = Blobs(home)
        self.catalog = Catalog(home, self.locks, self.blobs, index)
        self._search: Search | None = None
        self._search_mutex = threading.Lock()
        self.bulletin = Bulletin(home)
        self.inbox = Inbox(home)
        self._writers: dict[str, Writer] = {}
        self._pinned: dict[str, str] = {}  # the family of each ephemeral fork of a stored thread

    def close(self) -> None:
        self.bulletin.close()
        if self._search:
            self._search.close()
        self.catalog.close()
        self.locks.close()

    @property
    def search(self) -> "Search":
        """Loaded on first use, which keeps it out of the server's start."""
        from threadfork.store.search import Search

        with self._search_mutex:
            self._search = self._search or Search(self.catalog)
            return self._search

    # Reading

    def info(self, thread_id: str) -> ThreadInfo | None:
        def read() -> ThreadInfo | None:
            rollout = self.catalog.find(thread_id)
            return (
                self._infos([rollout])[0]
                if rollout and not rollout.summary.header.deleted
                else None
            )

        return self.catalog.reading(read)

    def infos(self, thread_ids: Sequence[str]) -> list[ThreadInfo]:
        """In order, without those that are gone or cannot be read."""

        def read() -> list[ThreadInfo]:
            found = map(self.catalog.find_readable, thread_ids)
            return self._infos([each for each in found if each and not each.summary.header.deleted])

        return self.catalog.reading(read)

    def has_file(self, thread_id: str) -> bool:
        return bool(self.catalog.shelves.copies(thread_id))

    def catch_up(self) -> None:
        """Check the index against the files now, so that the first list need not."""
        if self.catalog.paths():
            self.catalog.reading(self.catalog.catch_up)

    def select(self, query: ThreadQuery) -> list[ThreadInfo]:
        return self.catalog.reading(lambda: self._infos(self.catalog.select(query)))

    def family(self, thread_id: str) -> list[ThreadInfo]:
        """The thread's family, in no order. Ephemeral relatives are left out."""

        def read(rollout: Rollout) -> list[ThreadInfo]:
            family_id = rollout.summary.header.family_id
            unstored = [
                other
                for other in self.catalog.in_memory()
                if other.summary.header.family_id == family_id and other.indexed.stamp.path
            ]
            members = [rollout, *unstored, *self.catalog.family(family_id)]
            return self._infos(list({member.id: member for member in members}.values()))

        return self._read(thread_id, read)

    def settings(self, info: ThreadInfo) -> Settings:
        return self.blobs.settings(info.id, info.summary.settings)

    def turns(self, thread_id: str, query: PageQuery, running_turn_id: str | None) -> Page[Turn]:
        """`running_turn_id` is this process's; another's is known by its lock."""

        def read(rollout: Rollout) -> Page[Turn]:
            running, open_turn_id = running_turn_id, rollout.summary.open_turn_id
            if open_turn_id and not running and self.locks.claimed_elsewhere(thread_id):
                running = open_turn_id
            return turns_page(Lineage(self.catalog, rollout), query, running)

        return self._read(thread_id, read)

    def items(self, thread_id: str, query: PageQuery, turn_id: str | None) -> Page[TurnItem]:
        return self._read(
            thread_id, lambda rollout: items_page(Lineage(self.catalog, rollout), query, turn_id)
        )

    def history(self, thread_id: str) -> tuple[list[Record], list[Gap]]:
        """What the model's context is made from, and the gaps in it that are not accepted."""

        def read(rollout: Rollout) -> tuple[list[Record], list[Gap]]:
            lineage = Lineage(self.catalog, rollout)
            records = lineage.records()
            return records, lineage.unrepaired(records)

        return self._read(thread_id, read)

    def checkpoints(self, thread_id: str, after_id: str | None, limit: int) -> Page[Checkpoint]:
        return self._read(
            thread_id, lambda r: checkpoints_page(Lineage(self.catalog, r), after_id, limit)
        )

    def checkpoint(self, thread_id: str, checkpoint_id: str) -> Checkpoint:
        return self._read(
            thread_id, lambda r: find_checkpoint(Lineage(self.catalog, r), checkpoint_id)
        )

    def files(self, thread_id: str, at: At) -> tuple[FilesSeen | None, bool]:
        """As `cuts.files_at`."""
        return self._read(
            thread_id, lambda r: files_at(self.catalog, find_cut(self.catalog, r, at))
        )

    def fork_point(self, thread_id: str, at: At) -> ForkPoint:
        """Hold `locks.no_deletes` from here until the fork is made."""

        def read(rollout: Rollout) -> ForkPoint:
            cut = find_cut(self.catalog, rollout, at)
            settings = self.blobs.settings(cut.rollout.id, cut.rollout.settings_at(cut.seq))
            _, tally = cut.rollout.state_at(cut.seq)
            drafts = inheritance(self.catalog, cut)
            return ForkPoint(drafts, settings, tally, cut, rollout.summary)

        return self._read(thread_id, read)

    def check_cut(self, thread_id: str, at: At) -> None:
        """Refuse a turn or a checkpoint that is not in the thread's history."""
        self._read(thread_id, lambda rollout: find_cut(self.catalog, rollout, at))

    # Writing, for which a thread must be claimed. Starting or forking one claims it.

    def start(self, header: Header, *, ephemeral: bool) -> None:
        path = "" if ephemeral else layout.live_path(header.id, header.created_at_ms)
        with self._claiming(header.id, lock=not ephemeral) as writer:
            writer.create_in_memory(header, (), path)

    def fork(self, header: Header, point: ForkPoint, *, ephemeral: bool) -> None:
        drafts = list(point.drafts)
        references = [draft.body.target for draft in drafts if isinstance(draft.body, Jump)]
        header = replace(header, inherits=references[0] if references else None)
        if len(drafts) > len(references):
            # Copied turns keep the settings that they ran under, for forks that cut there.
            drafts.append(Draft(SettingsChanged(header.settings)))
            header = replace(header, settings=point.holder.summary.header.settings)
        self.catalog.sync(point.holder)
        with self._claiming(header.id, lock=not ephemeral) as writer:
            if ephemeral:
                writer.create_in_memory(header, drafts, "")
                if header.inherits:
                    self._pinned[header.id] = header.family_id
                    self.locks.pin(header.family_id)
            else:
                writer.create(header, drafts, layout.live_path(header.id, header.created_at_ms))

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
        """Needs no claim, and leaves one as it is."""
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
        """Erase what the family's deleted threads hold in vain, and finish earlier erasures."""
        is_due = Todo.exists(self.home)
        if family_id and not is_due:
            is_due = self.catalog.reading(lambda: self.catalog.has_tombstones(family_id))
        return self._erase(family_id, None) if is_due else Erased()

    def _erase(self, family_id: str | None, thread_id: str | None) -> Erased:
        with self.locks.deleting():
            eraser = Eraser(self.catalog, self.blobs, self.locks)
            self.catalog.reading(lambda: eraser.erase(family_id, thread_id))
        if eraser.erased.thread_ids:  # this can take seconds, in which turns must go on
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

    def _read(self, thread_id: str, read: Callable[[Rollout], T]) -> T:
        def attempt() -> T:
            rollout = self.catalog.find(thread_id)
            if rollout is None or rollout.summary.header.deleted:
                raise no_rollout(thread_id)
            return read(rollout)

        return self.catalog.reading(attempt)

    def _infos(self, rollouts: Sequence[Rollout]) -> list[ThreadInfo]:
        known: dict[str, Rollout | None] = {rollout.id: rollout for rollout in rollouts}
        infos = []
        for rollout in rollouts:
            summary = rollout.summary
            preview, prompt = "", None if summary.header.deleted else summary.tally.first_prompt
            if prompt and prompt.thread_id not in known:
                known[prompt.thread_id] = self.catalog.find_readable(prompt.thread_id)
            if prompt and (holder := known[prompt.thread_id]):
                preview = holder.preview_at(prompt.seq)
            path = rollout.indexed.stamp.path
            settings = self.blobs.brief_settings(summary.settings)
            absolute = f"{self.home}/{path}" if path else None
            runs = bool(summary.open_turn_id) and self.locks.claimed_elsewhere(rollout.id)
            infos.append(
                ThreadInfo(rollout.indexed, rollout.on_disk, absolute, preview, settings, runs)
            )
        return infos


def no_rollout(thread_id: str) -> Refusal:
    return Refusal("thread-not-found", f"no rollout found for thread id {thread_id}")
