"""Writes a thread's file: creates it, appends to it, and moves it to and from the archive."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from threadfork.history.codec import encode_note
from threadfork.history.records import (
    Header,
    Named,
    NewRecord,
    Note,
    Record,
    Reference,
    TurnEnded,
    TurnStarted,
)
from threadfork.ids import now_ms
from threadfork.store import layout
from threadfork.store.change_log import Kind
from threadfork.store.index import FileVersion, Indexed
from threadfork.store.rollout import Rollout, chained, outlined

if TYPE_CHECKING:
    from threadfork.store.disk.backend import FileBackend

_POSTED: dict[type, Kind] = {TurnStarted: "status", TurnEnded: "status", Reference: "reverted"}


class _Tip(NamedTuple):
    """The end of a rollout, for as long as its file has this stamp."""

    stamp: FileVersion
    seq: int
    digest: str
    turn_id: str | None  # of the turn that is open there


class FileWriter:
    """Adds to one thread's file. It holds the thread's lock until it is closed."""

    def __init__(self, backend: "FileBackend", thread_id: str) -> None:
        self._backend = backend
        self._id = thread_id
        self._mutex = threading.Lock()
        self._tip: _Tip | None = None

    def create(self, header: Header, drafts: Sequence[NewRecord]) -> Indexed:
        """Write the file, and return its outline without indexing it. Hold `locks.no_deletes`."""
        data, stamp, _ = self._write_file(header, drafts)
        self._post("started")
        return outlined(self._id, data.splitlines(keepends=True), stamp)[0]

    def save(
        self,
        header: Header,
        drafts: Sequence[NewRecord],
        on_written: Callable[[], None],
        *,
        archived: bool,
    ) -> list[Record]:
        """Write and index the file of a thread that was only in memory."""
        with self._backend.locks.no_deletes():
            _, _, records = self._write_file(header, drafts, archived=archived)
            on_written()
            self._backend.update(self._id)
        self._post("started")
        if archived:
            self._post("archived")
        return records

    def append(self, drafts: Sequence[NewRecord], *, durable: bool) -> list[Record]:
        backend = self._backend
        with self._mutex:
            tip = self._tip
            if tip is None or backend.rollout_paths.stamp(tip.stamp.path) != tip.stamp:
                tip = _tip_of(self._rollout())
            self._tip = None
            with backend.locks.no_deletes():
                lines, records = chained(drafts, tip.seq, tip.digest, backend.blobs)
                stamp = backend.append(self._id, tip.stamp.path, lines, durable=durable)
                # Whoever lists threads looks at the files of those that the index has in a turn.
                if not (tip.turn_id and all(_open_after(each) == tip.turn_id for each in records)):
                    backend.update(self._id)
            if records:
                last = records[-1]
                self._tip = _Tip(stamp, last.seq, last.digest, _open_after(last))
            for draft in drafts:
                if kind := _POSTED.get(type(draft.body)):
                    self._post(kind)
            return records

    def note(self, note: Note) -> None:
        with self._mutex:
            path = self._rollout().indexed.stamp.path
            self._backend.append(self._id, path, encode_note(note, now_ms()), durable=True)
            self._backend.update(self._id)
            if isinstance(note, Named):
                self._post("renamed")

    def set_archived(self, archived: bool) -> None:
        with self._mutex:
            rollout = self._rollout()
            if archived:
                path = layout.archive_path(rollout.indexed.stamp.path)
            else:
                path = layout.live_path(self._id, rollout.summary.header.created_at_ms)
            self._backend.move(rollout, path)
            self._post("archived" if archived else "unarchived")

    def close(self) -> None:
        self._backend.locks.release(self._id)

    def _write_file(
        self, header: Header, drafts: Sequence[NewRecord], *, archived: bool = False
    ) -> tuple[bytes, FileVersion, list[Record]]:
        blobs = self._backend.blobs
        header = replace(header, settings=blobs.pack_settings(header.settings))
        lines, records = chained(drafts, 0, "", blobs)
        data = encode_note(header, header.created_at_ms) + lines
        path = layout.live_path(self._id, header.created_at_ms)
        path = layout.archive_path(path) if archived else path
        return data, self._backend.write_file(self._id, path, data), records

    def _rollout(self) -> Rollout:
        rollout = self._backend.reading(lambda: self._backend.find(self._id))
        if rollout is None:
            raise FileNotFoundError(f"the rollout of thread {self._id} is gone; put it back")
        return rollout

    def _post(self, kind: Kind) -> None:
        self._backend.change_log.post(kind, self._id)


def _tip_of(rollout: Rollout) -> _Tip:
    stamp, open_turn_id = rollout.indexed.stamp, rollout.summary.open_turn_id
    return _Tip(stamp, rollout.last_seq, rollout.last_digest, open_turn_id)


def _open_after(record: Record) -> str | None:
    return None if isinstance(record.body, TurnEnded) else record.turn_id
