"""Finds which of a source's turns the home holds, and writes the rest after a reference.

An import ends each write with `origin` notes: the keys of the turns that it wrote, and then an
`ImportState`. So the files are the truth here too.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, islice

from threadfork import limits
from threadfork.history.codec import encode_note
from threadfork.history.records import Header, NewRecord, Note, Origin, SettingsChanged
from threadfork.history.settings import Settings, known_fields, settings_to_json
from threadfork.ids import now_ms
from threadfork.store.fork_points import ForkPoint
from threadfork.store.rollout import Rollout
from threadfork.store.store import Staging, Store
from threadfork.transfer.formats.portable import key_of_stored
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.recording import records_of
from threadfork.transfer.scratch import Scratch, ScratchDict, ScratchList
from threadfork.transfer.turns import Conversation, Stretch, Turn

READING = 3
"""Goes up when the same source gives other keys. A thread of an older reading is then mended."""


@dataclass(frozen=True, slots=True)
class ImportState:
    """The source as it was last imported into a thread."""

    key: str = ""  # of its last turn
    seq: int = 0  # of the thread's last record then
    updated_at_ms: int = 0
    name: str | None = None
    archived: bool = False
    reading: int = 1  # that made `key`
    first_reading: int = 1  # that made the thread, and the ids of its branches

    def as_note(self) -> Origin:
        return Origin(asdict(self))


def import_state_of(rollout: Rollout) -> ImportState | None:
    state = rollout.summary.origin
    return ImportState(**known_fields(ImportState, state)) if state and "key" in state else None


def keys_note(seqs: dict[str, int]) -> Origin:
    return Origin({"turns": seqs})


class KnownTurns:
    """Where the home holds each turn of one family, by the turn's key."""

    def __init__(self, store: Store, scratch: Scratch) -> None:
        self._store = store
        self._places = ScratchDict[tuple[str, int]](scratch)  # a thread id and a seq, by key
        self._learned: set[str] = set()

    def add(self, thread_id: str, seqs: Iterable[tuple[str, int]]) -> None:
        """Note that this thread holds these turns, each a key and the number of its last record."""
        self._learned.add(thread_id)
        self.adopt((key, (thread_id, seq)) for key, seq in seqs)

    def adopt(self, places: Iterable[tuple[str, tuple[str, int]]]) -> None:
        """Note some turns' places, each a thread id and the number of a record."""
        self._places.update(places)

    def learn(self, rollout: Rollout) -> None:
        """Read the notes of this thread, and of those that it inherits from."""
        waiting: list[Rollout | None] = [rollout]
        while waiting:
            if (thread := waiting.pop()) is None or thread.id in self._learned:
                continue
            self.add(thread.id, self._noted(thread) if thread.summary.origin else ())
            header = thread.summary.header
            older = {header.forked_from_id, header.inherits and header.inherits.thread_id}
            waiting += (self._store.find_readable(each) for each in older - self._learned if each)

    def learn_history(self, thread_id: str) -> list[str]:
        """The keys that an export of this thread would have, which are learned too."""
        keys = [""]
        for turn in self._store.stored_history(thread_id):
            keys.append(key_of_stored(keys[-1], turn))
            self._places[keys[-1]] = turn.holder_id, turn.seq
        return keys

    def place_of(self, turn: Turn) -> tuple[str, int] | None:
        return self._places.get(turn.key)

    def cut_after(self, turn: Turn) -> ForkPoint | None:
        """None unless the turn is stored, and its thread has not been deleted since."""
        return self._store.point_at(*place) if (place := self.place_of(turn)) else None

    def _noted(self, rollout: Rollout) -> Iterator[tuple[str, int]]:
        for note in self._store.origin_notes(rollout):
            yield from note.state.get("turns", {}).items()


