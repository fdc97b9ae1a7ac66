"""`search.sqlite`: open to one caller at a time, and trusted only as the last one left it.

SQLite does not notice a changed byte, and in a full-text index that would silently lose a match.
So a writer seals the file: it gives it a time in the past, and stores that time inside it. Any
other write moves the time, and the file is then built again.
"""

import fcntl
import os
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.store.database import Database

T = TypeVar("T")

# Raise the number whenever the tables or the folding change. Folding follows Python's Unicode.
_VERSION = f"3 {unicodedata.unidata_version}"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE seal (version TEXT, mtime INTEGER);
INSERT INTO seal VALUES ('{_VERSION}', NULL);
CREATE TABLE entries (thread_id TEXT PRIMARY KEY, entry BLOB);
CREATE TABLE state AS SELECT randomblob(16) AS revision, FALSE AS has_traces;
CREATE TABLE turns (id INTEGER PRIMARY KEY, turn BLOB);
CREATE VIRTUAL TABLE grams USING fts5 (
    words, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1');
CREATE VIRTUAL TABLE gram_places USING fts5vocab (grams, instance);
COMMIT;
"""
_LOCK_POLL_SECONDS = 0.005


class SearchFile:
    def __init__(self, home: Path) -> None:
        self.path = home / "search.sqlite"
        self._lock_path = home / "search.lock"
        self._database = Database(self.path, self._prepare)
        self._mutex = threading.Lock()
        self._in_memory = False

    def use(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` as one transaction, and run it again on a new file if this one is broken."""
        with self._alone():
            failures = 0
            while True:
                generation = self._database.generation
                try:
                    result = self._transact(work)
                except sqlite3.DatabaseError as error:
                    failures += 1
                    if failures == limits.INDEX_ATTEMPTS:
                        raise
                    self._database.recover(error, generation, last_resort=failures > 1)
                except BaseException:
                    self._let_go()
                    raise
                else:
                    self._let_go()
                    return result

    def erase(self, remove: Callable[[sqlite3.Connection], bool]) -> None:
        """Leave no trace of what `remove` deletes. It says whether there may be any."""
        with self._alone():
            # A database of its own, because ours may have had to move to memory.
            database = Database(self.path, self._check)
            try:
                with database.transaction() as connection:
                    has_traces = remove(connection)
                    if not connection.total_changes:
                        return
                    mtime = _note_time(connection)
                if has_traces:
                    database.rows("VACUUM")
                erased = self._seal(database, mtime)
            except sqlite3.DatabaseError:
                erased = False
            finally:
                database.close()
            if not erased:
                for suffix in ("", "-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def close(self) -> None:
        self._database.close()

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._database.transaction() as connection:
            result = work(connection)
            mtime = _note_time(connection) if connection.total_changes else None
        if mtime and not self._in_memory:
            self._seal(self._database, mtime)
        return result

    def _let_go(self) -> None:
        if not self._in_memory:
            self._database.close()

    def _seal(self, database: Database, mtime: int) -> bool:
        ((busy, _, _),) = database.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        with suppress(OSError):
            os.utime(self.path, (mtime, mtime))
        return not busy

    def _prepare(self, connection: sqlite3.Connection) -> None:
        self._in_memory = not connection.execute("PRAGMA database_list").fetchone()[2]
        if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            self._check(connection)
        else:
            connection.executescript(_SCHEMA)

    def _check(self, connection: sqlite3.Connection) -> None:
        try:
            seal = (_VERSION, self.path.stat().st_mtime)
        except OSError as error:
            raise sqlite3.DatabaseError(str(error)) from error
        if connection.execute("SELECT version, mtime FROM seal").fetchone() != seal:
            raise sqlite3.DatabaseError(f"{self.path.name} is not as it was left")

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._mutex, ExitStack() as stack:
            with suppress(OSError):  # a read-only home, where each process has its own in memory
                fd = os.open(self._lock_path, os.O_RDWR | os.O_CREAT, 0o600)
                stack.callback(os.close, fd)
                _lock(fd)
            yield


def _lock(fd: int) -> None:
    deadline = time.monotonic() + limits.FIND_LOCK_SECONDS
    while True:
        with suppress(BlockingIOError):
            return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.monotonic() > deadline:
            raise Refusal("storage-failed", "another process holds search.lock; try again")
        time.sleep(_LOCK_POLL_SECONDS)


def _note_time(connection: sqlite3.Connection) -> int:
    mtime = int(time.time()) // 2 * 2 - 4  # even, as some file systems can store no other
    connection.execute("UPDATE seal SET mtime = ?", (mtime,))
    return mtime
