"""One SQLite connection that any thread may use, and that can be thrown away."""

import logging
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from threadfork import limits
from threadfork.system import disk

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
_MOUNTS = Path("/proc/self/mounts")
_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb\w*|9p|afs|ceph|lustre|gpfs|beegfs|gfs2|ocfs2|virtiofs|vboxsf|fuse\..+"
)


class Database:
    """A disposable database, opened on first use. With no usable path, it lives in memory.

    A file of another `version` is deleted. With `wal` it has a write-ahead log, but not on a
    network file system: the log needs shared memory, which other hosts do not see.
    """

    def __init__(
        self,
        path: Path | None,
        schema: str,
        version: int,
        *,
        wal: bool = True,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self._path = self._own_path = path
        self._schema = schema
        self._version = version
        self._wal = wal
        self._functions = functions or {}
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._mutex = threading.RLock()
        self.generation = 0  # changes whenever the contents may have been lost

    @property
    def in_memory(self) -> bool:
        return self._path is None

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

    def file_state(self) -> object:
        """A value that changes whenever the file may have been overwritten, and at checkpoints.

        It lets go of a file that was deleted or replaced, which no other process updates.
        """
        inode, mtime_ns = _inode_and_time(self._path)
        if self._connection and inode != self._inode:
            with self._mutex:
                if self._connection and _inode_and_time(self._path)[0] != self._inode:
                    self.close()
        return self.generation, mtime_ns

    def check(self) -> None:
        """Run SQLite's integrity check, on a connection of its own so that no reader waits."""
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
        """Erase deleted rows from the write-ahead log, or delete a file that is no longer used."""
        with self._mutex:
            if self._path == self._own_path:
                self.rows("PRAGMA wal_checkpoint(TRUNCATE)")
            else:  # as on a full disk, where the delete may just have made room
                self.close()
                self._path = self._own_path
                delete_database(self._path)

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
            delete_database(self._path)

    def close(self) -> None:
        with self._mutex:
            if self._connection:
                with suppress(sqlite3.Error):
                    self._connection.close()
            self._connection = None
            self.generation += 1

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = self._open()
            try:
                (version,) = connection.execute("PRAGMA user_version").fetchone()
                if version not in (0, self._version):
                    connection.close()
                    delete_database(self._path)
                    connection, version = self._open(), 0
                self._set_up(connection, is_new=version == 0)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
            self._inode, _ = _inode_and_time(self._path)
        return self._connection

    def _open(self) -> sqlite3.Connection:
        if self._path and not os.path.exists(self._path):
            try:
                disk.make_folder(self._path.parent)
                self._path.touch(0o600)  # SQLite gives its side files the same mode
            except OSError:
                self._path = None
        return sqlite3.connect(
            self._path or ":memory:",
            timeout=limits.INDEX_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )

    def _set_up(self, connection: sqlite3.Connection, *, is_new: bool) -> None:
        connection.row_factory = sqlite3.Row
        for name, function in self._functions.items():
            connection.create_function(name, -1, function)
        wal = self._wal and self._path and not _is_on_network(self._path)
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA journal_mode = {'WAL' if wal else 'DELETE'}")
        if is_new:
            connection.executescript(
                f"BEGIN IMMEDIATE; {self._schema} PRAGMA user_version = {self._version}; COMMIT;"
            )


def delete_database(path: Path | None) -> None:
    """Remove the file and its side files, as far as the system allows."""
    for suffix in ("", "-wal", "-shm", "-journal") if path else ():
        with suppress(OSError):
            os.unlink(f"{path}{suffix}")


def _is_on_network(path: Path) -> bool:
    """Whether the innermost mount around the path is shared between hosts. Only Linux says."""
    place, kind, longest = f"{os.path.realpath(path)}/", "", 0
    with suppress(OSError):
        for line in os.fsdecode(_MOUNTS.read_bytes()).splitlines():
            _, point, its_kind, *_ = line.split(" ")
            point = point.replace("\\040", " ").rstrip("/") + "/"
            if place.startswith(point) and len(point) >= longest:
                kind, longest = its_kind, len(point)
    return bool(_NETWORK_FILE_SYSTEMS.fullmatch(kind))


def _garbled(error: UnicodeDecodeError) -> sqlite3.DatabaseError:
    """SQLite's own message quotes the damaged schema, and Python cannot decode it."""
    return sqlite3.DatabaseError(f"the schema is garbled: {error.reason}")


def _inode_and_time(path: Path | None) -> tuple[int, int]:
    try:
        stat = os.stat(path or "")
    except OSError:
        return 0, 0
    return stat.st_ino, stat.st_mtime_ns
