"""Finds a thread's rollout by its id, and keeps the index true to the files."""

import logging
import os
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from threadfork import limits
from threadfork.history.outline import ForeignRollout
from threadfork.history.records import Header, NewRecord, Record
from threadfork.refusal import Refusal
from threadfork.store.blobs import Blobs
from threadfork.store.cache import Cache
from threadfork.store.change_log import ChangeLog
from threadfork.store.disk.paths import RolloutPaths
from threadfork.store.disk.writer import FileWriter
from threadfork.store.gil import yielding
from threadfork.store.index import FileVersion, Index, Indexed, StaleIndex, ThreadQuery
from threadfork.store.locks import Locks
from threadfork.store.rollout import Rollout, read_outline
from threadfork.system import disk

log = logging.getLogger(__name__)
T = TypeVar("T")


class FileBackend:
    """Keeps each thread in a file of the home. `find` looks its path up anew when it has moved."""

    def __init__(self, home: Path, index: Index | None = None) -> None:
        self.home = home
        self.location = str(home)
        self.locks = Locks(home)
        self.blobs = Blobs(home)
        self.change_log = ChangeLog(home)
        self.rollout_paths = RolloutPaths(home, self.locks)
        self.stopping = False  # ends a sweep, which in a large home would hold up the exit
        self._index = index or Index(home / "index.sqlite")
        self._text_caches: list[Cache[Any]] = []
        self.record_cache: Cache[Sequence[Record]] = self.new_cache(limits.HISTORY_CACHE_BYTES)
        self._recent: Cache[Rollout] = self.new_cache(limits.RECENT_ROLLOUTS)
        self._recent_file_state: object = None
        self._synced: Cache[FileVersion] = Cache(limits.RECENT_ROLLOUTS)  # by this process
        self._unreadable: set[str] = set()  # such as a file that is still being copied in
        self._sweep_mutex = threading.Lock()
        self._swept_file_state: object = None
        self._checked_generation = self._sure_generation = -1

    def new_cache(self, room: int) -> Cache[T]:
        """Make a cache for anything that holds threads' text. Each delete empties it."""
        cache = Cache[T](room)
        self._text_caches.append(cache)
        return cache

    def clear_caches(self) -> None:
        for cache in self._text_caches:
            cache.clear()

    def reading(self, read: Callable[[], T]) -> T:
        """Run `read`, and run it again if the index proves stale or broken on the way."""
        database, stale, failures = self._index.database, None, 0
        attempts: Counter[str | None] = Counter()
        while True:
            file_state, generation = database.file_state(), database.generation
            if attempts or file_state != self._recent_file_state:
                self._recent.clear()
                self._recent_file_state = file_state
            try:
                if attempts[stale] == limits.INDEX_ATTEMPTS - 1:
                    database.check()
                if stale:
                    self._scan(stale, self._index.get(stale), afresh=True)
                return read()
            except StaleIndex as error:
                stale = error.thread_id
                attempts[stale] += 1
                if attempts[stale] == limits.INDEX_ATTEMPTS:
                    message = "the stored threads keep changing while they are read; try again"
                    raise Refusal("storage-failed", message) from error
            except sqlite3.DatabaseError as error:
                failures += 1
                if failures == limits.INDEX_ATTEMPTS:
                    raise
                attempts.clear()
                database.recover(error, generation, last_resort=failures > 1)

    def find(self, thread_id: str) -> Rollout | None:
        recent = self._recent.get(thread_id)
        if recent and self.rollout_paths.stamp(recent.indexed.stamp.path) == recent.indexed.stamp:
            return recent
        return self._freshened(thread_id, self._index.get(thread_id))

    def find_readable(self, thread_id: str) -> Rollout | None:
        return self._skipping_unreadable(partial(self.find, thread_id))

    def select(self, query: ThreadQuery) -> list[Rollout]:
        return self._listed(partial(self._index.select, query))

    def below(self, thread_id: str) -> list[Rollout]:
        """A thread's sub-agents at any depth, as far as they are indexed. It lists no folder."""
        return list(filter(None, map(self.find_readable, self._index.below(thread_id))))

    def family(self, family_id: str) -> list[Rollout]:
        return self._listed(partial(self._index.family, family_id))

    def catch_up(self, *, thorough: bool = False) -> None:
        """Index the files that came or went; for an index not yet checked, compare all."""
        with self._sweep_mutex:
            database = self._index.database
            file_state, generation = database.file_state(), database.generation
            if file_state != self._swept_file_state:
                thorough = True
                is_new = generation != self._checked_generation
                if is_new or database.pages() <= limits.INDEX_RECHECK_PAGES:
                    database.check()
                    self._checked_generation = generation
            known = self._index.stamps() if thorough else {}
            paths = self.rollout_paths.changes(
                {*known, *self._unreadable.copy()}, everything=thorough
            )
            self._swept_file_state = None  # until it is through
            for thread_id in yielding(sorted(paths)):  # the order in which few pages are written
                path = paths[thread_id]
                if self.stopping:
                    raise Refusal("storage-failed", "the server is stopping")
                if not (path and self.rollout_paths.stamp(path) == known.get(thread_id, False)):
                    self._skipping_unreadable(
                        partial(self._scan, thread_id, self._index.get(thread_id), hint=path)
                    )
            self._swept_file_state = file_state

    def paths(self) -> dict[str, str]:
        """Where each thread's file is now, whatever the index says."""
        return self.rollout_paths.paths()

    def make_sure(self) -> None:
        """Check the index, and compare it with every file, before a delete relies on it."""
        self._index.database.check()
        generation = self._index.database.generation
        self.catch_up(thorough=True)
        self.catch_up()  # what it wrote may call for another sweep, which `stay_sure` is spared
        self._sure_generation = generation

    def stay_sure(self) -> None:
        """Index the files that came since `make_sure`, or repeat that if the index is a new one."""
        if self._index.database.generation == self._sure_generation:
            self.catch_up()
        else:
            self.make_sure()

    def confirm(self) -> None:
        """Raise `StaleIndex` if the index was replaced since `make_sure`.

        A new index lists no users, so a thread or a blob would look unused.
        """
        if self._index.database.generation != self._sure_generation:
            raise StaleIndex

    def users(self, name: str) -> Iterator[str]:
        """The threads whose files name this thread or blob."""
        return self._index.users(name)

    def used_by(self, rollout: Rollout) -> set[str]:
        return self._index.used_by(rollout.indexed.scan)

    def tombstones(self, family_id: str) -> list[str]:
        return self._index.tombstones(family_id)

    def named_by_unreadable(self, names: Iterable[str]) -> set[str]:
        """Find which names occur in files that cannot be outlined, such as a later release's."""
        named: set[str] = set()
        for thread_id in self._unreadable.copy():
            with (
                suppress(OSError),
                open(self.rollout_paths.open(thread_id, None, os.O_RDONLY)[0], "rb") as file,
            ):
                data = file.read()
                named.update(name for name in names if name.encode() in data)
        return named

    def lease(self, thread_id: str) -> FileWriter:
        """Become the thread's one writer among all processes, until the result is closed."""
        self.locks.claim(thread_id)
        return FileWriter(self, thread_id)

    def create(
        self, header: Header, new_records: Sequence[NewRecord]
    ) -> tuple[FileWriter, Indexed]:
        """Write a new thread's file, which its first reader indexes. Hold `locks.no_deletes`."""
        writer = self.lease(header.id)
        try:
            return writer, writer.create(header, new_records)
        except BaseException:
            writer.close()
            raise

    def write_file(self, thread_id: str, path: str, data: bytes | Iterable[bytes]) -> FileVersion:
        """Write a whole file. The index learns of it from `update`, or from its first reader."""
        disk.create(f"{self.home}/{path}", data)
        stamp = self.rollout_paths.stamp(path) or FileVersion(path, 0, 0)
        self._synced.put(thread_id, stamp)
        return stamp

    def append(self, thread_id: str, path: str, data: bytes, *, durable: bool) -> FileVersion:
        """Add to a file. The index learns of it from `update`, or from its next reader."""
        fd, path = self.rollout_paths.open(thread_id, path, os.O_RDWR | os.O_APPEND)
        try:
            disk.append(fd, data, durable=durable)
            stat = os.fstat(fd)
        finally:
            os.close(fd)
        stamp = FileVersion(path, stat.st_size, stat.st_mtime_ns)
        if durable:
            self._synced.put(thread_id, stamp)
        return stamp

    def update(self, thread_id: str) -> None:
        """Bring the index up to what this process has written."""

        def scan() -> None:
            recent = self._recent.get(thread_id)
            self._scan(thread_id, recent.indexed if recent else self._index.get(thread_id))

        self.reading(scan)

    def sync(self, rollout: Rollout) -> None:
        """Flush to the disk all of the file that the rollout has seen."""
        stamp = rollout.indexed.stamp
        grew_while_read = rollout.summary.scanned > stamp.size
        if rollout.on_disk and (grew_while_read or self._synced.get(rollout.id) != stamp):
            with self._opened(rollout, os.O_RDONLY) as fd:
                disk.sync(fd)
            self._synced.put(rollout.id, stamp)

    def move(self, rollout: Rollout, path: str) -> None:
        self.rollout_paths.move(rollout.indexed.stamp.path, path)
        self.reading(lambda: self._scan(rollout.id, self._index.get(rollout.id), hint=path))

    def lines(self, rollout: Rollout) -> Iterator[bytes]:
        with self._opened(rollout, os.O_RDONLY) as fd, open(fd, "rb", closefd=False) as file:
            yield from file

    def rewrite(self, rollout: Rollout, lines: Iterable[bytes]) -> None:
        path = rollout.indexed.stamp.path
        self.rollout_paths.remove(rollout.id, but=path)
        disk.create(self.home / path, lines)
        self._scan(rollout.id, self._index.get(rollout.id), hint=path, afresh=True)

    def remove(self, thread_id: str) -> None:
        self.rollout_paths.remove(thread_id)
        self._index.drop(thread_id)

    def scrub(self) -> None:
        self._index.database.scrub()

    def close(self) -> None:
        self._index.database.close()
        self.change_log.close()
        self.locks.close()

    def _listed(self, select: Callable[[], list[Indexed]]) -> list[Rollout]:
        self.catch_up()
        for thread_id, stamp in self._index.in_turn().items():  # or they would be sorted too early
            if self.rollout_paths.stamp(stamp.path) != stamp:
                self.find_readable(thread_id)
        for _ in range(limits.INDEX_ATTEMPTS):
            rows = select()
            fresh = [
                self._skipping_unreadable(partial(self._freshened, row.summary.header.id, row))
                for row in rows
            ]
            if all(new and new.indexed is row for new, row in zip(fresh, rows, strict=True)):
                break
        return [rollout for rollout in fresh if rollout]

    def _skipping_unreadable(self, find: Callable[[], Rollout | None]) -> Rollout | None:
        try:
            return find()
        except Refusal as refusal:
            _warn_once(refusal.message)
            return None

    def _freshened(self, thread_id: str, known: Indexed | None) -> Rollout | None:
        if known and self.rollout_paths.stamp(known.stamp.path) == known.stamp:
            return self._rollout(known)
        return self._scan(thread_id, known)

    def _scan(
        self, thread_id: str, known: Indexed | None, hint: str | None = None, afresh: bool = False
    ) -> Rollout | None:
        """Bring the thread's outline up to date, reading as little of its file as will do."""
        if not hint and (last := known.stamp if known else self._synced.get(thread_id)):
            hint = last.path
        self._unreadable.discard(thread_id)
        try:
            fd, path = self.rollout_paths.open(thread_id, hint, os.O_RDONLY)
            with open(fd, "rb") as file:
                stat = os.fstat(fd)
                stamp = FileVersion(path, stat.st_size, stat.st_mtime_ns)
                base = known if known and not afresh and _only_grew(fd, known, stamp) else None
                file.seek(base.summary.scanned if base else 0)
                new, outliner = read_outline(thread_id, file, stamp, base)
            settings = self.blobs.brief_settings(new.summary.settings)
            return self._rollout(self._index.put(new, outliner, settings, known))
        except (OSError, ForeignRollout) as error:
            if known:
                self._index.drop(thread_id)
            if isinstance(error, FileNotFoundError):
                return None
            self._unreadable.add(thread_id)
            message = f"the rollout of thread {thread_id} cannot be read: {error}"
            raise Refusal("rollout-unreadable", message) from error

    def _rollout(self, indexed: Indexed) -> Rollout:
        read = partial(self._read, indexed)
        rollout = Rollout(indexed, True, self._index, self.record_cache, self.blobs, read)
        self._recent.put(rollout.id, rollout)
        return rollout

    def _read(self, indexed: Indexed, start: int, end: int) -> bytes:
        thread_id = indexed.summary.header.id
        try:
            fd, _ = self.rollout_paths.open(thread_id, indexed.stamp.path, os.O_RDONLY)
        except FileNotFoundError:
            raise StaleIndex(thread_id) from None
        try:
            return os.pread(fd, end - start, start)
        finally:
            os.close(fd)

    @contextmanager
    def _opened(self, rollout: Rollout, flags: int) -> Iterator[int]:
        fd, _ = self.rollout_paths.open(rollout.id, rollout.indexed.stamp.path, flags)
        try:
            yield fd
        finally:
            os.close(fd)


@lru_cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _only_grew(fd: int, known: Indexed, stamp: FileVersion) -> bool:
    """Whether the outline can be continued. A read of a turn still checks its bytes."""
    if stamp[1:] == known.stamp[1:]:
        return True
    tail, end = bytes.fromhex(known.summary.tail), known.summary.scanned
    return stamp.size > known.stamp.size and os.pread(fd, len(tail), end - len(tail)) == tail
