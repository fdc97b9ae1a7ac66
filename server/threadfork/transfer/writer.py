"""Writes the turns that the home lacks, after a reference to the last one that it holds."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from threadfork import limits
from threadfork.history.codec import encode_note
from threadfork.history.records import Header, NewRecord, Note, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import now_ms
from threadfork.store.fork_points import ForkPoint
from threadfork.store.rollout import Rollout
from threadfork.store.store import Staging, Store
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.known_turns import ImportState, KnownTurns, keys_note
from threadfork.transfer.scratch import Shelf
from threadfork.transfer.source import SourceTurn, Stretch


class ImportWriter:
    """One history on its way into one rollout, which changes whole or not at all.

    Hold `Store.no_deletes` from making one until it is written.
    """

    def __init__(
        self, store: Store, places: KnownTurns, reader: Reader, tip: SourceTurn | None
    ) -> None:
        self._store = store
        self._places = places
        self._reader = reader
        self._turns = Stretch(tip, places.cut_after, reader.scratch)
        self._base = self._turns.base
        self._base_tools = self._base.selected_tools if self._base else None
        self._cut = places.cut_after(self._base) if self._base else None
        self._seqs = Shelf[tuple[str, int]](reader.scratch, tuple)

    def create(
        self, header: Header, settings: Settings, receipt: ImportState, notes: Sequence[Note]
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
        lines = self._lines(staging, opening, start, receipt, keep_cwd=False)
        staging.create(header, notes, lines, archived=receipt.archived)
        self._places.add(header.id, self._seqs)

    def extend(self, rollout: Rollout, end_key: str, receipt: ImportState) -> None:
        """`end_key` is that of the thread's last turn. The caller is the thread's writer."""
        staging = self._store.staging(rollout)
        opening: list[NewRecord] = []
        if (self._base.key if self._base else "") != end_key:
            reference = staging.reference_to(self._cut or ForkPoint(rollout, 0), "revert")
            opening = [NewRecord(reference, None, receipt.updated_at_ms)]
        start = self._store.blobs.settings(rollout.id, rollout.summary.settings)
        lines = self._lines(staging, opening, start, receipt, keep_cwd=True)
        staging.extend(rollout, lines, reverts=bool(opening))
        self._places.add(rollout.id, self._seqs)

    def _lines(
        self,
        staging: Staging,
        opening: list[NewRecord],
        settings: Settings,
        receipt: ImportState,
        *,
        keep_cwd: bool,
    ) -> Iterator[bytes]:
        yield staging.lines(opening)
        for turn in self._turns:
            drafts = turn.drafts(self._reader)
            then = _settings_with(settings, None if keep_cwd else turn.cwd, turn.selected_tools)
            if drafts and then is not settings:
                change = SettingsChanged(settings_to_json(settings := then))
                drafts.insert(-1, replace(drafts[-1], body=change))
            yield staging.lines(drafts)
            self._seqs.append((turn.key, staging.seq))
        then = _settings_with(settings, None, self._base_tools)
        if not self._turns.first and then != settings:
            yield staging.lines([NewRecord(SettingsChanged(settings_to_json(then)))])
        seqs = iter(self._seqs)
        while some := dict(islice(seqs, limits.IMPORT_KEYS_PER_NOTE)):
            yield encode_note(keys_note(some), now_ms())
        yield encode_note(replace(receipt, seq=staging.seq).as_note(), now_ms())


def usable_cwd(cwd: str | None) -> str | None:
    """A path from another kind of system is of no use here."""
    return cwd if cwd and os.path.isabs(cwd) and "\0" not in cwd else None


def _settings_with(settings: Settings, place: str | None, tools: list[str] | None) -> Settings:
    cwd = settings.cwd if place == settings.cwd else usable_cwd(place) or settings.cwd
    if (cwd, tools) == (settings.cwd, settings.selected_tools):
        return settings
    return replace(settings, cwd=cwd, selected_tools=tools)
