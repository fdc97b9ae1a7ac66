"""Reads another program's SQLite database, also while that runs, and changes none of its files."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from threadfork import limits
from threadfork.jsontext import JsonObject
from threadfork.transfer.values import bad_source

SIGNATURE = b"SQLite format 3\0"


class Database:
    """One unchanging view of a database."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def columns(self, table: str) -> set[str]:
        """None, if there is no such table."""
        return {row[0] for row in self.tuples("SELECT name FROM pragma_table_info(?)", table)}

    def tuples(self, query: str, *values: object) -> Iterator[Any]:
        return self._connection.execute(query, values)

    def rows(self, query: str, *values: object) -> Iterator[JsonObject]:
        """By column name, for tables whose columns differ between releases."""
        cursor = self._connection.execute(query, values)
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)


@contextmanager
def opened(path: Path) -> Iterator[Database]:
    path = path.resolve()
    options, is_locked = _options(path)
    before = path.stat()
    try:
        uri, patience = f"{path.as_uri()}?mode=ro&{options}", limits.IMPORT_DATABASE_WAIT_SECONDS
        connection = sqlite3.connect(uri, timeout=patience, uri=True, isolation_level=None)
        with closing(connection):
            connection.text_factory = lambda data: data.decode(errors="replace")
            if not is_locked:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # so it needs no `-shm`
            connection.execute("BEGIN")
            yield Database(connection)
    except sqlite3.Error as error:
        raise bad_source(f"its database cannot be read ({error})") from None
    after = path.stat()
    if not is_locked and (before.st_mtime_ns, before.st_size) != (after.st_mtime_ns, after.st_size):
        raise bad_source("its program started and wrote to it while it was read; import it again")


def _options(path: Path) -> tuple[str, bool]:
    """How to open it, and whether locks then keep the view steady.

    Even a read-only connection would otherwise create or write the `-wal` and `-shm` files.
    """
    has_log, has_shared = (Path(f"{path}-{end}").exists() for end in ("wal", "shm"))
    if has_log:
        return ("readonly_shm=1", True) if has_shared else ("vfs=unix-none", False)
    return ("", True) if Path(f"{path}-journal").exists() else ("immutable=1", False)
