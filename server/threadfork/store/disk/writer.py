"""Writes a thread's file: creates it, appends to it, and moves it to and from the archive.

An import stages a rollout of any length, which then appears whole or not at all.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from threadfork import limits
from threadfork.history.codec import digest_of, encode_note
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
from threadfork.store.blobs import Blobs
from threadfork.store.change_log import Kind
from threadfork.store.fork_points import ForkPoint
from threadfork.store.index import FileVersion, Indexed
from threadfork.store.rollout import Rollout, encode_chain, read_outline
from threadfork.system import disk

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

    def create(self, header: Header, new_records: Sequence[NewRecord]) -> Indexed:
        """Write the file, and return its outline without indexing it. Hold `locks.no_deletes`."""
        data, stamp, _ = self._write_file(header, new_records)
        self._post("started")
        return read_outline(self._id, data.splitlines(keepends=True), stamp)[0]

    def save(
        self,
        header: Header,
        new_records: Sequence[NewRecord],
        on_written: Callable[[], None],
        *,
        archived: bool,
    ) -> list[Record]:
        """Write and index the file of a thread that was only in memory."""
        with self._backend.locks.no_deletes():
            _, _, records = self._write_file(header, new_records, archived=archived)
            on_written()
            self._backend.update(self._id)
        self._post("started")
        if archived:
            self._post("archived")
        return records

    def append(self, new_records: Sequence[NewRecord], *, durable: bool) -> list[Record]:
        backend = self._backend
        with self._mutex:
            tip = self._tip
            if tip is None or backend.rollout_paths.stamp(tip.stamp.path) != tip.stamp:
                tip = _tip_of(self._rollout())
            self._tip = None
            with backend.locks.no_deletes():
                lines, records = encode_chain(new_records, tip.seq, tip.digest, backend.blobs)
                stamp = backend.append(self._id, tip.stamp.path, lines, durable=durable)
                # Whoever lists threads looks at the files of those that the index has in a turn.
                if not (tip.turn_id and all(_open_after(each) == tip.turn_id for each in records)):
                    backend.update(self._id)
            if records:
                last = records[-1]
                self._tip = _Tip(stamp, last.seq, last.digest, _open_after(last))
            for new in new_records:
                if kind := _POSTED.get(type(new.body)):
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
        self, header: Header, new_records: Sequence[NewRecord], *, archived: bool = False
    ) -> tuple[bytes, FileVersion, list[Record]]:
        blobs = self._backend.blobs
        header = replace(header, settings=blobs.pack_settings(header.settings))
        lines, records = encode_chain(new_records, 0, "", blobs)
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


class Staging:
    """Encodes and writes one rollout. Hold `Store.no_deletes`, and be its only writer."""

    def __init__(self, backend: "FileBackend", old: Rollout | None) -> None:
        """With `old`, the new lines follow those of that rollout."""
        self.seq = old.last_seq if old else 0
        self._digest = old.last_digest if old else ""
        self._backend = backend
        self._blobs = _BatchedBlobs(backend.home)

    def reference_to(
        self, point: ForkPoint, kind: Literal["fork_reference", "revert"]
    ) -> Reference:
        """Make a reference, once what it names is safely on disk."""
        self._backend.sync(point.rollout)
        return self._backend.reading(lambda: point.reference(kind))

    def lines(self, new_records: Iterable[NewRecord]) -> bytes:
        """Encode the next records of the chain."""
        lines, records = encode_chain(new_records, self.seq, self._digest, self._blobs)
        if records:
            self.seq, self._digest = records[-1].seq, records[-1].digest
        return lines

    def create(
        self, header: Header, notes: Iterable[Note], lines: Iterable[bytes], *, archived: bool
    ) -> None:
        header = replace(header, settings=self._backend.blobs.pack_settings(header.settings))
        path = layout.live_path(header.id, header.created_at_ms)
        head = (encode_note(note, header.created_at_ms) for note in (header, *notes))
        self._write(header.id, layout.archive_path(path) if archived else path, chain(head, lines))
        self._backend.change_log.post("started", header.id)

    def extend(self, rollout: Rollout, lines: Iterable[bytes], *, reverts: bool) -> None:
        """Replace the file by a longer copy. Half an append would look like the user's turns."""
        old = (line.removesuffix(b"\n") + b"\n" for line in self._backend.lines(rollout))
        self._write(rollout.id, rollout.indexed.stamp.path, chain(old, lines))
        self._backend.update(rollout.id)  # a delete must learn of a new reference
        self._backend.change_log.post("reverted" if reverts else "status", rollout.id)

    def replace_header(self, rollout: Rollout, header: Header) -> None:
        """Write the file again with another first line, which is no part of the chain."""
        rest = islice(self._backend.lines(rollout), 1, None)
        self._backend.rewrite(rollout, chain([encode_note(header, header.created_at_ms)], rest))
        self._backend.change_log.post("status", rollout.id)

    def _write(self, thread_id: str, path: str, pieces: Iterable[bytes]) -> None:
        """Write the file. A short one is indexed now, and a long one on its first use."""

        def batches() -> Iterator[bytes]:
            batch, size = [], 0
            for piece in pieces:
                batch.append(piece)
                if (size := size + len(piece)) > limits.STAGED_SMALL_BYTES:
                    yield b"".join(batch)
                    batch, size = [], 0
            self._blobs.flush()
            yield b"".join(batch)

        try:
            start = next(rest := batches())
            if len(start) > limits.STAGED_SMALL_BYTES:
                self._backend.write_file(thread_id, path, chain([start], rest))
            else:
                self._backend.write_file(thread_id, path, start)
                self._backend.update(thread_id)
        finally:
            self._blobs.discard()


class _BatchedBlobs(Blobs):
    """Writes an import's blobs, and syncs many at once. Each gets its name once it is synced."""

    def __init__(self, home: Path) -> None:
        super().__init__(home, limits.STAGED_INLINE_CHARS)
        self._unsynced: dict[str, Path] = {}

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        if digest not in self._unsynced and self.get(digest) is None:
            disk.make_folder(self._folder)
            temporary = self._folder / disk.DRAFTS.replace("*", os.urandom(8).hex())
            self._unsynced[digest] = temporary
            with open(
                os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
            ) as file:
                file.write(data)
            if len(self._unsynced) >= limits.STAGED_UNSYNCED_BLOBS:
                self.flush()
        return digest

    def flush(self) -> None:
        if self._unsynced:
            with ThreadPoolExecutor(limits.STAGED_SYNCING_THREADS) as pool:
                list(pool.map(disk.sync_path, self._unsynced.values()))
            for digest, temporary in self._unsynced.items():
                temporary.replace(self._folder / digest)
            self._unsynced.clear()
            disk.sync_path(self._folder)

    def discard(self) -> None:
        while self._unsynced:
            self._unsynced.popitem()[1].unlink(missing_ok=True)
