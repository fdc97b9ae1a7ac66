"""The outlines of all rollouts, kept so that nobody has to read a file to find a turn.

Each value has a checksum: SQLite does not notice a changed byte, and what is read here goes on into
new records.
"""

import os
import sqlite3
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

from threadfork import jsontext, limits
from threadfork.history.codec import from_json
from threadfork.history.outline import Outliner, Span, Summary
from threadfork.history.records import Totals
from threadfork.history.settings import Settings
from threadfork.store import layout
from threadfork.store.database import Database


def with_checksum(value: object) -> bytes:
    data = jsontext.dumps(value)
    return zlib.crc32(data).to_bytes(4) + data


def checked_value(stored: object) -> Any:
    if not isinstance(stored, bytes) or stored[:4] != zlib.crc32(stored[4:]).to_bytes(4):
        raise sqlite3.DatabaseError("a value is corrupt")
    return jsontext.loads(stored[4:])


def summary_column(summary: Summary) -> bytes:
    values = {each.name: getattr(summary, each.name) for each in fields(summary)}
    return with_checksum(values | {"last_span": summary.last_span and summary.last_span._asdict()})


def summary_from(stored: object) -> Summary:
    values = checked_value(stored)
    values["last_span"] = values["last_span"] and Span(**values["last_span"])
    return from_json(Summary, values)


def span_columns(span: Span) -> dict[str, object]:
    return span._asdict() | {"checksum": _checksum(span)}


def span_from(row: sqlite3.Row) -> Span:
    values = dict(row)
    checksum = values.pop("checksum")
    values.update(is_reference=bool(values["is_reference"]), linked=bool(values["linked"]))
    if _checksum(span := Span(**values)) != checksum:
        raise sqlite3.DatabaseError("a span is corrupt")
    return span


def _checksum(span: Span) -> int:
    return zlib.crc32(repr(tuple(span)).encode())


_VERSION = 9  # raise it whenever a table or a stored value changes
_SCHEMA = """
CREATE TABLE IF NOT EXISTS threads (
    id TEXT PRIMARY KEY, scan INTEGER UNIQUE, path TEXT, size INTEGER, mtime_ns INTEGER,
    archived INTEGER, deleted INTEGER, in_turn INTEGER, family_id TEXT, created_at INTEGER,
    updated_at INTEGER, recency_at INTEGER, cwd TEXT, provider TEXT, name BLOB,
    prompt_thread_id TEXT, prompt_seq INTEGER, parent_id TEXT, summary BLOB);
CREATE INDEX IF NOT EXISTS by_parent ON threads (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_family ON threads (family_id, deleted);
CREATE INDEX IF NOT EXISTS running ON threads (id) WHERE in_turn;
CREATE INDEX IF NOT EXISTS by_created_at ON threads (archived, created_at, id);
CREATE INDEX IF NOT EXISTS by_updated_at ON threads (archived, updated_at, id);
CREATE INDEX IF NOT EXISTS by_recency_at ON threads (archived, recency_at, id);
CREATE TABLE IF NOT EXISTS spans (
    scan INTEGER, first INTEGER, last INTEGER, start INTEGER, "end" INTEGER, records INTEGER,
    digest TEXT, turn_id TEXT, is_reference INTEGER, started_at_ms INTEGER, linked INTEGER,
    checksum INTEGER, tally BLOB, PRIMARY KEY (scan, first)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_turn ON spans (scan, turn_id);
CREATE TABLE IF NOT EXISTS marks (
    scan INTEGER, kind TEXT, seq INTEGER, value BLOB, PRIMARY KEY (scan, kind, seq)) WITHOUT ROWID;
-- Never searched: the integrity check finds a changed key only by comparing it with an index.
CREATE INDEX IF NOT EXISTS marks_again ON marks (seq, kind, scan);
CREATE TABLE IF NOT EXISTS uses (scan INTEGER, name TEXT, PRIMARY KEY (scan, name)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_name ON uses (name);
"""
_SPANS = """SELECT first, last, start, "end", records, digest, turn_id, is_reference, started_at_ms,
    linked, checksum FROM spans"""
