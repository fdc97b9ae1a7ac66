"""The entries, the turns' text, and an index of the trigrams in each turn's words."""

import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from threadfork import jsontext
from threadfork.history.records import Point
from threadfork.store.search import limits
from threadfork.store.search.entries import NAME_SEQ, Entry, Link, Message, Reading, TurnText
from threadfork.store.search.words import fold


class Entries:
    """The table of entries, held in memory for as long as nobody else changes it."""

    def __init__(self) -> None:
        self._revision: bytes | None = None
        self._by_id: dict[str, Entry] = {}
        self._decoded: dict[bytes, Entry] = {}

    def load(self, connection: sqlite3.Connection) -> dict[str, Entry]:
        (revision,) = connection.execute("SELECT value FROM revision").fetchone()
        if revision != self._revision:
            rows = connection.execute("SELECT thread_id, entry FROM entries").fetchall()
            self._decoded = {data: self._decoded.get(data) or _entry(data) for _, data in rows}
            self._by_id = {thread_id: self._decoded[data] for thread_id, data in rows}
            self._revision = revision
        return self._by_id

    def put(self, connection: sqlite3.Connection, thread_id: str, reading: Reading) -> None:
        entry, turns, known = reading.entry, reading.turns, self._by_id.get(thread_id)
        rows = dict(zip(known.firsts, known.rows, strict=True)) if known else {}
        outdated = [first for first in rows if first >= reading.first]
        if entry.name != (known.name if known else None):
            outdated += rows.keys() & {NAME_SEQ}
            turns = [TurnText(NAME_SEQ, None, [Message(NAME_SEQ, 0, entry.name or "")]), *turns]
        for first in outdated:
            _remove_turn(connection, rows.pop(first))
        rows |= {turn.first: _add_turn(connection, turn) for turn in turns}
        firsts = sorted(rows)
        entry = entry._replace(firsts=firsts, rows=[rows[first] for first in firsts])
        data = _packed(list(map(list, entry.links)), *entry[1:])
        connection.execute("REPLACE INTO entries VALUES (?, ?)", (thread_id, data))
        self._revise(connection)
        self._by_id[thread_id] = entry

    def drop(self, connection: sqlite3.Connection, thread_id: str) -> None:
        if entry := self._by_id.get(thread_id):
            for row in entry.rows:
                _remove_turn(connection, row)
            connection.execute("DELETE FROM entries WHERE thread_id = ?", (thread_id,))
            self._revise(connection)
            del self._by_id[thread_id]

    def _revise(self, connection: sqlite3.Connection) -> None:
        """If the transaction is then undone, the revisions differ and all is loaded again."""
        self._revision = os.urandom(16)
        connection.execute("UPDATE revision SET value = ?", (self._revision,))


def purge(connection: sqlite3.Connection) -> bool:
    """Rewrite the trigrams without those of removed turns. False if none were removed."""
    if not connection.execute("SELECT has_traces FROM seal").fetchone()[0]:
        return False
    connection.execute("INSERT INTO grams (grams) VALUES ('optimize')")
    connection.execute("UPDATE seal SET has_traces = 0")
    return True


def turn_at(connection: sqlite3.Connection, row: int) -> TurnText:
    found = connection.execute("SELECT turn FROM turns WHERE id = ?", (row,)).fetchone()
    return _turn(found and found[0])


def candidates(connection: sqlite3.Connection, words: Sequence[str]) -> set[int] | None:
    """The rows of all turns that hold the words, and of a few that do not. None: any row."""
    rows = None
    if trigrams := list(dict.fromkeys(_trigrams(words)))[: limits.QUERY_TRIGRAMS]:
        quoted = " ".join('"' + each.replace('"', '""') + '"' for each in trigrams)
        rows = set(_ids(connection, "SELECT rowid AS id FROM grams WHERE grams MATCH ?", quoted))
    for word in [word for word in words if len(word) < 3][: limits.SHORT_WORDS]:
        if rows is not None and len(rows) <= limits.FEW_CANDIDATES:
            break
        sql = "SELECT doc AS id FROM gram_places WHERE term >= ? AND term <= ? LIMIT ?"
        holders = _ids(connection, sql, word, word + "\U0010ffff" * 2, limits.SHORT_WORD_HITS)
        if len(holders) < limits.SHORT_WORD_HITS:
            rows = set(holders) if rows is None else rows.intersection(holders)
    return rows


def _trigrams(words: Sequence[str]) -> Iterator[str]:
    return (word[at : at + 3] for word in words for at in range(len(word) - 2))


def _ids(connection: sqlite3.Connection, sql: str, *values: object) -> list[int]:
    # One value crosses into Python several times faster than as many rows.
    (array,) = connection.execute(f"SELECT json_group_array(id) FROM ({sql})", values).fetchone()
    return list(jsontext.loads(array.encode()))


def _add_turn(connection: sqlite3.Connection, turn: TurnText) -> int:
    data = _packed(turn.first, turn.turn_id, list(map(list, turn.messages)))
    row = connection.execute("INSERT INTO turns VALUES (NULL, ?)", (data,)).lastrowid
    assert row
    connection.execute("INSERT INTO grams (rowid, words) VALUES (?, ?)", (row, _words(turn)))
    return row


def _remove_turn(connection: sqlite3.Connection, row: int) -> None:
    sql = "INSERT INTO grams (grams, rowid, words) VALUES ('delete', ?, ?)"
    connection.execute(sql, (row, _words(turn_at(connection, row))))
    connection.execute("DELETE FROM turns WHERE id = ?", (row,))
    connection.execute("UPDATE seal SET has_traces = 1")


def _words(turn: TurnText) -> str:
    """Two spaces follow each, so that every one or two of its characters begin a trigram."""
    words = (word for message in turn.messages for word in fold(message.text).split())
    return "  ".join(dict.fromkeys(words)) + "  "


def _packed(*values: object) -> bytes:
    data = jsontext.dumps(values)
    return zlib.crc32(data).to_bytes(4) + data


def _unpacked(data: object) -> Any:
    if not isinstance(data, bytes) or data[:4] != zlib.crc32(data[4:]).to_bytes(4):
        raise sqlite3.DatabaseError("a value is corrupt")
    return jsontext.loads(data[4:])


def _entry(data: object) -> Entry:
    links, stamp, *rest = _unpacked(data)
    links = tuple(Link(seq, at, tuple(Point(**p) for p in points)) for seq, at, points in links)
    return Entry(links, stamp and tuple(stamp), *rest)


def _turn(data: object) -> TurnText:
    first, turn_id, messages = _unpacked(data)
    return TurnText(first, turn_id, list(map(Message._make, messages)))
