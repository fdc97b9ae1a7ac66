"""What an import knows of each turn and entry, kept on disk so that memory stays level.

Values are those that `marshal` takes. A small source never gets as far as a file.
"""

import marshal
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from io import BytesIO
from itertools import count
from typing import Any, Generic, TypeVar

from threadfork import limits
from threadfork.importers.unpacking import bad_source

Spot = tuple[int, int]
"""The offset and the size of a value."""

Row = TypeVar("Row", bound=tuple[Any, ...])
Value = TypeVar("Value")


class Scratch:
    """Its files have no names, so not even a kill leaves them behind."""

    def __init__(self) -> None:
        self.table_numbers = count()
        self._opened = ExitStack()
        self._written = 0
        self._unwritten = BytesIO()  # up to its position; it is reused, as fresh memory is slow

    def put(self, value: Any) -> Spot:
        if self._unwritten.tell() > limits.IMPORT_SCRATCH_BYTES:
            self._write()
        offset = self._written + self._unwritten.tell()
        return offset, self._unwritten.write(marshal.dumps(value))

    def get(self, spot: Spot) -> Any:
        offset, size = spot
        if (start := offset - self._written) >= 0:
            return marshal.loads(self._unwritten.getbuffer()[start : start + size])
        return marshal.loads(os.pread(self._fd, size, offset))

    def close(self) -> None:
        self._opened.close()

    @cached_property
    def database(self) -> sqlite3.Connection:
        database = sqlite3.connect("", check_same_thread=False)
        self._opened.callback(database.close)
        database.execute("PRAGMA journal_mode = OFF")
        database.execute(
            "CREATE TABLE pairs (tab, key, value, PRIMARY KEY (tab, key)) WITHOUT ROWID"
        )
        return database

    @cached_property
    def _fd(self) -> int:
        return self._opened.enter_context(tempfile.TemporaryFile(buffering=0)).fileno()

    def _write(self) -> None:
        done, size = 0, self._unwritten.tell()
        try:
            while done < size:
                with self._unwritten.getbuffer() as view, view[done:size] as rest:
                    done += os.pwrite(self._fd, rest, self._written + done)
        except OSError as error:
            raise bad_source(
                f"a temporary file cannot be written ({error.strerror}); make room, or set TMPDIR"
            ) from None
        self._written += done
        self._unwritten.seek(0)


class Shelf(Generic[Row]):
    """A list of tuples that only grows. `make` gives a plain one its type again."""

    def __init__(self, scratch: Scratch, make: Callable[[Iterable[Any]], Row]) -> None:
        self.scratch = scratch
        self._make = make
        self._page_rows = limits.IMPORT_PAGE_ROWS
        self._full: list[Spot] = []
        self._last: list[Row] = []
        self._at_hand: dict[int, list[tuple[Any, ...]]] = {}

    def __len__(self) -> int:
        return len(self._full) * self._page_rows + len(self._last)

    def __iter__(self) -> Iterator[Row]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Row:
        number, place = divmod(index, self._page_rows)
        if number == len(self._full):
            return self._last[place]
        return self._make((self._at_hand.get(number) or self._load(number))[place])

    def append(self, row: Row) -> None:
        if len(self._last) == self._page_rows:
            self._full.append(self.scratch.put(list(map(tuple, self._last))))
            self._last = []
        self._last.append(row)

    def _load(self, number: int) -> list[tuple[Any, ...]]:
        if len(self._at_hand) == limits.IMPORT_PAGES_AT_HAND:
            del self._at_hand[next(iter(self._at_hand))]
        self._at_hand[number] = self.scratch.get(self._full[number])
        return self._at_hand[number]


class Table(Generic[Value]):
    """A dict whose values are never None. Old keys are indexed only once one is asked for."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._number = next(scratch.table_numbers)
        self._newest: dict[str | int, Value] = {}
        self._newer: dict[str | int, Value] = {}
        self._unindexed: list[Spot] = []
        self._has_old = False

    def get(self, key: str | int) -> Value | None:
        if (value := self.recent(key)) is not None or not self._has_old:
            return value
        if self._unindexed:
            self._index()
        query = "SELECT value FROM pairs WHERE tab = ? AND key = ?"
        row = self._scratch.database.execute(query, (self._number, key)).fetchone()
        return marshal.loads(row[0]) if row else None

    def recent(self, key: str | int) -> Value | None:
        """Looks only among the last few thousand keys."""
        return self._newest[key] if key in self._newest else self._newer.get(key)

    def __setitem__(self, key: str | int, value: Value) -> None:
        if len(self._newest) >= limits.IMPORT_RECENT_KEYS:
            if self._newer:
                self._unindexed.append(self._scratch.put(self._newer))
                self._has_old = True
            self._newer, self._newest = self._newest, {}
        self._newest[key] = value

    def _index(self) -> None:
        for spot in self._unindexed:
            pairs = self._scratch.get(spot).items()
            rows = ((self._number, key, marshal.dumps(value)) for key, value in pairs)
            self._scratch.database.executemany("REPLACE INTO pairs VALUES (?, ?, ?)", rows)
        self._unindexed.clear()
