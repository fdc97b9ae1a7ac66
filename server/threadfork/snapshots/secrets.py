"""Finds secrets in the trees of a snapshot store, and makes trees without them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from threadfork.history.redaction import Redaction
from threadfork.refusal import Refusal
from threadfork.snapshots import trees
from threadfork.snapshots.listing import GITLINK
from threadfork.snapshots.store import SnapshotStore, open_store, stores_in
from threadfork.snapshots.trees import Blob, BlobReader


class SecretFinder:
    """Looks through one store's trees. It reads each object once, however many trees share it."""

    def __init__(self, store: SnapshotStore, reader: BlobReader, redaction: Redaction) -> None:
        self._store, self._reader, self._redaction = store, reader, redaction
        self._files: dict[str, dict[str, Blob]] = {}
        self._has_secret: dict[str, bool] = {}
        self._clean: dict[str, str] = {}  # trees and blobs, by the ones that they stand for

    def files_in(self, tree: str) -> dict[str, Blob]:
        """Return the files of a tree or a commit that have a secret in their bytes or path."""
        if tree not in self._files:
            self._files[tree] = dict(self._look_through(tree))
        return self._files[tree]

    def redacted(self, tree: str) -> str:
        if tree not in self._clean:
            found = self.files_in(tree)
            new = {self._redaction.text(path): self._blob(blob) for path, blob in found.items()}
            self._clean[tree] = trees.edited(self._store, tree, dict.fromkeys(found) | new)
        return self._clean[tree]

    def _blob(self, blob: Blob) -> Blob:
        if blob.id not in self._clean:
            data = self._redaction.data(b"".join(self._reader.read(blob)))
            self._clean[blob.id] = trees.stored(self._store, data)
        return Blob(blob.mode, self._clean[blob.id])

    def _look_through(self, tree: str) -> Iterator[tuple[str, Blob]]:
        listing = b"".join(self._pieces(f"{tree}^{{tree}}"))
        for path, blob in trees.entries_of(listing, tree):
            is_named = self._redaction.is_in(os.fsencode(path))
            if blob.mode == trees.FOLDER:
                inner = (
                    trees.blobs(self._store.git, blob.id) if is_named else self.files_in(blob.id)
                )
                yield from ((f"{path}/{rest}", each) for rest, each in inner.items())
            elif blob.mode != GITLINK and (is_named or self._is_in(blob.id)):
                yield path, blob

    def _is_in(self, blob_id: str) -> bool:
        if blob_id not in self._has_secret:
            self._has_secret[blob_id] = self._redaction.is_in_stream(self._pieces(blob_id))
        return self._has_secret[blob_id]

    def _pieces(self, name: str) -> Iterator[bytes]:
        with suppress(Refusal):  # what the store has lost holds no secret
            yield from self._reader.read(Blob("", name))


@contextmanager
def secret_finder(store: SnapshotStore, redaction: Redaction) -> Iterator[SecretFinder]:
    with trees.blob_reader(store.git) as reader:
        yield SecretFinder(store, reader, redaction)


def snapshots_holding(home: Path, redaction: Redaction) -> dict[str, set[str]]:
    """Return, by thread, the files in which its snapshots, bases or operations hold a secret."""
    found: dict[str, set[str]] = {}
    for name in stores_in(home):
        with (
            open_store(home, name, is_read_only=True) as store,
            secret_finder(store, redaction) as finder,
        ):
            for thread_id, ref in _refs(store):
                if (target := store.ref(ref)) and (paths := finder.files_in(target)):
                    found.setdefault(thread_id, set()).update(paths)
    return found


def _refs(store: SnapshotStore) -> Iterator[tuple[str, str]]:
    yield from ((thread_id, f"removed/{thread_id}") for thread_id in store.ref_names("removed"))
    for kind in ("snapshots", "bases", "operations"):
        for thread_id in store.ref_names(kind):
            for name in store.ref_names(f"{kind}/{thread_id}"):
                yield thread_id, f"{kind}/{thread_id}/{name}"
