"""Writes a rollout of any length in one go. It appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from threadfork import limits
from threadfork.history.codec import digest_of, encode_record
from threadfork.history.records import NewRecord
from threadfork.ids import now_ms
from threadfork.store.blobs import Blobs
from threadfork.store.file_backend import FileBackend
from threadfork.system import disk


class Staging:
    """Encodes and writes one rollout. Hold `locks.no_deletes`, and be its only writer."""

    def __init__(self, backend: FileBackend, seq: int = 0, digest: str = "") -> None:
        self.seq = seq
        self._digest = digest
        self._backend = backend
        self._blobs = _BatchedBlobs(backend.home)

    def lines(self, drafts: Iterable[NewRecord]) -> bytes:
        """Encode the next records of the chain."""
        lines = []
        for draft in drafts:
            self.seq += 1
            at_ms = now_ms() if draft.at_ms is None else draft.at_ms
            body = self._blobs.pack(draft.body)
            line, self._digest = encode_record(body, at_ms, draft.turn_id, self.seq, self._digest)
            lines.append(line)
        return b"".join(lines)

    def write(self, thread_id: str, path: str, pieces: Iterable[bytes]) -> None:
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
                self._backend.create(thread_id, path, start)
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
