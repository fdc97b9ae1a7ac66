"""The outlines of all rollouts, kept so that nobody has to read a file to find a turn."""

import sqlite3
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

from threadfork import jsontext, limits
from threadfork.history.outline import Outliner, Span, Summary
from threadfork.history.payloads import tally_from
from threadfork.history.records import Tally
from threadfork.history.settings import Settings
from threadfork.precedence import giving_way
from threadfork.store import layout
from threadfork.store.database import Database
from threadfork.store.index_values import (
    sealed,
    sealed_summary,
    span_from,
    span_row,
    summary_from,
    unsealed,
)
from threadfork.values import frozen

# Servers of several releases may share a home, and each replaces an index of another version, even
# under the other's delete. So rows keep their shape. A change that cannot needs a file of its own.
_VERSION = 4
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS threads (
    id TEXT PRIMARY KEY, scan INTEGER UNIQUE, path TEXT, size INTEGER, mtime_ns INTEGER,
    scanned INTEGER, archived INTEGER, family_id TEXT, created_at INTEGER, updated_at INTEGER,
    recency_at INTEGER, cwd TEXT, provider TEXT, name BLOB, prompt_thread_id TEXT,
    prompt_seq INTEGER, summary BLOB);
CREATE INDEX IF NOT EXISTS by_family ON threads (family_id);
CREATE INDEX IF NOT EXISTS by_created_at ON threads (archived, created_at, id);
CREATE INDEX IF NOT EXISTS by_updated_at ON threads (archived, updated_at, id);
CREATE INDEX IF NOT EXISTS by_recency_at ON threads (archived, recency_at, id);
CREATE TABLE IF NOT EXISTS spans (
    scan INTEGER, first INTEGER, last INTEGER, start INTEGER, "end" INTEGER, records INTEGER,
    digest TEXT, turn_id TEXT, is_jump INTEGER, started_at_ms INTEGER, linked INTEGER,
    checksum INTEGER, tally BLOB, PRIMARY KEY (scan, first)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_turn ON spans (scan, turn_id);
CREATE TABLE IF NOT EXISTS marks (
    scan INTEGER, kind TEXT, seq INTEGER, value BLOB, PRIMARY KEY (scan, kind, seq)) WITHOUT ROWID;
-- Never searched: the integrity check finds a changed key only by comparing it with an index.
CREATE INDEX IF NOT EXISTS marks_again ON marks (seq, kind, scan);
CREATE TABLE IF NOT EXISTS uses (scan INTEGER, name TEXT, PRIMARY KEY (scan, name)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_name ON uses (name);
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_IN_TURN = """instr(summary, CAST('"open_turn_id":"' AS BLOB))"""
_SPANS = """SELECT first, last, start, "end", records, digest, turn_id, is_jump, started_at_ms,
    linked, checksum FROM spans"""
_PUT_SPANS = f"REPLACE INTO spans VALUES (?{', ?' * (_SPANS.count(',') + 2)})"  # with scan, tally
_THREAD_COLUMNS = """path, size, mtime_ns, scanned, archived, family_id, created_at, updated_at,
    recency_at, cwd, provider, name, prompt_thread_id, prompt_seq, summary"""
_THREAD_SLOTS = "?" + ", ?" * _THREAD_COLUMNS.count(",")
_ADD_THREAD = f"INSERT INTO threads ({_THREAD_COLUMNS}, scan, id) VALUES ({_THREAD_SLOTS}, ?, ?)"
_UPDATE_THREAD = (
    f"UPDATE threads SET ({_THREAD_COLUMNS}) = ({_THREAD_SLOTS}) WHERE scan = ? AND id = ?"
)
_THREADS = "SELECT t.scan, t.path, t.size, t.mtime_ns, t.summary FROM threads t"

SortKey = Literal["created_at", "updated_at", "recency_at"]


class Stamp(NamedTuple):
    """A file as it was when it was read."""

    path: str
    size: int
    mtime_ns: int


@frozen
class Indexed:
    scan: int  # names one reading of the file from its start; appends keep it
    stamp: Stamp
    summary: Summary

    def sort_value(self, key: SortKey) -> int:
        match key:
            case "created_at":
                return self.summary.header.created_at_ms
            case "updated_at":
                return self.summary.updated_at_ms
            case "recency_at":
                return self.summary.last_turn_at_ms


@frozen
class ThreadQuery:
    limit: int
    archived: bool = False
    sort_key: SortKey = "created_at"
    descending: bool = True
    after: tuple[int, str] | None = None  # a sort value and an id
    inclusive: bool = False
    cwds: list[str] | None = None
    providers: list[str] | None = None
    included_ids: list[str] | None = None
    excluded_ids: list[str] | None = None
    search_term: str | None = None


class StaleIndex(Exception):
    """The index disagrees with a file, or changed under a reader, who must start again."""

    def __init__(self, thread_id: str | None = None) -> None:
        super().__init__(thread_id)
        self.thread_id = thread_id  # whose file must be read afresh


class Index:
    def __init__(self, path: Path | None) -> None:
        self.database = Database(path, _prepare)

    def get(self, thread_id: str) -> Indexed | None:
        rows = self.database.rows(f"{_THREADS} WHERE id = ?", thread_id)
        return _indexed(rows[0]) if rows else None

    def stamps(self) -> dict[str, Stamp]:
        sql = "SELECT id, path, size, mtime_ns FROM threads WHERE id > ? ORDER BY id LIMIT ?"
        stamps: dict[str, Stamp] = {}
        last = ""
        for _ in giving_way(count()):
            rows = self.database.rows(sql, last, limits.INDEX_BATCH)
            stamps |= {row[0]: Stamp(*row[1:]) for row in rows}
            if len(rows) < limits.INDEX_BATCH:
                break
            last = rows[-1][0]
        return stamps

    def in_turn(self) -> dict[str, Stamp]:
        """The threads that were outlined in mid-turn. Their writers may be ahead of the index."""
        rows = self.database.rows(f"SELECT id, path, size, mtime_ns FROM threads WHERE {_IN_TURN}")
        return {row[0]: Stamp(*row[1:]) for row in rows}

    def family(self, family_id: str) -> list[Indexed]:
        rows = self.database.rows(f"{_THREADS} WHERE family_id = ?", family_id)
        return [_indexed(row) for row in rows]

    def select(self, query: ThreadQuery) -> list[Indexed]:
        conditions: list[str] = ["t.archived = ?"]
        values: list[object] = [query.archived]
        for test, members in (
            ("t.cwd IN", query.cwds),
            ("t.provider IN", query.providers),
            ("t.id IN", query.included_ids),
            ("t.id NOT IN", query.excluded_ids),
        ):
            if members is not None:
                conditions.append(f"{test} (SELECT value FROM json_each(?))")
                values.append(jsontext.dumps(members).decode())
        if query.after:
            comparison = ("<" if query.descending else ">") + ("=" if query.inclusive else "")
            conditions.append(f"(t.{query.sort_key}, t.id) {comparison} (?, ?)")
            values += query.after
        if query.search_term:
            conditions.append(
                """(mentions(t.name, ?) OR mentions((
                    SELECT m.value FROM threads o JOIN marks m ON m.scan = o.scan
                    WHERE o.id = t.prompt_thread_id AND m.kind = 'preview' AND m.seq = t.prompt_seq
                ), ?))"""
            )
            values += [query.search_term.casefold().encode()] * 2
        order = "DESC" if query.descending else "ASC"
        sql = (
            f"{_THREADS} WHERE {' AND '.join(conditions)} "
            f"ORDER BY t.{query.sort_key} {order}, t.id {order} LIMIT ?"
        )
        return [_indexed(row) for row in self.database.rows(sql, *values, query.limit)]

    def spans(self, scan: int, first: int, last: int, descending: bool, limit: int) -> list[Span]:
        """The spans that begin in first..last."""
        order = "DESC" if descending else "ASC"
        sql = f"{_SPANS} WHERE scan = ? AND first BETWEEN ? AND ? ORDER BY first {order} LIMIT ?"
        return [span_from(row) for row in self._of_scan(sql, scan, first, last, limit)]

    def turn_span(self, scan: int, turn_id: str, first: int, last: int) -> Span | None:
        sql = (
            f"{_SPANS} INDEXED BY by_turn WHERE scan = ? AND turn_id = ? AND first BETWEEN ? AND ?"
        )
        rows = self._of_scan(sql, scan, turn_id, first, last)
        return span_from(rows[0]) if rows else None

    def last_span_before(self, scan: int, last: int, at_ms: int) -> Span | None:
        sql = f"{_SPANS} WHERE scan = ? AND first <= ? AND started_at_ms <= ? ORDER BY first DESC"
        rows = self._of_scan(f"{sql} LIMIT 1", scan, last, at_ms)
        return span_from(rows[0]) if rows else None

    def tally(self, scan: int, seq: int) -> tuple[int, Tally]:
        """The end of the last span that ends by `seq`, and the tally there."""
        sql = "SELECT last, tally FROM spans WHERE scan = ? AND first <= ?2 AND last <= ?2"
        rows = self._of_scan(f"{sql} ORDER BY first DESC LIMIT 1", scan, seq)
        return (rows[0][0], tally_from(unsealed(rows[0][1]))) if rows else (0, Tally())

    def mark(self, scan: int, kind: str, seq: int) -> tuple[int, Any] | None:
        """The last mark of a kind at or before `seq`."""
        sql = "SELECT seq, value FROM marks WHERE scan = ? AND kind = ? AND seq <= ?"
        rows = self._of_scan(f"{sql} ORDER BY seq DESC LIMIT 1", scan, kind, seq)
        return (rows[0][0], unsealed(rows[0][1])) if rows else None

    def marks(self, scan: int, kind: str, first: int, last: int) -> list[tuple[int, Any]]:
        """Newest first."""
        sql = "SELECT seq, value FROM marks WHERE scan = ? AND kind = ? AND seq BETWEEN ? AND ?"
        rows = self._of_scan(f"{sql} ORDER BY seq DESC", scan, kind, first, last)
        return [(seq, unsealed(value)) for seq, value in rows]

    def users(self, name: str) -> list[str]:
        sql = "SELECT id FROM uses JOIN threads USING (scan) WHERE uses.name = ?"
        return [row[0] for row in self.database.rows(sql, name)]

    def used_by(self, scan: int) -> set[str]:
        return {row[0] for row in self._of_scan("SELECT name FROM uses WHERE scan = ?", scan)}

    def has_tombstones(self, family_id: str) -> bool:
        sql = "SELECT 1 FROM threads INDEXED BY by_family WHERE family_id = ? AND archived IS NULL"
        return bool(self.database.rows(sql, family_id))

    def put(
        self, new: Indexed, outliner: Outliner, settings: Settings, known: Indexed | None
    ) -> Indexed:
        """Store a reading that was begun when the index held `known`. Returns the one to use."""
        summary, thread_id = new.summary, new.summary.header.id
        prompt = summary.tally.first_prompt
        # A tombstone is neither archived nor not, and so is in no list.
        archived = None if summary.header.deleted else layout.is_archived(new.stamp.path)
        row = (
            *(*new.stamp, summary.scanned, archived),
            *(summary.header.family_id, summary.header.created_at_ms, summary.updated_at_ms),
            *(summary.last_turn_at_ms, settings.cwd, settings.provider),
            sealed(summary.name),
            *((prompt.thread_id, prompt.seq) if prompt else (None, None)),
            *(sealed_summary(summary), new.scan, thread_id),
        )
        spans = [
            (new.scan, *span_row(span), sealed(tally))
            for span, tally in giving_way(outliner.spans.values())
        ]
        marks = [(new.scan, m.kind, m.seq, sealed(m.value)) for m in outliner.marks]
        is_continued = known is not None and known.scan == new.scan
        ahead = 0 if is_continued else max(0, len(spans) - limits.INDEX_BATCH)
        # Nobody knows of a new scan yet, so it need not appear at once.
        for start in giving_way(range(0, ahead, limits.INDEX_BATCH)):
            with self.database.transaction() as connection:
                connection.executemany(
                    _PUT_SPANS, spans[start : min(ahead, start + limits.INDEX_BATCH)]
                )
        with self.database.transaction() as connection:
            sql = "SELECT scan, path, size, mtime_ns FROM threads WHERE id = ?"
            stored = connection.execute(sql, (thread_id,)).fetchone()
            as_known = known and stored == (known.scan, *known.stamp)
            current = known if as_known else stored and self.get(thread_id)
            if current and not as_known and _is_as_recent(current, new):
                if ahead:
                    connection.execute("DELETE FROM spans WHERE scan = ?", (new.scan,))
                return current  # another reader was faster
            if is_continued:
                if not current or current.scan != new.scan:
                    raise StaleIndex
            elif current:
                _drop(connection, thread_id)
            connection.execute(_UPDATE_THREAD if is_continued else _ADD_THREAD, row)
            connection.executemany(_PUT_SPANS, spans[ahead:])
            if marks:
                connection.executemany("REPLACE INTO marks VALUES (?, ?, ?, ?)", marks)
            if uses := [(new.scan, name) for name in outliner.uses]:
                connection.executemany("REPLACE INTO uses VALUES (?, ?)", uses)
        return new

    def drop(self, thread_id: str) -> None:
        with self.database.transaction() as connection:
            _drop(connection, thread_id)

    def _of_scan(self, sql: str, scan: int, *values: object) -> Any:
        rows = self.database.rows(sql, scan, *values)
        if not rows and not self.database.rows("SELECT 1 FROM threads WHERE scan = ?", scan):
            raise StaleIndex
        return rows


def _prepare(connection: sqlite3.Connection) -> None:
    connection.create_function("mentions", 2, _mentions, deterministic=True)
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version == 0:
        connection.executescript(_SCHEMA)
    elif version != _VERSION:
        raise sqlite3.DatabaseError(f"it has version {version}")
    with suppress(sqlite3.OperationalError):  # it only saves time
        connection.execute(f"CREATE INDEX IF NOT EXISTS in_turn ON threads (id) WHERE {_IN_TURN}")


def _is_as_recent(one: Indexed, other: Indexed) -> bool:
    further = one.scan == other.scan and one.summary.scanned > other.summary.scanned
    return further or one.stamp == other.stamp


def _mentions(text_json: bytes | None, term: bytes) -> bool:
    text = unsealed(text_json) if text_json else None
    return text is not None and term.decode() in text.casefold()


def _drop(connection: sqlite3.Connection, thread_id: str) -> None:
    for table in ("spans", "marks", "uses"):
        sql = f"DELETE FROM {table} WHERE scan = (SELECT scan FROM threads WHERE id = ?)"
        connection.execute(sql, (thread_id,))
    connection.execute("DELETE FROM threads WHERE id = ?", (thread_id,))


def _indexed(row: Any) -> Indexed:
    return Indexed(row[0], Stamp(*row[1:4]), summary_from(row[4]))
