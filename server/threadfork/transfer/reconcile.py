"""Decides what a source's thread does to the home: nothing, a new thread, more turns, or a fork."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal, NamedTuple

from threadfork import __version__, limits
from threadfork.history.records import Header, Named
from threadfork.history.settings import Settings
from threadfork.store import layout
from threadfork.store.rollout import Rollout
from threadfork.store.store import Store
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.source import Conversation, Source, backwards
from threadfork.transfer.values import derived_id
from threadfork.transfer.writer import (
    ImportState,
    ImportWriter,
    KnownTurns,
    import_state_of,
    usable_cwd,
)

Status = Literal["imported", "updated", "unchanged", "failed"]

Hold = Callable[[str], None]
"""Keeps other imports from a thread id."""


class WriterNeeded(Exception):
    """Nothing was changed. Become this thread's writer, and try again."""

    def __init__(self, thread_id: str) -> None:
        super().__init__(thread_id)
        self.thread_id = thread_id


class Change(NamedTuple):
    thread_id: str
    what: Literal["extended", "renamed", "archived", "unarchived"]


@dataclass(slots=True)
class Merger:
    """Of one family. With `dry_run` it decides the same, and writes nothing."""

    store: Store
    places: KnownTurns
    reader: Reader
    settings: Settings
    find: Callable[[str, int | None], Rollout | None]  # by id, and the time in its file's name
    dry_run: bool
    started: list[str]  # the ids of new threads are added here
    changes: list[Change] = field(default_factory=list)

    def merge(
        self, source: Source, conversation: Conversation, writing: Collection[str], hold: Hold
    ) -> tuple[str, Status]:
        tip = conversation.tip
        new = ImportState(
            tip.key if tip else "",
            0,
            conversation.updated_at_ms,
            conversation.name,
            source.archived,
        )
        copies, free_id = self._copies(source, hold)
        for rollout in reversed(copies):
            old = import_state_of(rollout)
            if old and old.key == new.key:
                return rollout.id, self._update(rollout, old, new, None, writing)
        if not copies:
            self._create(free_id, source, conversation, new)
            return free_id, "imported"
        rollout = copies[-1]
        old = self._last_shared(rollout, source, conversation, new)
        if old is None:
            return rollout.id, "unchanged"
        if not self.store.has_grown(rollout, old.seq):
            return rollout.id, self._update(rollout, old, new, conversation, writing)
        self.reader.warn(
            f"Thread {rollout.id} went on here as well, so the source's turns are in a fork."
        )
        self.places.learn(rollout)
        self._create(free_id, replace(source, parent_id=rollout.id), conversation, new)
        return free_id, "updated"

    def _copies(self, source: Source, hold: Hold) -> tuple[list[Rollout], str]:
        """The threads that hold this source, oldest first, and the id for one more."""
        copies, thread_id = [], source.thread_id
        for number in count(1):
            hold(thread_id)
            if (rollout := self.find(thread_id, source.created_at_ms)) is None:
                break
            if not rollout.summary.header.deleted:
                copies.append(rollout)
            thread_id = derived_id(source.thread_id, "again", number)
        return copies, thread_id

    def _last_shared(
        self, rollout: Rollout, source: Source, conversation: Conversation, new: ImportState
    ) -> ImportState | None:
        """When the thread and the source were last alike. None if the source has nothing new."""
        old = import_state_of(rollout) or ImportState(seq=-1)

        def has(key: str) -> bool:
            return not key or any(turn.key == key for turn in backwards(conversation.tip))

        if source.is_export:  # its turns may have been made in this very thread
            own = self.places.learn_history(rollout.id)
            if new.key in own:
                return None
            if has(own[-1]):
                return replace(old, key=own[-1], seq=rollout.last_seq)
        if has(old.key):
            return old
        if not conversation.whole:
            self.reader.warn("It was imported before with other turns, which are kept as they are.")
            return None
        if new.updated_at_ms < old.updated_at_ms:
            self.reader.warn("A later state of it was imported before, and is kept.")
            return None
        return old

    def _create(
        self, thread_id: str, source: Source, conversation: Conversation, state: ImportState
    ) -> None:
        if self.dry_run:
            return
        parent_id = source.parent_id if source.parent_id != thread_id else None
        family_id = parent_id or thread_id
        for older_id in filter(None, (*source.needs, parent_id, source.thread_id)):
            if older_id != thread_id and (older := self.find(older_id, None)):
                family_id = older.summary.header.family_id
                self.places.learn(older)
                if source.is_export and not older.summary.header.deleted:
                    self.places.learn_history(older.id)
        header = Header(
            id=thread_id,
            family_id=family_id,
            created_at_ms=source.created_at_ms,
            settings={},
            server_version=__version__,
            forked_from_id=parent_id,
            name=state.name,
            originator=_label(source.originator),
            thread_source=_label(source.thread_source),
        )
        settings = replace(self.settings, cwd=usable_cwd(source.cwd) or self.settings.cwd)
        with self.store.no_deletes():
            writer = ImportWriter(self.store, self.places, self.reader, conversation.tip)
            writer.create(header, settings, state, [source.git_info] if source.git_info else [])
        self.started.append(thread_id)

    def _update(
        self,
        rollout: Rollout,
        old: ImportState,
        new: ImportState,
        grown: Conversation | None,
        writing: Collection[str],
    ) -> Status:
        """A name or an archive state follows the source's, unless the user has changed it."""
        is_archived = layout.is_archived(rollout.indexed.stamp.path)
        renamed = new.name if old.name == rollout.summary.name != new.name else None
        moved = old.archived == is_archived != new.archived
        if not (grown or renamed or moved):
            return "unchanged"
        if self.dry_run:
            return "updated"
        if rollout.id not in writing:
            raise WriterNeeded(rollout.id)
        if grown:
            self.places.learn(rollout)
            with self.store.no_deletes():
                writer = ImportWriter(self.store, self.places, self.reader, grown.tip)
                writer.extend(rollout, old.key, replace(new, name=old.name, archived=old.archived))
            self.changes.append(Change(rollout.id, "extended"))
        if renamed:
            self.store.note(rollout.id, Named(renamed))
            self.changes.append(Change(rollout.id, "renamed"))
        if moved:
            self.store.move(rollout.id, archived=new.archived)
            self.changes.append(Change(rollout.id, "archived" if new.archived else "unarchived"))
        if (renamed or moved) and (stored := self.find(rollout.id, None)):
            state = replace(import_state_of(stored) or old, name=renamed or old.name)
            archived = new.archived if moved else old.archived
            self.store.note(rollout.id, replace(state, archived=archived).as_note())
        return "updated"


def _label(text: str | None) -> str | None:
    return (
        text if text and text.isprintable() and len(text.encode()) <= limits.LABEL_CHARS else None
    )