_THREADS = "SELECT t.scan, t.path, t.size, t.mtime_ns, t.summary FROM threads t"
_STAMPS = "SELECT id, path, size, mtime_ns FROM threads"
_BELOW = """t.id IN (WITH RECURSIVE below (id) AS (SELECT id FROM threads WHERE parent_id = ?
    UNION SELECT c.id FROM threads c JOIN below ON c.parent_id = below.id) SELECT id FROM below)"""
_USERS_AT_A_TIME = 16

SortKey = Literal["created_at", "updated_at", "recency_at"]


class FileVersion(NamedTuple):
    """A file as it was when it was read."""

    path: str
    size: int
    mtime_ns: int


@dataclass(frozen=True, slots=True)
class Indexed:
    """A rollout's entry in the index."""

    scan: int  # names one reading of the file from its start; appends keep it
    stamp: FileVersion
    summary: Summary

    def sort_value(self, key: SortKey) -> int:
        match key:
            case "created_at":
                return self.summary.header.created_at_ms
            case "updated_at":
                return self.summary.updated_at_ms
            case "recency_at":
                return self.summary.last_turn_at_ms


@dataclass(frozen=True, slots=True)
class ThreadQuery:
    limit: int
    archived: bool = False
    sort_key: SortKey = "created_at"
    descending: bool = True
    after: tuple[int, str] | None = None  # a sort value and an id
    inclusive: bool = False
    cwds: list[str] | None = None  # real paths
    subfolders: bool = False  # of `cwds`
    providers: list[str] | None = None
    included_ids: list[str] | None = None
    excluded_ids: list[str] | None = None
    search_term: str | None = None
    sub_agents: bool | None = None  # only those, or only other threads; None: both
    parent_id: str | None = None  # only its sub-agents
    ancestor_id: str | None = None  # only its sub-agents, and theirs


class StaleIndex(Exception):
    """The index disagrees with a file, or changed under a reader, who must start again."""

    def __init__(self, thread_id: str | None = None) -> None:
        super().__init__(thread_id)
        self.thread_id = thread_id  # whose file must be read afresh


