"""Writes a rollout of any length in one go. It appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Literal

from threadfork import limits
from threadfork.history.codec import digest_of, encode_note
from threadfork.history.records import Header, NewRecord, Note, Reference
from threadfork.store import layout
from threadfork.store.blobs import Blobs
from threadfork.store.disk.backend import FileBackend
from threadfork.store.fork_points import ForkPoint
from threadfork.store.rollout import Rollout, chained
from threadfork.system import disk


class Staging:
    """Encodes and writes one rollout. Hold `Store.no_deletes`, and be its only writer."""

    def __init__(self, backend: FileBackend, old: Rollout | None) -> None:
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

    def lines(self, drafts: Iterable[NewRecord]) -> bytes:
        """Encode the next records of the chain."""
        lines, records = chained(drafts, self.seq, self._digest, self._blobs)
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
                disk.create(self._backend.home / path, chain([start], rest))
            else:
                self._backend.write_file(thread_id, path, start)
                self._backend.update(thread_id)
        finally:
            self._blobs.discard()


class _BatchedBlobs(Blobs):
    """A blob gets its name only once it is synced, as always, but many are synced together."""

    def __init__(self, home: Path) -> None:
        super().__init__(home, limits.STAGED_INLINE_CHARS)
        self._drafts: dict[str, Path] = {}

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        if digest not in self._drafts and self.get(digest) is None:
            disk.make_folder(self._folder)
            draft = self._folder / disk.DRAFTS.replace("*", os.urandom(8).hex())
            self._drafts[digest] = draft
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
            if len(self._drafts) >= limits.STAGED_UNSYNCED_BLOBS:
                self.flush()
        return digest

    def flush(self) -> None:
        if self._drafts:
            with ThreadPoolExecutor(limits.STAGED_SYNCING_THREADS) as pool:
                list(pool.map(disk.sync_path, self._drafts.values()))
            for digest, draft in self._drafts.items():
                draft.replace(self._folder / digest)
            self._drafts.clear()
            disk.sync_path(self._folder)

    def discard(self) -> None:
        while self._drafts:
            self._drafts.popitem()[1].unlink(missing_ok=True)
