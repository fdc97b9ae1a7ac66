"""An import's notes on each turn and step, kept in a temporary SQLite table.

Memory so stays level, however long the source.
"""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, Generic, TypeVar

from threadfork.transfer.values import bad_source

Value = TypeVar("Value")


class Scratch:
    """The database. SQLite makes a file once its cache is full, and not even a kill leaves it."""

    def __init__(self) -> None:
        self.owners = count()  # a number for each list and dict
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE notes (owner, key, value, PRIMARY KEY (owner, key))")

    def put(self, owner: int, notes: Iterable[tuple[str | int, Any]]) -> None:
        rows = ((owner, key, pickle.dumps(value)) for key, value in notes)
        try:
            self._database.executemany("REPLACE INTO notes VALUES (?, ?, ?)", rows)
        except sqlite3.OperationalError as error:
            message = f"a temporary file cannot be written ({error}); make room, or set TMPDIR"
            raise bad_source(message) from None

    def get(self, owner: int, key: str | int) -> Any:
        query = "SELECT value FROM notes WHERE owner = ? AND key = ?"
        row = self._database.execute(query, (owner, key)).fetchone()
        return row and pickle.loads(row[0])

    def close(self) -> None:
        self._database.close()


class ScratchDict(Generic[Value]):
    """A dict whose values are never None."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._owner = next(scratch.owners)

    def get(self, key: str) -> Value | None:
        value: Value | None = self._scratch.get(self._owner, key)
        return value

    def update(self, notes: Iterable[tuple[str, Value]]) -> None:
        self._scratch.put(self._owner, notes)

    def __setitem__(self, key: str, value: Value) -> None:
        self.update([(key, value)])


class ScratchList(Generic[Value]):
    """A list that only grows."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._owner = next(scratch.owners)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(self._length))

    def __getitem__(self, index: int) -> Value:
        value: Value = self._scratch.get(self._owner, index)
        return value

    def append(self, value: Value) -> None:
        self._scratch.put(self._owner, [(self._length, value)])
        self._length += 1
