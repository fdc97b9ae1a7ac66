"""The entries, the turns' text, and an index of the trigrams in each turn's words."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence

from threadfork import jsontext, limits
from threadfork.history.records import Point
from threadfork.store.index_values import sealed, unsealed
from threadfork.store.search.entries import Entry, Link, Message, TurnText
from threadfork.store.search.words import fold


def revision(connection: sqlite3.Connection) -> bytes:
    return bytes(connection.execute("SELECT revision FROM state").fetchone()[0])


def stored_entries(connection: sqlite3.Connection) -> dict[str, bytes]:
    return dict(connection.execute("SELECT thread_id, entry FROM entries ORDER BY thread_id"))


def entry_from(data: bytes) -> Entry:
    links, stamp, *rest = unsealed(data)
    links = tuple(Link(seq, at, tuple(Point(**p) for p in points)) for seq, at, points in links)
    return Entry(links, stamp and tuple(stamp), *rest)


def save_entries(
    connection: sqlite3.Connection, entries: Mapping[str, Entry | None], *, removed_turns: bool
) -> bytes:
    """Returns the new revision."""
    for thread_id, entry in entries.items():
        if entry:
            data = sealed([list(map(list, entry.links)), *entry[1:]])
            connection.execute("REPLACE INTO entries VALUES (?, ?)", (thread_id, data))
        else:
            connection.execute("DELETE FROM entries WHERE thread_id = ?", (thread_id,))
    sql = "UPDATE state SET revision = randomblob(16), has_traces = has_traces OR ?"
    connection.execute(sql, (removed_turns,))
    return revision(connection)


def purge(connection: sqlite3.Connection) -> bool:
    """Rewrite the trigrams without those of removed turns. False if none were removed."""
    if not connection.execute("SELECT has_traces FROM state").fetchone()[0]:
        return False
    connection.execute("INSERT INTO grams (grams) VALUES ('optimize')")
    connection.execute("UPDATE state SET has_traces = 0")
    return True


def turn_at(connection: sqlite3.Connection, row: int) -> TurnText:
    found = connection.execute("SELECT turn FROM turns WHERE id = ?", (row,)).fetchone()
    first, turn_id, messages = unsealed(found and found[0])
    return TurnText(first, turn_id, list(map(Message._make, messages)))


def candidates(connection: sqlite3.Connection, words: Sequence[str]) -> set[int] | None:
    """The rows of all turns that hold the words, and of a few that do not. None: any row."""
    rows = None
    if trigrams := list(dict.fromkeys(_trigrams(words)))[: limits.FIND_QUERY_TRIGRAMS]:
        quoted = " ".join('"' + each.replace('"', '""') + '"' for each in trigrams)
        rows = set(_ids(connection, "SELECT rowid AS id FROM grams WHERE grams MATCH ?", quoted))
    for word in [word for word in words if len(word) < 3][: limits.FIND_SHORT_WORDS]:
        if rows is not None and len(rows) <= limits.FIND_FEW_CANDIDATES:
            break
        sql = "SELECT doc AS id FROM gram_places WHERE term >= ? AND term <= ? LIMIT ?"
        holders = _ids(connection, sql, word, word + "\U0010ffff" * 2, limits.FIND_SHORT_WORD_HITS)
        if len(holders) < limits.FIND_SHORT_WORD_HITS:
            rows = set(holders) if rows is None else rows.intersection(holders)
    return rows


def add_turn(connection: sqlite3.Connection, turn: TurnText) -> int:
    data = sealed([turn.first, turn.turn_id, list(map(list, turn.messages))])
    row = connection.execute("INSERT INTO turns VALUES (NULL, ?)", (data,)).lastrowid
    assert row
    connection.execute("INSERT INTO grams (rowid, words) VALUES (?, ?)", (row, _words(turn)))
    return row


def remove_turn(connection: sqlite3.Connection, row: int) -> None:
    sql = "INSERT INTO grams (grams, rowid, words) VALUES ('delete', ?, ?)"
    connection.execute(sql, (row, _words(turn_at(connection, row))))
    connection.execute("DELETE FROM turns WHERE id = ?", (row,))


def _trigrams(words: Sequence[str]) -> Iterator[str]:
    return (word[at : at + 3] for word in words for at in range(len(word) - 2))


def _ids(connection: sqlite3.Connection, sql: str, *values: object) -> list[int]:
    # One value crosses into Python several times faster than as many rows.
    (array,) = connection.execute(f"SELECT json_group_array(id) FROM ({sql})", values).fetchone()
    return list(jsontext.loads(array.encode()))


def _words(turn: TurnText) -> str:
    """Two spaces follow each, so that every one or two of its characters begin a trigram."""
    words = " ".join(fold(message.text) for message in turn.messages).split()
    return "  ".join(dict.fromkeys(words)) + "  "