class Index:
    """The SQLite tables of outlines: each rollout's summary, spans, facts and what it names."""

    def __init__(self, path: Path | None) -> None:
        self.database = Database(path, _SCHEMA, _VERSION, functions={"mentions": _mentions})

    def get(self, thread_id: str) -> Indexed | None:
        rows = self.database.rows(f"{_THREADS} WHERE id = ?", thread_id)
        return _indexed(rows[0]) if rows else None

    def stamps(self) -> dict[str, FileVersion]:
        sql = f"{_STAMPS} WHERE id > ? ORDER BY id LIMIT ?"
        stamps: dict[str, FileVersion] = {}
        last = ""
        while rows := self.database.rows(sql, last, limits.INDEX_BATCH):
            stamps |= {row["id"]: _stamp(row) for row in rows}
            last = rows[-1]["id"]
        return stamps

    def in_turn(self) -> dict[str, FileVersion]:
        """The threads that were outlined in mid-turn. Their writers may be ahead of the index."""
        return {row["id"]: _stamp(row) for row in self.database.rows(f"{_STAMPS} WHERE in_turn")}

    def family(self, family_id: str) -> list[Indexed]:
        rows = self.database.rows(f"{_THREADS} WHERE family_id = ?", family_id)
        return [_indexed(row) for row in rows]

    def below(self, thread_id: str) -> list[str]:
        """The ids of a thread's sub-agents, at any depth."""
        rows = self.database.rows(f"SELECT id FROM threads t WHERE {_BELOW}", thread_id)
        return [row["id"] for row in rows]

    def select(self, query: ThreadQuery) -> list[Indexed]:
        conditions: list[str] = ["t.archived = ?", "NOT t.deleted"]
        values: list[object] = [query.archived]
        for test, members in (
            ("t.cwd IN", query.cwds and self._spellings(query.cwds, query.subfolders)),
            ("t.provider IN", query.providers),
            ("t.id IN", query.included_ids),
            ("t.id NOT IN", query.excluded_ids),
        ):
            if members is not None:
                conditions.append(f"{test} (SELECT value FROM json_each(?))")
                values.append(jsontext.dumps(members).decode())
        for test, value in (
            ("(t.parent_id IS NOT NULL) = ?", query.sub_agents),
            ("t.parent_id = ?", query.parent_id),
            (_BELOW, query.ancestor_id),
        ):
            if value is not None:
                conditions.append(test)
                values.append(value)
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

    def totals(self, scan: int, seq: int) -> tuple[int, Totals]:
        """The end of the last span that ends by `seq`, and the totals there."""
        sql = "SELECT last, tally FROM spans WHERE scan = ? AND first <= ? AND last <= ?"
        rows = self._of_scan(f"{sql} ORDER BY first DESC LIMIT 1", scan, seq, seq)
        if not rows:
            return 0, Totals()
        return rows[0]["last"], from_json(Totals, checked_value(rows[0]["tally"]))

    def fact(self, scan: int, kind: str, seq: int) -> tuple[int, Any] | None:
        """The last fact of a kind at or before `seq`."""
        sql = "SELECT seq, value FROM marks WHERE scan = ? AND kind = ? AND seq <= ?"
        rows = self._of_scan(f"{sql} ORDER BY seq DESC LIMIT 1", scan, kind, seq)
        return (rows[0]["seq"], checked_value(rows[0]["value"])) if rows else None

    def facts(self, scan: int, kind: str, first: int, last: int) -> list[tuple[int, Any]]:
        """The facts of a kind in first..last, newest first."""
        sql = "SELECT seq, value FROM marks WHERE scan = ? AND kind = ? AND seq BETWEEN ? AND ?"
        rows = self._of_scan(f"{sql} ORDER BY seq DESC", scan, kind, first, last)
        return [(row["seq"], checked_value(row["value"])) for row in rows]

    def users(self, name: str) -> Iterator[str]:
        """The threads whose files name this thread or blob, newest first, fetched as needed."""
        sql = """SELECT scan, id FROM uses JOIN threads USING (scan)
            WHERE uses.name = ? AND uses.scan < ? ORDER BY uses.scan DESC LIMIT ?"""
        before = sys.maxsize
        while rows := self.database.rows(sql, name, before, _USERS_AT_A_TIME):
            yield from (row["id"] for row in rows)
            before = rows[-1]["scan"]

    def used_by(self, scan: int) -> set[str]:
        return {row["name"] for row in self._of_scan("SELECT name FROM uses WHERE scan = ?", scan)}

    def tombstones(self, family_id: str) -> list[str]:
        sql = "SELECT id FROM threads WHERE family_id = ? AND deleted = 1"
        return [row["id"] for row in self.database.rows(sql, family_id)]

    def put(
        self, new: Indexed, outliner: Outliner, settings: Settings, known: Indexed | None
    ) -> Indexed:
        """Store a reading that was begun when the index held `known`. Returns the one to use."""
        thread_id, scan = new.summary.header.id, {"scan": new.scan}
        spans = [
            scan | span_columns(span) | {"tally": with_checksum(totals)}
            for span, totals in outliner.spans.values()
        ]
        facts = [scan | m._asdict() | {"value": with_checksum(m.value)} for m in outliner.facts]
        is_continued = known is not None and known.scan == new.scan
        ahead = 0 if is_continued else max(0, len(spans) - limits.INDEX_BATCH)
        # Nobody knows of a new scan yet, so it need not appear at once.
        for start in range(0, ahead, limits.INDEX_BATCH):
            with self.database.transaction() as connection:
                _replace(connection, "spans", spans[start : min(ahead, start + limits.INDEX_BATCH)])
        with self.database.transaction() as connection:
            sql = "SELECT scan, path, size, mtime_ns FROM threads WHERE id = ?"
            row = connection.execute(sql, (thread_id,)).fetchone()
            as_known = known and row and (row["scan"], _stamp(row)) == (known.scan, known.stamp)
            current = known if as_known else row and self.get(thread_id)
            if current and not as_known and _is_as_recent(current, new):
                if ahead:
                    connection.execute("DELETE FROM spans WHERE scan = ?", (new.scan,))
                return current  # another reader was faster
            if is_continued:
                if not current or current.scan != new.scan:
                    raise StaleIndex
            elif current:
                _drop(connection, thread_id)
            _replace(connection, "threads", [_thread_columns(new, settings)])
            _replace(connection, "spans", spans[ahead:])
            _replace(connection, "marks", facts)
            _replace(connection, "uses", [scan | {"name": name} for name in outliner.uses])
        return new

    def drop(self, thread_id: str) -> None:
        with self.database.transaction() as connection:
            _drop(connection, thread_id)

    def _spellings(self, folders: list[str], subfolders: bool) -> list[str]:
        """Each path by which a thread names one of these folders, as through a link."""
        rows, wanted = self.database.rows("SELECT DISTINCT cwd FROM threads"), set(folders)
        return [row["cwd"] for row in rows if is_one_of(wanted, subfolders, row["cwd"])]

    def _of_scan(self, sql: str, scan: int, *values: object) -> Any:
        rows = self.database.rows(sql, scan, *values)
        if not rows and not self.database.rows("SELECT 1 FROM threads WHERE scan = ?", scan):
            raise StaleIndex
        return rows


