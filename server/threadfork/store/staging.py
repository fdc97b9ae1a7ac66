"""Writes a rollout of any length in one go. It appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from threadfork import limits
from threadfork.history.lines import chained, digest_of, plain_heads, record_head
from threadfork.history.records import Draft
from threadfork.ids import now_ms
from threadfork.store import disk
from threadfork.store.blobs import Blobs
from threadfork.store.catalog import Catalog

Prepared = bytes | Draft
"""The head of a record's line or, if some of it may belong in a blob, still its draft."""


class Staging:
    """Hold `locks.no_deletes`, and be the only writer of the path."""

    def __init__(self, catalog: Catalog, seq: int = 0, digest: str = "") -> None:
        self.seq = seq
        self._digest = digest
        self._catalog = catalog
        self._blobs = _BatchedBlobs(catalog.home)

    def lines(self, records: Sequence[Prepared]) -> bytes:
        """The next records of the chain."""
        heads = [each if isinstance(each, bytes) else self._packed(each) for each in records]
        lines, self._digest = chained(heads, self.seq, self._digest)
        self.seq += len(heads)
        return lines

    def write(self, thread_id: str, path: str, pieces: Iterable[bytes]) -> None:
        """A long rollout is outlined on first use. For a short one, finding it would cost more."""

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
                disk.create(self._catalog.home / path, chain([start], rest))
            else:
                self._catalog.create(thread_id, path, start)
                self._catalog.update(thread_id)
        finally:
            self._blobs.discard()

    def _packed(self, draft: Draft) -> bytes:
        at_ms = now_ms() if draft.at_ms is None else draft.at_ms
        return record_head(self._blobs.pack(draft.body), at_ms, draft.turn_id)


def prepared(drafts: Iterable[Draft]) -> list[Prepared]:
    """The part of the work that needs neither the home nor the records before."""
    return plain_heads(drafts, limits.STAGED_INLINE_BYTES)


def size_of(records: Iterable[Prepared]) -> int:
    """Whatever may hold a blob counts as large."""
    large = limits.IMPORT_BATCH_BYTES
    return sum([len(each) if isinstance(each, bytes) else large for each in records])


class _BatchedBlobs(Blobs):
    """A blob gets its name only once it is synced, as always, but many are synced together."""

    def __init__(self, home: Path) -> None:
        super().__init__(home)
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
