"""threadfork's own portable JSONL: a header, a line for each turn, and a line that ends it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from threadfork import jsontext
from threadfork.history.codec import body_from, to_payload
from threadfork.history.images import image_from_url
from threadfork.history.items import Image, Part, Text
from threadfork.history.records import Context, GitInfo, NewRecord
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.store.blobs import with_parts
from threadfork.store.pages import PORTABLE, StoredHistory, StoredTurn
from threadfork.store.queries import ThreadInfo
from threadfork.transfer.events import Incomplete, Reading, Stored, Title, step
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.source import File, Finder, Source
from threadfork.transfer.values import (
    bad_source,
    key_after,
    table,
    tables,
    text,
    texts,
    thread_id_for,
    time_ms,
)

VERSION = 1

_HEADER = "threadfork_export"


def export_lines(info: ThreadInfo, history: StoredHistory) -> Iterator[bytes]:
    header = info.summary.header
    yield _line(
        type=_HEADER,
        version=VERSION,
        id=info.id,
        name=info.summary.name,
        forked_from_id=header.forked_from_id,
        created_at_ms=header.created_at_ms,
        updated_at_ms=info.summary.updated_at_ms,
        archived=info.archived,
        cwd=info.brief_settings.cwd,
        git_info=info.summary.git_info,
    )
    turns = 0
    for turn in history:
        turns += 1
        yield _line(type="turn", id=turn.id, selected_tools=turn.selected_tools, records=_of(turn))
    yield _line(type="end", turns=turns, gaps=[gap.message for gap in history.gaps])


def key_of_stored(before: str, turn: StoredTurn) -> str:
    """The key that the turn has in an export, so that a home knows its own turns again."""
    return key_after(before, (turn.id, _of(turn)))


class Exports(Finder):
    def take_line(self, file: File, line: JsonObject, rest: Iterator[JsonObject]) -> bool:
        if is_header := line.get("type") == _HEADER:
            self.found.append(_source(*file, line))
        return is_header


def _source(path: Path, size: int, mtime_ms: int, header: JsonObject) -> Source:
    if header.get("version") != VERSION:
        version = repr(header.get("version"))[:64]
        raise bad_source(f"it is an export of version {version}; upgrade threadfork")
    if not (source_id := text(header.get("id"))):
        raise bad_source("its header names no thread")
    git, parent = table(header.get("git_info")), text(header.get("forked_from_id"))
    git_info = GitInfo(*(text(git.get(name)) or None for name in ("sha", "branch", "origin_url")))
    return Source(
        id=source_id,
        thread_id=thread_id_for(source_id),
        path=path,
        size=size,
        created_at_ms=time_ms(header.get("created_at_ms"), mtime_ms),
        cwd=text(header.get("cwd")),
        parent_id=thread_id_for(parent) if parent else None,
        archived=header.get("archived") is True,
        git_info=git_info if git else None,
        is_export=True,
        read=partial(_read, path, header),
    )


def _read(path: Path, header: JsonObject, reader: Reader) -> Iterator[Reading]:
    key, turns, ending = "", 0, None
    updated_at_ms = time_ms(header.get("updated_at_ms"), 0)
    for _, line in reader.lines(path):
        if line.get("type") == "end":
            ending = line
        elif line.get("type") == "turn":
            turn_id, tools = text(line.get("id")) or None, line.get("selected_tools")
            key, turns = key_after(key, (turn_id, line.get("records"))), turns + 1
            records = _records(turn_id, tables(line.get("records")))
            whole = Stored(key, turn_id, None if tools is None else texts(tools), records)
            yield step(updated_at_ms, [whole])
        elif line.get("type") != _HEADER:
            reader.pass_over_kind(line.get("type"), ())
    if ending is None:
        raise bad_source("it is cut short: its last line is missing")
    if ending.get("turns") != turns:
        raise bad_source(f"it holds {turns} readable turns, and its last line counts others")
    yield from (Incomplete(f"It was exported with a gap: {g}") for g in texts(ending.get("gaps")))
    yield step(updated_at_ms, [])
    yield Title(text(header.get("name")))


def _records(turn_id: str | None, records: list[JsonObject]) -> list[NewRecord]:
    try:
        return [checked_record(record, turn_id) for record in records]
    except (LookupError, TypeError, ValueError, AttributeError, Refusal) as error:
        cause = " ".join(str(error).split())[:200]
        raise bad_source(f"a record of turn {turn_id} is not valid ({cause})") from None


def checked_record(record: JsonObject, turn_id: str | None) -> NewRecord:
    """Make a record from a stranger's JSON. It raises one of many errors if that is not valid."""
    body = body_from(record["type"], record["payload"])
    if not isinstance(body, PORTABLE):
        raise ValueError("its type is unknown; upgrade threadfork")
    _validators()[type(body)].validate_json(jsontext.dumps(body), strict=True)
    if isinstance(body, Context):
        body = replace(body, blob_bytes=0)
    return NewRecord(with_parts(body, _checked), turn_id, time_ms(record["at_ms"], 0))


def _checked(part: Part) -> Part:
    if isinstance(part, Image | Text) and part.blob is not None:
        raise ValueError("it names a blob instead of holding its content")
    if isinstance(part, Image):
        return replace(image_from_url(part.as_url, part.detail), path=part.path)
    return part


@cache
def _validators() -> dict[type, Any]:
    from pydantic import TypeAdapter

    return {kind: TypeAdapter(kind) for kind in PORTABLE}


def _of(turn: StoredTurn) -> list[JsonObject]:
    payloads = ((new.at_ms, *to_payload(new.body)) for new in turn.records)
    return [{"at_ms": at_ms, "type": kind, "payload": body} for at_ms, kind, body in payloads]


def _line(**fields: object) -> bytes:
    line = jsontext.dumps(fields)
    for mark in "\x85\u2028\u2029":  # some readers split lines there
        line = line.replace(mark.encode(), b"\\u%04x" % ord(mark))
    return line + b"\n"
