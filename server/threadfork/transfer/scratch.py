"""An import's notes on each turn and step, kept in a temporary SQLite table.

Memory so stays level, however long the source.
"""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import count
from typing import Any, Generic, TypeVar

from threadfork.transfer.values import bad_source

Value = TypeVar("Value")

_PAGE_LENGTH = 32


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
    """A list of small values that only grows. It is stored in pages, of which it holds two."""

    def __init__(self, scratch: Scratch) -> None:
        self._full_pages = 0
        self._last_page: list[Value] = []
        owner = next(scratch.owners)
        self._store_pages = partial(scratch.put, owner)
        self._page = lru_cache(maxsize=1)(partial(scratch.get, owner))

    def __len__(self) -> int:
        return self._full_pages * _PAGE_LENGTH + len(self._last_page)

    def __iter__(self) -> Iterator[Value]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Value:
        number, offset = divmod(index, _PAGE_LENGTH)
        page: list[Value] = self._page(number) if number < self._full_pages else self._last_page
        return page[offset]

    def append(self, value: Value) -> None:
        self._last_page.append(value)
        if len(self._last_page) == _PAGE_LENGTH:
            self._store_pages([(self._full_pages, self._last_page)])
            self._full_pages, self._last_page = self._full_pages + 1, []
