"""The backend for threads with no file: ephemeral ones, and new ones until they have content.

Such a thread may refer to threads on disk, and none refers to it.
"""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from threadfork.history.codec import encode_note
from threadfork.history.records import Header, NewRecord, Note, Record, SettingsChanged
from threadfork.ids import now_ms
from threadfork.store import layout
from threadfork.store.disk.backend import FileBackend
from threadfork.store.disk.writer import FileWriter
from threadfork.store.index import FileVersion, Index, Indexed
from threadfork.store.rollout import Rollout, encode_chain, read_outline


class MemoryBackend:
    """Keeps each thread as the lines that its file would have, with an index of its own."""

    location = "memory"

    def __init__(self, files: FileBackend) -> None:
        self._files = files
        self._index = Index(None)
        self._threads: dict[str, tuple[Rollout, bytearray]] = {}

    def find(self, thread_id: str) -> Rollout | None:
        found = self._threads.get(thread_id)
        return found[0] if found else None

    def all(self) -> list[Rollout]:
        return [rollout for rollout, _ in list(self._threads.values())]

    def create(
        self, header: Header, new_records: Sequence[NewRecord]
    ) -> tuple["MemoryWriter", Indexed]:
        """Make an ephemeral thread. Until it is closed, no delete erases what it inherits."""
        lines, _ = encode_chain(new_records, 0, "")
        indexed = self.add(header.id, encode_note(header, header.created_at_ms) + lines)
        writer = MemoryWriter(self, header.id)
        if header.inherits:
            self._files.locks.pin(header.family_id)
            writer.on_close.callback(self._files.locks.unpin, header.family_id)
        return writer, indexed

    def create_unsaved(self, header: Header) -> tuple["MemoryWriter", Indexed]:
        """Make a thread that moves to the disk with its first turn, name or archive."""
        with ExitStack() as held:
            file = self._files.lease(header.id)
            held.callback(file.close)
            path = layout.live_path(header.id, header.created_at_ms)
            indexed = self.add(header.id, encode_note(header, header.created_at_ms), path)
            writer = _UnsavedWriter(self, header.id, file)
            writer.on_close.push(held.pop_all())
        return writer, indexed

    def add(self, thread_id: str, lines: bytes, future_path: str = "") -> Indexed:
        """Add lines to a thread, or begin one with them."""
        before, data = self._threads.get(thread_id, (None, bytearray()))
        known = before.indexed if before else None
        data += lines
        stamp = FileVersion(known.stamp.path if known else future_path, len(data), 0)
        new, outliner = read_outline(thread_id, lines.splitlines(keepends=True), stamp, known)
        blobs, cache = self._files.blobs, self._files.record_cache
        indexed = self._index.put(new, outliner, blobs.brief_settings(new.summary.settings), known)
        rollout = Rollout(indexed, False, self._index, cache, blobs, lambda a, b: bytes(data[a:b]))
        self._threads[thread_id] = rollout, data
        return indexed

    def remove(self, thread_id: str) -> None:
        if self._threads.pop(thread_id, None):
            self._index.drop(thread_id)

    def close(self) -> None:
        self._index.database.close()


class MemoryWriter:
    """Writes an ephemeral thread, which is gone once this is closed."""

    def __init__(self, backend: MemoryBackend, thread_id: str) -> None:
        self.on_close = ExitStack()
        self._backend = backend
        self._id = thread_id
        self._mutex = threading.RLock()

    def append(self, new_records: Sequence[NewRecord], *, durable: bool) -> list[Record]:
        with self._mutex:
            rollout = self._backend.find(self._id)
            assert rollout
            lines, records = encode_chain(new_records, rollout.last_seq, rollout.last_digest)
            self._backend.add(self._id, lines)
            return records

    def note(self, note: Note) -> None:
        with self._mutex:
            self._backend.add(self._id, encode_note(note, now_ms()))

    def set_archived(self, archived: bool) -> None:
        raise AssertionError("the table of states refuses to archive an ephemeral thread")

    def close(self) -> None:
        with self.on_close:
            self._backend.remove(self._id)


class _UnsavedWriter(MemoryWriter):
    """Writes a new thread to memory while it has only settings, and from then on to its file."""

    def __init__(self, backend: MemoryBackend, thread_id: str, file: FileWriter) -> None:
        super().__init__(backend, thread_id)
        self._file = file

    def append(self, new_records: Sequence[NewRecord], *, durable: bool) -> list[Record]:
        with self._mutex:
            if (rollout := self._backend.find(self._id)) is None:
                return self._file.append(new_records, durable=durable)
            if all(isinstance(new.body, SettingsChanged) for new in new_records):
                return super().append(new_records, durable=durable)
            return self._save(rollout, new_records)

    def note(self, note: Note) -> None:
        with self._mutex:
            if rollout := self._backend.find(self._id):
                self._save(rollout, ())
            self._file.note(note)

    def set_archived(self, archived: bool) -> None:
        with self._mutex:
            if rollout := self._backend.find(self._id):
                self._save(rollout, (), archived=archived)
            else:
                self._file.set_archived(archived)

    def _save(
        self, rollout: Rollout, new_records: Sequence[NewRecord], *, archived: bool = False
    ) -> list[Record]:
        header = replace(rollout.summary.header, settings=rollout.summary.settings)
        return self._file.save(
            header, new_records, lambda: self._backend.remove(self._id), archived=archived
        )
