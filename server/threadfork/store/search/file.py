"""`search.sqlite`: its tables, and the lock by which one caller at a time has it open."""

import sqlite3
import threading
import unicodedata
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.store.database import Database, delete_database
from threadfork.store.search import tables
from threadfork.system.locks import Lock

T = TypeVar("T")

# Raise the number whenever the tables or the folding change. Folding follows Python's Unicode.
_VERSION = f"4 {unicodedata.unidata_version}"
_TABLES = """
CREATE TABLE entries (thread_id TEXT PRIMARY KEY, entry BLOB);
CREATE TABLE state AS SELECT randomblob(16) AS revision, 0 AS has_traces;
CREATE TABLE turns (id INTEGER PRIMARY KEY, turn BLOB);
"""


class SearchFile:
    def __init__(self, home: Path) -> None:
        self.path = home / "search.sqlite"
        self._lock_path = home / "search.lock"
        self._database: Database | None = None
        self._mutex = threading.Lock()

    @property
    def is_in_use(self) -> bool:
        """Whether any text may have been indexed, on disk or in this process's memory."""
        return self._database is not None or self.path.exists()

    def use(self, work: Callable[[sqlite3.Connection], T], waiting: Callable[[], None]) -> T:
        """Run `work` as one transaction, and run it again on a new file if this one is broken.

        `waiting` is called while another process has the file, and may raise to give up.
        """
        with self._alone(waiting):
            database = self._database = self._database or self._new_database()
            failures = 0
            try:
                while True:
                    generation = database.generation
                    try:
                        with database.transaction() as connection:
                            return work(connection)
                    except sqlite3.DatabaseError as error:
                        failures += 1
                        if failures == limits.INDEX_ATTEMPTS:
                            raise
                        database.recover(error, generation, last_resort=failures > 1)
            finally:
                if not database.in_memory:
                    database.close()

    def erase(self, remove: Callable[[sqlite3.Connection], bool]) -> bool:
        """Run `remove`, and leave no trace of what it deletes. It says whether there may be any.

        False if the whole index was dropped instead.
        """
        with self._alone():
            if self._database and self._database.in_memory:
                self._database.close()  # which empties it
            if self.path.exists():
                with suppress(sqlite3.DatabaseError), closing(self._new_database()) as database:
                    with database.transaction() as connection:
                        has_traces = remove(connection)
                    if has_traces:
                        database.rows("VACUUM")
                    return True
                delete_database(self.path)
            return False

    def check(self) -> None:
        """Raise `sqlite3.DatabaseError` if the file is damaged. It reads all of it."""
        with self._alone(), closing(self._new_database()) as database:
            database.check()
            with database.transaction() as connection:
                tables.check(connection)

    def discard(self) -> None:
        with self._alone():
            delete_database(self.path)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _new_database(self) -> Database:
        schema = _TABLES + (tables.grams_schema() if tables.has_trigrams() else "")
        version = zlib.crc32(f"{_VERSION} {schema}".encode()) >> 1
        return Database(self.path, schema, version, wal=False)

    @contextmanager
    def _alone(self, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
        with self._mutex, ExitStack() as stack:
            try:
                seconds = limits.FIND_LOCK_SECONDS
                stack.enter_context(Lock(self._lock_path, timeout=seconds, waiting=waiting))
            except BlockingIOError:
                message = "another process holds search.lock; try again"
                raise Refusal("storage-failed", message) from None
            except OSError:
                pass  # a read-only home, where each process has its own index in memory
            yield
