"""threadfork's own portable JSONL: a header, a line for each turn, and a line that ends it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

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
from threadfork.transfer.jsonl import Reader, damage_warnings
from threadfork.transfer.scratch import ScratchList
from threadfork.transfer.source import Conversation, Source, SourceTurn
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


def is_header(line: JsonObject) -> bool:
    return line.get("type") == _HEADER


def source(path: Path, size: int, mtime_ms: int, header: JsonObject) -> Source:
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


class _Found(NamedTuple):
    key: str
    id: str | None
    selected_tools: list[str] | None
    start: int
    end: int


@dataclass(slots=True, eq=False, repr=False)
class _ExportedTurn(SourceTurn):
    path: Path
    turns: ScratchList[_Found]

    def before(self) -> SourceTurn | None:
        return self.numbered(self.number - 1) if self.number else None

    def numbered(self, number: int) -> SourceTurn:
        return _turn_at(number, self.turns, self.path, self.cwd)

    def records(self, reader: Reader) -> list[NewRecord]:
        found = self.turns[self.number]
        lines = reader.lines(self.path, found.start, found.end)
        records = [record for _, _, line in lines for record in tables(line.get("records"))]
        try:
            return [checked_record(record, self.id) for record in records]
        except (LookupError, TypeError, ValueError, AttributeError, Refusal) as error:
            cause = " ".join(str(error).split())[:200]
            raise bad_source(f"a record of turn {self.id} is not valid ({cause})") from None


def checked_record(record: JsonObject, turn_id: str | None) -> NewRecord:
    """Make a record from a stranger's JSON. It raises one of many errors if that is not valid."""
    body = body_from(record["type"], record["payload"])
    if not isinstance(body, PORTABLE):
        raise ValueError("its type is unknown; upgrade threadfork")
    _validators()[type(body)].validate_json(jsontext.dumps(body), strict=True)
    if isinstance(body, Context):
        body = replace(body, blob_bytes=0)
    return NewRecord(with_parts(body, _checked), turn_id, time_ms(record["at_ms"], 0))


def _turn_at(number: int, turns: ScratchList[_Found], path: Path, cwd: str | None) -> SourceTurn:
    found = turns[number]
    return _ExportedTurn(found.key, found.id, cwd, found.selected_tools, number, path, turns)


def _read(path: Path, header: JsonObject, reader: Reader) -> Conversation:
    damage: Counter[str] = Counter()
    key, ending, turns = "", None, ScratchList(reader.scratch, _Found._make)
    for start, end, line in reader.lines(path, damage=damage):
        if line.get("type") == "end":
            ending = line
        elif line.get("type") == "turn":
            turn_id, tools = text(line.get("id")) or None, line.get("selected_tools")
            key = key_after(key, (turn_id, line.get("records")))
            turns.append(_Found(key, turn_id, None if tools is None else texts(tools), start, end))
    if ending is None:
        raise bad_source("it is cut short: its last line is missing")
    if ending.get("turns") != len(turns):
        raise bad_source(f"it holds {len(turns)} readable turns, and its last line counts others")
    gaps = [f"It was exported with a gap: {gap}" for gap in texts(ending.get("gaps"))]
    for warning in (*damage_warnings(path, damage), *gaps):
        reader.warn(warning)
    updated_at_ms = time_ms(header.get("updated_at_ms"), 0)
    tip = _turn_at(len(turns) - 1, turns, path, text(header.get("cwd"))) if turns else None
    return Conversation(tip, updated_at_ms, text(header.get("name")), whole=not gaps)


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
