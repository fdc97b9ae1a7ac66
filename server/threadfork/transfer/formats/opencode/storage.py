"""Finds opencode's sessions, and fetches their messages from either kind of storage."""

import heapq
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.transfer import database
from threadfork.transfer.database import Database
from threadfork.transfer.events import Reading
from threadfork.transfer.formats.opencode.messages import Message, readings_of
from threadfork.transfer.jsonl import Reader, document, whole_text
from threadfork.transfer.source import File, Finder, Source
from threadfork.transfer.values import (
    bad_source,
    folder_from,
    table,
    tables,
    text,
    thread_id_for,
    time_ms,
)


class Storage(Finder):
    """Nothing names a fork's parent. Sessions whose first messages have one time share history."""

    @staticmethod
    def usual_places() -> Iterable[Path]:
        folder = folder_from("XDG_DATA_HOME", "~/.local/share") / "opencode"
        patterns = "opencode*.db", "storage/session", "project/*/storage/session/info"
        return [place for pattern in patterns for place in sorted(folder.glob(pattern))]

    def expects(self, path: Path) -> bool:
        return path.match("opencode*.db") or _is_session_file(path)

    def take_file(self, file: File, head: bytes) -> bool:
        if head.startswith(database.SIGNATURE):
            return self._take_database(file)
        if not _is_session_file(file.path):
            return False
        if not text((session := document(file.path)).get("id")):
            raise bad_source("it is not a JSON object with the id of a session")
        messages = _json_files(_folder_of(file.path, "message", session["id"]))
        start = _created(document(messages[0])) if messages else None
        size = sum(each.stat().st_size for each in messages)
        self._add(
            file._replace(size=size), session, start, partial(_read_files, file.path, session)
        )
        return True

    def _take_database(self, file: File) -> bool:
        with database.opened(file.path) as store:
            names = [name for name in ("message", "session_message") if store.columns(name)]
            if not (names and {"directory", "time_created"} <= store.columns("session")):
                return False
            query = "SELECT session_id, min(time_created), count(*) FROM {} GROUP BY session_id"
            facts = {row[0]: row[1:] for t in names[::-1] for row in store.tuples(query.format(t))}
            total = sum(count for _, count in facts.values()) or 1
            for session in map(_session_of, store.rows("SELECT * FROM session")):
                start, count = facts.get(session["id"], (None, 0))
                share = file._replace(size=file.size * count // total)
                self._add(share, session, start, partial(_read_rows, file.path, session["id"]))
        return True

    def _add(
        self,
        file: File,
        session: JsonObject,
        start: int | None,
        read: Callable[[Reader], Iterable[Reading]],
    ) -> None:
        times, parent = table(session.get("time")), text(session.get("parentID"))
        source = Source(
            id=session["id"],
            thread_id=thread_id_for(session["id"]),
            path=file.path,
            size=file.size,
            created_at_ms=time_ms(times.get("created"), file.mtime_ms),
            cwd=text(session.get("directory")),
            agent_of=thread_id_for(parent) if parent else None,
            start=start,
            is_primary=file.path.suffix != ".json",
            archived=bool(times.get("archived")),
            originator="opencode",
            read=read,
        )
        self.found.append(source)


def _created(message: JsonObject) -> int:
    times = message.get("time") or table(message.get("metadata")).get("time")
    return time_ms(table(times).get("created"), 0)


# The database


def _session_of(row: JsonObject) -> JsonObject:
    """In the shape of a session's file."""
    times = {name: row.get(f"time_{name}") for name in ("created", "updated", "archived")}
    revert = parsed(text(row.get("revert")))
    return row | {"parentID": row.get("parent_id"), "time": times, "revert": revert}


def _read_rows(path: Path, session_id: str, reader: Reader) -> Iterator[Reading]:
    with database.opened(path) as store:
        if not (row := next(store.rows("SELECT * FROM session WHERE id = ?", session_id), None)):
            raise bad_source(f"session {session_id} was deleted while it was read")
        older, newer = (read(store, session_id, reader) for read in (_messages, _newer_messages))
        messages = heapq.merge(older, newer, key=lambda message: message.at_ms)
        yield from readings_of(_session_of(row), messages, reader)


def _messages(store: Database, session_id: str, reader: Reader) -> Iterator[Message]:
    query = "SELECT id, time_created, CAST(data AS BLOB) FROM message WHERE session_id = ?"
    of_parts = "SELECT id, CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
    if store.columns("message"):
        for message_id, at_ms, data in store.tuples(f"{query} ORDER BY 2, 1", session_id):
            if info := reader.parse(data or b""):
                rows = store.tuples(of_parts, message_id)
                parts = [p | {"id": i} for i, part in rows if (p := reader.parse(part or b""))]
                yield Message(message_id, time_ms(at_ms, 0), info, parts)


def _newer_messages(store: Database, session_id: str, reader: Reader) -> Iterator[Message]:
    """Those of the newer API. For a time, opencode wrote a session's messages to both tables."""
    if not (columns := store.columns("session_message")):
        return
    has_older = store.columns("message") and store.tuples(
        "SELECT max(time_updated) FROM message WHERE session_id = ?", session_id
    )
    covered_ms = time_ms(next(has_older)[0], 0) if has_older else 0
    query = "SELECT id, time_created, type, CAST(data AS BLOB) FROM session_message"
    order = "seq" if "seq" in columns else "time_created, id"
    is_past = not covered_ms
    for message_id, at_ms, kind, data in store.tuples(
        f"{query} WHERE session_id = ? ORDER BY {order}", session_id
    ):
        if not (is_past := is_past or (kind == "user" and time_ms(at_ms, 0) > covered_ms)):
            reader.pass_over("second copy of a message")
        elif info := reader.parse(data or b""):
            yield Message(message_id, time_ms(at_ms, 0), info | {"role": kind}, None)


# The folders: storage/session/<project>/<session>.json, storage/message/<session>/<message>.json
# and storage/part/<message>/<part>.json. At first they were info, message and part/<session>,
# all in storage/session.


def _is_session_file(path: Path) -> bool:
    is_placed = path.parent.parent.name == "session" and path.parent.name != "share"
    return is_placed and path.suffix == ".json" and "ses" in path.name


def _folder_of(session_file: Path, kind: str, name: str) -> Path:
    is_oldest = session_file.parent.name == "info"
    root = session_file.parent.parent if is_oldest else session_file.parent.parent.parent
    between = session_file.stem if is_oldest and kind == "part" else ""
    return root / kind / between / os.path.basename(name)


def _json_files(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if name.endswith(".json")]
    except FileNotFoundError:
        return []


def _read_files(path: Path, session: JsonObject, reader: Reader) -> Iterator[Reading]:
    def messages() -> Iterator[Message]:
        files = _json_files(_folder_of(path, "message", session["id"]))
        for at_ms, name in sorted((_created(document(each)), each.name) for each in files):
            if info := reader.parse(whole_text(file := files[0].with_name(name))):
                found = _json_files(_folder_of(path, "part", file.stem))
                parts = [part for each in found if (part := reader.parse(whole_text(each)))]
                yield Message(file.stem, at_ms, info, parts or tables(info.get("parts")))

    return readings_of(session, messages(), reader)