def _thread_columns(indexed: Indexed, settings: Settings) -> dict[str, object]:
    summary, header = indexed.summary, indexed.summary.header
    prompt = summary.tally.first_prompt
    return indexed.stamp._asdict() | {
        "id": header.id,
        "scan": indexed.scan,
        "archived": layout.is_archived(indexed.stamp.path),
        "deleted": header.deleted,
        "in_turn": summary.open_turn_id is not None,
        "family_id": header.family_id,
        "created_at": header.created_at_ms,
        "updated_at": summary.updated_at_ms,
        "recency_at": summary.last_turn_at_ms,
        "cwd": settings.cwd,
        "provider": settings.provider,
        "name": with_checksum(summary.name),
        "prompt_thread_id": prompt and prompt.thread_id,
        "prompt_seq": prompt and prompt.seq,
        "parent_id": header.parent_thread_id,
        "summary": summary_column(summary),
    }


def _replace(
    connection: sqlite3.Connection, table: str, rows: Sequence[Mapping[str, object]]
) -> None:
    """Write rows whose keys are the names of the table's columns."""
    if rows:
        columns = ", ".join(f'"{name}"' for name in rows[0])
        values = ", ".join(f":{name}" for name in rows[0])
        connection.executemany(f"REPLACE INTO {table} ({columns}) VALUES ({values})", rows)


def _is_as_recent(one: Indexed, other: Indexed) -> bool:
    further = one.scan == other.scan and one.summary.scanned > other.summary.scanned
    return further or one.stamp == other.stamp


def _mentions(text_json: bytes | None, term: bytes) -> bool:
    text = checked_value(text_json) if text_json else None
    return text is not None and term.decode() in text.casefold()


def is_one_of(real_folders: set[str], subfolders: bool, cwd: str) -> bool:
    """Whether a thread's `cwd` leads to one of these. An imported one may be no path at all."""
    if cwd in real_folders:
        return True
    if not cwd.startswith("/") or "\0" in cwd:
        return False
    real = PurePath(os.path.realpath(cwd))
    return any(str(each) in real_folders for each in (real, *(real.parents if subfolders else ())))


def _drop(connection: sqlite3.Connection, thread_id: str) -> None:
    for table in ("spans", "marks", "uses"):
        sql = f"DELETE FROM {table} WHERE scan = (SELECT scan FROM threads WHERE id = ?)"
        connection.execute(sql, (thread_id,))
    connection.execute("DELETE FROM threads WHERE id = ?", (thread_id,))


def _stamp(row: sqlite3.Row) -> FileVersion:
    return FileVersion(row["path"], row["size"], row["mtime_ns"])


def _indexed(row: sqlite3.Row) -> Indexed:
    return Indexed(row["scan"], _stamp(row), summary_from(row["summary"]))
