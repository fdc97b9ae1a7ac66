"""An import's notes on each turn and entry, kept in a temporary SQLite table.

Memory so stays level, however long the source. Values are those that `marshal` takes.
"""

import marshal
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, Generic, TypeVar

from threadfork.transfer.values import bad_source

Row = TypeVar("Row", bound=tuple[Any, ...])
Value = TypeVar("Value")


class Scratch:
    """The database. SQLite makes a file once its cache is full, and not even a kill leaves it."""

    def __init__(self) -> None:
        self.owners = count()  # a number for each list and dict
        self._database = sqlite3.connect("", check_same_thread=False)
        self._run("PRAGMA journal_mode = OFF")
        self._run("CREATE TABLE notes (owner, key, value, PRIMARY KEY (owner, key))")

    def put(self, owner: int, key: str | int, value: Any) -> None:
        self._run("REPLACE INTO notes VALUES (?, ?, ?)", owner, key, marshal.dumps(value))

    def get(self, owner: int, key: str | int) -> Any:
        row = self._run("SELECT value FROM notes WHERE owner = ? AND key = ?", owner, key)
        return row and marshal.loads(row[0])

    def close(self) -> None:
        self._database.close()

    def _run(self, sql: str, *values: object) -> Any:
        try:
            return self._database.execute(sql, values).fetchone()
        except sqlite3.OperationalError as error:
            message = f"a temporary file cannot be written ({error}); make room, or set TMPDIR"
            raise bad_source(message) from None


class ScratchList(Generic[Row]):
    """A list of tuples that only grows. `make` gives a plain tuple its type again."""

    def __init__(self, scratch: Scratch, make: Callable[[Iterable[Any]], Row]) -> None:
        self._scratch = scratch
        self._owner = next(scratch.owners)
        self._make = make
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(self._length))

    def __getitem__(self, index: int) -> Row:
        return self._make(self._scratch.get(self._owner, index))

    def append(self, row: Row) -> None:
        self._scratch.put(self._owner, self._length, tuple(row))
        self._length += 1


class ScratchDict(Generic[Value]):
    """A dict whose values are never None."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._owner = next(scratch.owners)

    def get(self, key: str | int) -> Value | None:
        value: Value | None = self._scratch.get(self._owner, repr(key))
        return value

    def __setitem__(self, key: str | int, value: Value) -> None:
        self._scratch.put(self._owner, repr(key), value)  # a number may be too large for SQLite
