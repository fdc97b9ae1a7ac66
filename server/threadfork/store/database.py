"""One SQLite connection that any thread may use, and that can be thrown away."""

import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from threadfork import limits
from threadfork.store import disk

log = logging.getLogger(__name__)

# After these, the file may be sound and in use elsewhere, or a new one would fail as well.
_NOT_THE_FILES_FAULT = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}


class Database:
    """Opened on first use. With no path, or no usable one, it lives in memory."""

    def __init__(self, path: Path | None, prepare: Callable[[sqlite3.Connection], None]) -> None:
        self._path = self._own_path = path
        self._prepare = prepare
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._commits = 0
        self._mutex = threading.RLock()
        self.generation = 0  # changes whenever the contents may have been lost

    def rows(self, sql: str, *values: object) -> Sequence[Any]:
        with self._mutex:
            try:
                return self._connect().execute(sql, values).fetchall()
            except UnicodeDecodeError as error:
                raise _garbled(error) from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._mutex:
            self.rows("BEGIN IMMEDIATE")
            with self._connect() as connection:
                yield connection
            self._commits += 1
            is_due = self._commits % limits.INDEX_CHECKPOINT_COMMITS == 0
        if is_due and (path := self._path):
            _checkpoint(path)

    def edition(self) -> object:
        """Changes whenever the file may have been overwritten, and now and then besides.

        It lets go of a file that was deleted or replaced, which no other process updates.
        """
        inode, mtime_ns = _inode_and_time(self._path)
        if self._connection and inode != self._inode:
            with self._mutex:
                if self._connection and _inode_and_time(self._path)[0] != self._inode:
                    self.close()
        return self.generation, mtime_ns

    def check(self) -> None:
        """Keys have no checksums. It takes a connection of its own, so that no reader waits."""
        self.rows("SELECT 1")
        if self._path:
            with closing(sqlite3.connect(self._path, timeout=limits.INDEX_BUSY_SECONDS)) as own:
                try:
                    (verdict,) = own.execute("PRAGMA integrity_check(1)").fetchone()
                except UnicodeDecodeError as error:
                    raise _garbled(error) from error
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)

    def pages(self) -> int:
        return int(self.rows("PRAGMA page_count")[0][0])

    def scrub(self) -> None:
        """Leave no deleted row in the write-ahead log, or in a file that was given up."""
        with self._mutex:
            if self._path == self._own_path:
                self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
            else:  # as on a full disk, where the delete may just have made room
                self.close()
                self._path = self._own_path
                self._unlink()

    def recover(self, error: Exception, generation: int, *, last_resort: bool) -> None:
        """Start afresh after an error that was met in `generation`."""
        with self._mutex:
            if generation != self.generation or self._path is None:
                return
            log.warning("the index is rebuilt: %s", error)
            self.close()
            if last_resort or getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_THE_FILES_FAULT:
                self._path = None
                return
            self._unlink()

    def close(self) -> None:
        with self._mutex:
            if self._connection:
                with suppress(sqlite3.Error):
                    self._connection.close()
            self._connection = None
            self.generation += 1

    def _unlink(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                os.unlink(f"{self._path}{suffix}")

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            if self._path and not os.path.exists(self._path):
                try:
                    disk.make_folder(self._path.parent)
                    self._path.touch(0o600)  # SQLite gives its side files the same mode
                except OSError:
                    self._path = None
            connection = sqlite3.connect(
                self._path or ":memory:",
                timeout=limits.INDEX_BUSY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            try:
                connection.execute("PRAGMA synchronous = NORMAL")
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute(f"PRAGMA wal_autocheckpoint = {limits.INDEX_LOG_PAGES}")
                self._prepare(connection)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
            self._inode, _ = _inode_and_time(self._path)
        return self._connection


def _checkpoint(path: Path) -> None:
    """Left to SQLite, this would sync the disk within a commit, for which every reader waits."""
    existing = f"{path.absolute().as_uri()}?mode=rw"
    with (
        suppress(sqlite3.Error, UnicodeDecodeError),  # the next query meets the same trouble
        closing(sqlite3.connect(existing, uri=True)) as own,
    ):
        own.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _garbled(error: UnicodeDecodeError) -> sqlite3.DatabaseError:
    """SQLite's own message quotes the damaged schema, and Python cannot decode it."""
    return sqlite3.DatabaseError(f"the schema is garbled: {error.reason}")


def _inode_and_time(path: Path | None) -> tuple[int, int]:
    try:
        stat = os.stat(path or "")
    except OSError:
        return 0, 0
    return stat.st_ino, stat.st_mtime_ns
