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
from threadfork.transfer import mending
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.source import Source
from threadfork.transfer.turns import Conversation
from threadfork.transfer.values import derived_id
from threadfork.transfer.writer import (
    READING,
    ImportState,
    ImportWriter,
    KnownTurns,
    import_state_of,
    usable_cwd,
)

_MISREAD = "misread"  # in place of the key of a thread whose turns the source does not have

Status = Literal["imported", "updated", "unchanged", "failed"]

Hold = Callable[[str], None]
"""Keeps other imports from a thread id."""


class WriterNeeded(Exception):
    """Nothing was changed. Become this thread's writer, and try again."""

    def __init__(self, thread_id: str) -> None:
        super().__init__(thread_id)
        self.thread_id = thread_id


class ThreadChange(NamedTuple):
    """What an import did to a thread that the home had already."""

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
    changes: list[ThreadChange] = field(default_factory=list)
    _unread: list[str] = field(default_factory=list)  # older imports that a new one may refer to

    def merge(
        self, source: Source, conversation: Conversation, writing: Collection[str], hold: Hold
    ) -> tuple[str | None, Status]:
        """The thread that holds the source, which is none if the user has deleted it."""
        facts = conversation.updated_at_ms, conversation.name, source.archived
        new = ImportState(conversation.key, 0, *facts, READING, READING)
        copies, free_id = self._copies(source, hold)
        if not copies and free_id != source.thread_id:
            self.reader.warn(
                f"Thread {source.thread_id} was deleted here, and stays so while it has forks."
            )
            return None, "unchanged"
        if not copies:
            self._create(free_id, source, conversation, new)
            return free_id, "imported"
        self._unread += (each.id for each in copies)
        held = [self._reread(each, source, conversation, new, writing) for each in copies]
        same = [(rollout, old) for rollout, old, _ in held if old and old.key == new.key]
        if same:
            thread_id, status = same[-1][0].id, self._update(*same[-1], new, None, writing)
        else:
            thread_id, status = self._follow(
                *held[-1][:2], source, conversation, new, writing, free_id
            )
        return thread_id, "updated" if any(was_mended for *_, was_mended in held) else status

    def thread_id_of(self, source: Source, conversation: Conversation, *, is_taken: bool) -> str:
        """The id under which a source was imported, or is to be. It may have had another.

        `is_taken` says that a source with the same id has come in before it, which a dry run
        cannot see.
        """
        for thread_id in source.former_ids:
            if not self.find(source.thread_id, None) and self.find(thread_id, None):
                return thread_id
        if not source.id_recurs:
            return source.thread_id
        own_id = derived_id(source.thread_id, "begun", source.created_at_ms)
        if self.find(own_id, source.created_at_ms):
            return own_id
        if (first := self.find(source.thread_id, source.created_at_ms)) is None:
            return own_id if is_taken else source.thread_id
        state = import_state_of(first)
        if first.summary.header.created_at_ms == source.created_at_ms or not conversation.tip:
            return source.thread_id
        if state and state.reading < READING and not source.is_export:
            was = mending.compare(self.store, first, state.seq, conversation, self.places)
            return source.thread_id if was.is_same else own_id
        self.places.learn(first)
        is_copy = self.places.place_of(conversation.tip) or (state and conversation.has(state.key))
        return source.thread_id if is_copy else own_id

    def archive(self, rollout: Rollout, writing: Collection[str]) -> Status:
        """Put a thread away, unless the user has gone on with it or brought it back."""
        if not (old := import_state_of(rollout)) or self.store.has_grown(rollout, old.seq):
            return "unchanged"
        return self._update(rollout, old, replace(old, archived=True), None, writing)

    def _follow(
        self,
        rollout: Rollout,
        state: ImportState | None,
        source: Source,
        conversation: Conversation,
        new: ImportState,
        writing: Collection[str],
        free_id: str,
    ) -> tuple[str, Status]:
        """Bring in a source that has changed."""
        old = self._last_shared(rollout, state or ImportState(seq=-1), source, conversation, new)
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

    def _reread(
        self,
        rollout: Rollout,
        source: Source,
        conversation: Conversation,
        new: ImportState,
        writing: Collection[str],
    ) -> tuple[Rollout, ImportState | None, bool]:
        """A thread with its state in today's keys, and whether it had to be mended for that.

        One that the user has not gone on with needs no mending, since it follows its source.
        """
        old = import_state_of(rollout)
        if old is None or old.reading >= READING or source.is_export:
            return rollout, old, False
        was = mending.compare(self.store, rollout, old.seq, conversation, self.places)
        has_grown = self.store.has_grown(rollout, old.seq)
        is_misread = not was.is_same and has_grown and was.is_covered and conversation.whole
        key = (was.last.key if was.last else "") if was.is_same or is_misread else _MISREAD
        if was.was_reverted and new.updated_at_ms <= old.updated_at_ms:
            key = new.key  # what the thread lacks, the user has dropped
        state = replace(old, key=key)
        lacks_parent = source.agent_of and not rollout.summary.header.parent_thread_id
        if (is_misread or lacks_parent) and not self.dry_run:
            if rollout.id not in writing:
                raise WriterNeeded(rollout.id)
            with self.store.no_deletes():
                if lacks_parent:
                    header = self._with_agent_of(rollout.summary.header, source)
                    self.store.staging().replace_header(rollout, header)
                    rollout = self.store.find(rollout.id) or rollout
                if is_misread:
                    rollout = self._mend(rollout, state, replace(conversation, tip=was.last))
                    state = import_state_of(rollout) or state
            self.changes.append(ThreadChange(rollout.id, "extended"))
        return rollout, state, bool(is_misread or lacks_parent)

    def _mend(self, rollout: Rollout, old: ImportState, right: Conversation) -> Rollout:
        """Put the right turns in place of the misread ones, before the user's own."""
        writer = ImportWriter(self.store, self.places, self.reader, right)
        own = mending.own_turns(self.store, rollout, old.seq)
        writer.extend(rollout, old, replace(old, reading=READING), own)
        return self.store.find(rollout.id) or rollout

    def _last_shared(
        self,
        rollout: Rollout,
        old: ImportState,
        source: Source,
        conversation: Conversation,
        new: ImportState,
    ) -> ImportState | None:
        """When the thread and the source were last alike. None if the source has nothing new."""
        if source.is_export:  # its turns may have been made in this very thread
            own = self.places.learn_history(rollout.id)
            if new.key in own:
                return None
            if conversation.has(own[-1]):
                return replace(old, key=own[-1], seq=rollout.last_seq)
        if conversation.has(old.key):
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
        while self._unread:
            if older := self.find(self._unread.pop(), None):
                self.places.learn(older)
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
        header = self._with_agent_of(header, source)
        settings = replace(self.settings, cwd=usable_cwd(source.cwd) or self.settings.cwd)
        with self.store.no_deletes():
            writer = ImportWriter(self.store, self.places, self.reader, conversation)
            writer.create(header, settings, state, [source.git_info] if source.git_info else [])
        self.started.append(thread_id)

    def _with_agent_of(self, header: Header, source: Source) -> Header:
        if not source.agent_of or source.agent_of == header.id:
            return header
        parent = self.find(source.agent_of, None)
        above = parent.summary.header if parent else None
        depth = above.depth + 1 if above and above.parent_thread_id else 1
        return replace(header, parent_thread_id=source.agent_of, depth=depth)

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
                writer = ImportWriter(self.store, self.places, self.reader, grown)
                now = replace(old, key=new.key, updated_at_ms=new.updated_at_ms, reading=READING)
                writer.extend(rollout, old, now)
            self.changes.append(ThreadChange(rollout.id, "extended"))
        if renamed:
            self.store.note(rollout.id, Named(renamed))
            self.changes.append(ThreadChange(rollout.id, "renamed"))
        if moved:
            self.store.move(rollout.id, archived=new.archived)
            self.changes.append(
                ThreadChange(rollout.id, "archived" if new.archived else "unarchived")
            )
        if (renamed or moved) and (stored := self.find(rollout.id, None)):
            state = replace(import_state_of(stored) or old, name=renamed or old.name)
            archived = new.archived if moved else old.archived
            self.store.note(rollout.id, replace(state, archived=archived).as_note())
        return "updated"


def _label(text: str | None) -> str | None:
    return (
        text if text and text.isprintable() and len(text.encode()) <= limits.LABEL_CHARS else None
    )
