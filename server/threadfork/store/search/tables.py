"""`search.sqlite`: the entries, the turns' text, and an index of the trigrams in their words.

A lock lets one caller at a time have it open.

The trigrams only narrow a search. Where SQLite cannot index them, every turn is a candidate.
"""

import sqlite3
import threading
import unicodedata
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import TypeVar

from threadfork import limits
from threadfork.history.codec import from_json
from threadfork.refusal import Refusal
from threadfork.store.database import Database, delete_database
from threadfork.store.index import checked_value, with_checksum
from threadfork.store.search.entries import SearchEntry, TurnText
from threadfork.store.search.words import fold, pieces
from threadfork.system.locks import Lock

_TOKENIZER = "trigram case_sensitive 1"


def grams_schema() -> str:
    return f"""
    CREATE VIRTUAL TABLE grams USING fts5 (
        words, content = '', detail = none, columnsize = 0, tokenize = '{_TOKENIZER}');
    CREATE VIRTUAL TABLE gram_places USING fts5vocab (grams, instance);
    """


@cache
def has_trigrams() -> bool:
    """Whether this SQLite has FTS5 and its trigram tokenizer, which came in 3.34."""
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.executescript(grams_schema())
        except sqlite3.OperationalError:
            return False
    return True


def check(connection: sqlite3.Connection) -> None:
    """Raise `sqlite3.DatabaseError` unless each value is sound and the trigrams are the turns'."""
    stored_entries(connection)
    with closing(sqlite3.connect("")) as fresh:
        fresh.executescript(grams_schema() if has_trigrams() else "")
        for (row,) in connection.execute("SELECT id FROM turns ORDER BY id"):
            _add_trigrams(fresh, row, turn_at(connection, row))
        fresh.commit()
        sql = "SELECT term, count(*), total(doc) FROM gram_places GROUP BY term"
        if has_trigrams():
            for stored, right in zip_longest(connection.execute(sql), fresh.execute(sql)):
                if not stored or tuple(stored) != right:
                    raise sqlite3.DatabaseError("its trigrams are not those of its turns")


def revision(connection: sqlite3.Connection) -> bytes:
    return bytes(connection.execute("SELECT revision FROM state").fetchone()[0])


def stored_entries(connection: sqlite3.Connection) -> list[SearchEntry]:
    rows = connection.execute("SELECT entry FROM entries ORDER BY thread_id")
    return [from_json(SearchEntry, checked_value(row["entry"])) for row in rows]


def save_entries(
    connection: sqlite3.Connection,
    entries: Mapping[str, SearchEntry | None],
    *,
    removed_turns: bool,
) -> bytes:
    """Write the changed entries, delete those that are None, and return the new revision."""
    for thread_id, entry in entries.items():
        if entry:
            connection.execute(
                "REPLACE INTO entries VALUES (?, ?)", (thread_id, with_checksum(entry))
            )
        else:
            connection.execute("DELETE FROM entries WHERE thread_id = ?", (thread_id,))
    sql = "UPDATE state SET revision = randomblob(16), has_traces = has_traces OR ?"
    connection.execute(sql, (removed_turns,))
    return revision(connection)


def purge(connection: sqlite3.Connection) -> bool:
    """Rewrite the trigrams without those of removed turns. False if none were removed."""
    if not connection.execute("SELECT has_traces FROM state").fetchone()[0]:
        return False
    if has_trigrams():
        connection.execute("INSERT INTO grams (grams) VALUES ('optimize')")
    connection.execute("UPDATE state SET has_traces = 0")
    return True


def turn_at(connection: sqlite3.Connection, row: int) -> TurnText:
    found = connection.execute("SELECT turn FROM turns WHERE id = ?", (row,)).fetchone()
    return from_json(TurnText, checked_value(found and found["turn"]))


def candidates(connection: sqlite3.Connection, words: Sequence[str]) -> set[int] | None:
    """The rows of all turns that hold the words, and of a few that do not. None: any row."""
    if not has_trigrams():
        return None
    rows = None
    if trigrams := list(dict.fromkeys(_trigrams(words)))[: limits.FIND_QUERY_TRIGRAMS]:
        quoted = " ".join('"' + each.replace('"', '""') + '"' for each in trigrams)
        rows = set(_ids(connection, "SELECT rowid FROM grams WHERE grams MATCH ?", quoted))
    for word in [word for word in words if len(word) < 3][: limits.FIND_SHORT_WORDS]:
        if rows is not None and len(rows) <= limits.FIND_FEW_CANDIDATES:
            break
        sql = "SELECT doc FROM gram_places WHERE term >= ? AND term <= ? LIMIT ?"
        holders = _ids(connection, sql, word, word + "\U0010ffff" * 2, limits.FIND_SHORT_WORD_HITS)
        if len(holders) < limits.FIND_SHORT_WORD_HITS:
            rows = set(holders) if rows is None else rows.intersection(holders)
    return rows


def add_turn(connection: sqlite3.Connection, turn: TurnText) -> int:
    row = connection.execute("INSERT INTO turns VALUES (NULL, ?)", (with_checksum(turn),)).lastrowid
    assert row
    _add_trigrams(connection, row, turn)
    return row


def remove_turn(connection: sqlite3.Connection, row: int) -> None:
    if has_trigrams():
        sql = "INSERT INTO grams (grams, rowid, words) VALUES ('delete', ?, ?)"
        connection.execute(sql, (row, _words(turn_at(connection, row))))
    connection.execute("DELETE FROM turns WHERE id = ?", (row,))


def _add_trigrams(connection: sqlite3.Connection, row: int, turn: TurnText) -> None:
    if has_trigrams():
        connection.execute("INSERT INTO grams (rowid, words) VALUES (?, ?)", (row, _words(turn)))


def _trigrams(words: Sequence[str]) -> Iterator[str]:
    return (word[at : at + 3] for word in words for at in range(len(word) - 2))


def _ids(connection: sqlite3.Connection, sql: str, *values: object) -> list[int]:
    return [row[0] for row in connection.execute(sql, values)]


def _words(turn: TurnText) -> str:
    """The turn's folded words, as the trigram index takes them.

    Two spaces follow each, so that every one or two of its characters begin a trigram.
    """
    texts = (piece for message in turn.messages for piece in pieces(message.text))
    return "".join("  ".join(dict.fromkeys(fold(text).split())) + "  " for text in texts)


T = TypeVar("T")

# Raise the number whenever the tables or the folding change. Folding follows Python's Unicode.
_VERSION = f"5 {unicodedata.unidata_version}"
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
                check(connection)

    def discard(self) -> None:
        with self._alone():
            delete_database(self.path)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _new_database(self) -> Database:
        schema = _TABLES + (grams_schema() if has_trigrams() else "")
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
