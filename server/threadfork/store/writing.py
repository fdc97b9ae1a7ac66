"""Encodes new records as chained lines, and writes them to a rollout."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from threadfork.history.codec import encode_note, encode_record
from threadfork.history.records import (
    Header,
    Named,
    NewRecord,
    Note,
    Record,
    Reference,
    SettingsChanged,
    TurnEnded,
    TurnStarted,
)
from threadfork.ids import now_ms
from threadfork.store import layout
from threadfork.store.blobs import Blobs
from threadfork.store.change_log import ChangeLog, Kind
from threadfork.store.file_backend import FileBackend, outlined
from threadfork.store.index import FileVersion, Indexed
from threadfork.store.locks import Locks
from threadfork.store.rollout import Rollout

_POSTED: dict[type, Kind] = {TurnStarted: "status", TurnEnded: "status", Reference: "reverted"}


class _Tip(NamedTuple):
    """The end of a rollout, for as long as its file has this stamp."""

    stamp: FileVersion
    seq: int
    digest: str
    turn_id: str | None  # of the turn that is open there


class Writer:
    """The right to add to one thread. Whoever makes one holds the thread's lock."""

    def __init__(
        self,
        backend: FileBackend,
        blobs: Blobs,
        locks: Locks,
        change_log: ChangeLog,
        thread_id: str,
    ) -> None:
        self._locks = locks
        self._change_log = change_log
        self._backend = backend
        self._blobs = blobs
        self._id = thread_id
        self._mutex = threading.Lock()
        self._tip: _Tip | None = None

    def create(self, header: Header, drafts: Sequence[NewRecord], path: str) -> Indexed:
        """Hold `locks.no_deletes`. The outline that this gives is not in the index."""
        data, _ = self._file(header, drafts)
        stamp = self._backend.create(self._id, path, data)
        self._change_log.post("started", self._id)
        return outlined(self._id, data.splitlines(keepends=True), stamp)[0]

    def create_in_memory(
        self, header: Header, drafts: Sequence[NewRecord], future_path: str
    ) -> None:
        lines, _ = self._chain(drafts, 0, "", stored=False)
        self._backend.hold(self._id, encode_note(header, header.created_at_ms) + lines, future_path)

    def append(self, drafts: Sequence[NewRecord], *, durable: bool) -> list[Record]:
        with self._mutex:
            tip = self._tip
            if tip is None or self._backend.rollout_paths.stamp(tip.stamp.path) != tip.stamp:
                rollout = self._rollout()
                if not rollout.on_disk:
                    return self._append_in_memory(rollout, drafts)
                tip = _tip_of(rollout)
            self._tip = None
            with self._locks.no_deletes():
                lines, records = self._chain(drafts, tip.seq, tip.digest, stored=True)
                stamp = self._backend.append(self._id, tip.stamp.path, lines, durable=durable)
                # Whoever lists threads looks at the files of those that the index has in a turn.
                if not (tip.turn_id and all(_open_after(each) == tip.turn_id for each in records)):
                    self._backend.update(self._id)
            if records:
                self._tip = _Tip(
                    stamp, records[-1].seq, records[-1].digest, _open_after(records[-1])
                )
            for draft in drafts:
                if kind := _POSTED.get(type(draft.body)):
                    self._change_log.post(kind, self._id)
            return records

    def note(self, note: Note) -> None:
        with self._mutex:
            rollout = self._rollout()
            if not rollout.on_disk and rollout.indexed.stamp.path:
                self._materialize(rollout, (), rollout.indexed.stamp.path)
                rollout = self._rollout()
            line = encode_note(note, now_ms())
            if not rollout.on_disk:
                self._backend.hold(self._id, line)
                return
            self._backend.append(self._id, rollout.indexed.stamp.path, line, durable=True)
            self._backend.update(self._id)
            if isinstance(note, Named):
                self._change_log.post("renamed", self._id)

    def move(self, *, archived: bool) -> None:
        with self._mutex:
            rollout = self._rollout()
            if archived:
                path = layout.archive_path(rollout.indexed.stamp.path)
            else:
                path = layout.live_path(self._id, rollout.summary.header.created_at_ms)
            if rollout.on_disk:
                self._backend.move(rollout, path)
            else:
                self._materialize(rollout, (), path)
            self._change_log.post("archived" if archived else "unarchived", self._id)

    def _append_in_memory(self, rollout: Rollout, drafts: Sequence[NewRecord]) -> list[Record]:
        has_content = not all(isinstance(draft.body, SettingsChanged) for draft in drafts)
        if has_content and rollout.indexed.stamp.path:
            return self._materialize(rollout, drafts, rollout.indexed.stamp.path)
        tip = _tip_of(rollout)
        lines, records = self._chain(drafts, tip.seq, tip.digest, stored=False)
        self._backend.hold(self._id, lines)
        return records

    def _materialize(
        self, rollout: Rollout, drafts: Sequence[NewRecord], path: str
    ) -> list[Record]:
        header = replace(rollout.summary.header, settings=rollout.summary.settings)
        with self._locks.no_deletes():
            data, records = self._file(header, drafts)
            self._backend.create(self._id, path, data)
            self._backend.update(self._id)
        self._change_log.post("started", self._id)
        return records

    def _file(self, header: Header, drafts: Sequence[NewRecord]) -> tuple[bytes, list[Record]]:
        header = replace(header, settings=self._blobs.pack_settings(header.settings))
        lines, records = self._chain(drafts, 0, "", stored=True)
        return encode_note(header, header.created_at_ms) + lines, records

    def _rollout(self) -> Rollout:
        rollout = self._backend.reading(lambda: self._backend.find(self._id))
        if rollout is None:
            raise FileNotFoundError(f"the rollout of thread {self._id} is gone; put it back")
        return rollout

    def _chain(
        self, drafts: Sequence[NewRecord], seq: int, prev: str, *, stored: bool
    ) -> tuple[bytes, list[Record]]:
        lines, records, now = [], [], now_ms()
        for draft in drafts:
            seq += 1
            at_ms = now if draft.at_ms is None else draft.at_ms
            body = self._blobs.pack(draft.body) if stored else draft.body
            line, digest = encode_record(body, at_ms, draft.turn_id, seq, prev)
            lines.append(line)
            records.append(Record(seq, prev, digest, at_ms, draft.turn_id, draft.body, len(line)))
            prev = digest
        return b"".join(lines), records


def _tip_of(rollout: Rollout) -> _Tip:
    span, stamp = rollout.summary.last_span, rollout.indexed.stamp
    return _Tip(stamp, rollout.last_seq, span.digest if span else "", rollout.summary.open_turn_id)


def _open_after(record: Record) -> str | None:
    return None if isinstance(record.body, TurnEnded) else record.turn_id