class ImportWriter:
    """One history on its way into one rollout, which changes whole or not at all.

    Hold `Store.no_deletes` from making one until it is written.
    """

    def __init__(
        self, store: Store, places: KnownTurns, reader: Reader, conversation: Conversation
    ) -> None:
        self._store = store
        self._places = places
        self._reader = reader
        self._turns = Stretch(conversation, places.cut_after)
        self._all_turns = conversation.turns
        self._base = self._turns.base
        self._base_tools = self._base.selected_tools if self._base else None
        self._cut = places.cut_after(self._base) if self._base else None
        self._seqs = ScratchList[tuple[str, int]](reader.scratch)

    def create(
        self, header: Header, settings: Settings, state: ImportState, notes: Sequence[Note]
    ) -> None:
        first = self._turns.first
        start = _settings_with(settings, first.cwd if first else None, self._base_tools)
        header = replace(header, settings=settings_to_json(start))
        staging = self._store.staging()
        opening: list[NewRecord] = []
        if cut := self._cut:
            reference = staging.reference_to(cut, "fork_reference")
            opening = [NewRecord(reference, None, header.created_at_ms)] if reference.target else []
            header = replace(
                header,
                inherits=reference.target,
                forked_at_turn_id=reference.tally.last_turn_id,
                family_id=cut.rollout.summary.header.family_id,
            )
        lines = self._lines(staging, opening, start, state, keep_cwd=False)
        staging.create(header, notes, lines, archived=state.archived)
        self._places.add(header.id, self._seqs)

    def extend(
        self,
        rollout: Rollout,
        old: ImportState,
        state: ImportState,
        own_turns: Iterable[list[NewRecord]] | None = None,
    ) -> None:
        """Go on from where `old` ended. The caller is the thread's writer.

        With `own_turns`, the user has added those since, and they follow the source's again.
        """
        staging = self._store.staging(rollout)
        opening: list[NewRecord] = []
        if own_turns is not None or (self._base.key if self._base else "") != old.key:
            reference = staging.reference_to(self._cut or ForkPoint(rollout, 0), "revert")
            at_ms = state.updated_at_ms if own_turns is None else rollout.summary.updated_at_ms
            opening = [NewRecord(reference, None, at_ms)]
        if old.reading < READING:  # its notes have the keys of that reading
            for turn in self._all_turns.backwards(self._base):
                if (place := self._places.place_of(turn)) and place[0] == rollout.id:
                    self._seqs.append((turn.key, place[1]))
        start = self._store.blobs.settings(rollout.id, rollout.summary.settings)
        lines = self._lines(staging, opening, start, state, keep_cwd=True)
        if own_turns is not None:
            settings = [NewRecord(SettingsChanged(settings_to_json(start)))]
            lines = chain(lines, map(staging.lines, chain([settings], own_turns)))
        staging.extend(rollout, lines, reverts=bool(opening))
        self._places.add(rollout.id, self._seqs)

    def _lines(
        self,
        staging: Staging,
        opening: list[NewRecord],
        settings: Settings,
        state: ImportState,
        *,
        keep_cwd: bool,
    ) -> Iterator[bytes]:
        yield staging.lines(opening)
        for turn in self._turns:
            new_records = records_of(turn, self._all_turns.events(turn), self._reader)
            then = _settings_with(settings, None if keep_cwd else turn.cwd, turn.selected_tools)
            if new_records and then is not settings:
                change = SettingsChanged(settings_to_json(settings := then))
                new_records.insert(-1, replace(new_records[-1], body=change))
            yield (lines := staging.lines(new_records))
            self._reader.report(len(lines))
            self._seqs.append((turn.key, staging.seq))
        then = _settings_with(settings, None, self._base_tools)
        if not self._turns.first and then != settings:
            yield staging.lines([NewRecord(SettingsChanged(settings_to_json(then)))])
        seqs = iter(self._seqs)
        while some := dict(islice(seqs, limits.IMPORT_KEYS_PER_NOTE)):
            yield encode_note(keys_note(some), now_ms())
        yield encode_note(replace(state, seq=staging.seq).as_note(), now_ms())


def usable_cwd(cwd: str | None) -> str | None:
    """A path from another kind of system is of no use here."""
    return cwd if cwd and os.path.isabs(cwd) and "\0" not in cwd else None


def _settings_with(settings: Settings, place: str | None, tools: list[str] | None) -> Settings:
    cwd = settings.cwd if place == settings.cwd else usable_cwd(place) or settings.cwd
    if (cwd, tools) == (settings.cwd, settings.selected_tools):
        return settings
    return replace(settings, cwd=cwd, selected_tools=tools)
