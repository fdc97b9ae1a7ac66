"""Encodes and decodes records. Each is one line of a rollout, which ends with its own digest."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from datetime import UTC, datetime
from functools import cache, partial
from hashlib import sha256
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from threadfork import jsontext
from threadfork.history.items import Entry, FailedChange, FileChange, FileEdit, Item, Part
from threadfork.history.records import (
    FORMAT_VERSION,
    Body,
    CommandUpdated,
    Compacted,
    Context,
    Failure,
    FilesSeen,
    GitInfo,
    Goal,
    Header,
    InputDelivered,
    ItemBegun,
    ItemDone,
    MissingKey,
    Named,
    Note,
    Origin,
    PricedUsage,
    Record,
    Reference,
    Repaired,
    Retold,
    SettingsChanged,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Unknown,
    Usage,
)
from threadfork.history.settings import known_fields
from threadfork.jsontext import JsonObject

TYPES: dict[type, str] = {
    Header: "session_meta",
    Named: "name",
    GitInfo: "git_info",
    Origin: "origin",
    Goal: "goal",
    SettingsChanged: "settings",
    TurnStarted: "turn_started",
    ItemBegun: "item_begun",
    ItemDone: "item",
    CommandUpdated: "command_updated",
    InputDelivered: "input_delivered",
    Context: "context",
    Compacted: "compacted",
    Retold: "retold",
    FilesSeen: "files",
    Repaired: "repaired",
    TokensUsed: "tokens",
    TurnEnded: "turn_ended",
}
_CONTENT: dict[str, type] = {
    str(kind.__dataclass_fields__["type"].default): kind
    for kind in (*get_args(Item | Entry | Part), FileEdit)
}
_BODIES = {name: kind for kind, name in TYPES.items() if kind in get_args(Body)}
_NOTES = {name: kind for kind, name in TYPES.items() if kind in get_args(Note)}
_LATER_FIELDS = ("store", "spent", "can_recall", "agent_only", "pulled", "merged_from")
_OF_SUB_AGENTS = ("parent_thread_id", "depth")  # in no other thread's header

T = TypeVar("T")
_Converter = Callable[[Any], object]


class _LaterType(Exception):
    """An item or a part of a type that this release does not know."""


def to_payload(value: Body | Note) -> tuple[str, object]:
    """A line's type and payload. orjson writes a dataclass as an object of its fields."""
    if isinstance(value, Reference):
        payload = {"target": value.target, "fallbacks": value.fallbacks, "tally": value.tally}
        return value.kind, payload
    if isinstance(value, FilesSeen | Compacted):
        # An export's keys cover these bytes, so a field that came later stays out while it is None.
        values = asdict(value)
        kept = {k: v for k, v in values.items() if v is not None or k not in _LATER_FIELDS}
        return TYPES[type(value)], kept
    if isinstance(value, Header):
        unset = [*(() if value.parent_thread_id else _OF_SUB_AGENTS)]
        unset += () if value.git_info else ["git_info"]
        names = (each.name for each in fields(value) if each.name not in unset)
        return TYPES[Header], {name: getattr(value, name) for name in names}
    return TYPES[type(value)], value


def body_from(kind: str, payload: JsonObject) -> Body:
    if kind in ("fork_reference", "revert"):
        return from_json(Reference, payload | {"kind": kind})
    try:
        return from_json(_BODIES[kind], payload) if kind in _BODIES else Unknown()
    except _LaterType:
        return Unknown()


def note_from(kind: str, payload: JsonObject) -> Note | None:
    return from_json(_NOTES[kind], payload) if kind in _NOTES else None


def from_json(kind: type[T], value: JsonObject) -> T:
    """Make a dataclass, and those within it, from its JSON. Unknown fields are ignored."""
    values = known_fields(kind, value)
    for name, convert in _converters(cast(type, kind)):
        if values.get(name) is not None:
            values[name] = convert(values[name])
    return kind(**values)


@cache
def _converters(kind: type) -> list[tuple[str, _Converter]]:
    """The fields whose JSON is not yet their value, each with the function that makes it so."""
    hints = get_type_hints(kind).items()
    return [(name, convert) for name, hint in hints if (convert := _converter(hint))]


def _converter(hint: Any) -> _Converter | None:
    if get_origin(hint) is tuple:
        each = _converter(get_args(hint)[0])
        return (lambda values: tuple(map(each, values))) if each else tuple
    kind = get_args(hint)[0] if isinstance(hint, UnionType) else hint
    if kind in _CONTENT.values():
        return _content
    if kind is Usage:
        return lambda value: from_json(PricedUsage if "nanodollars" in value else Usage, value)
    if kind is Failure:
        return lambda value: from_json(MissingKey if "variable" in value else Failure, value)
    return partial(from_json, kind) if isinstance(kind, type) and is_dataclass(kind) else None


def _content(value: JsonObject) -> object:
    """An item, an entry or a part, by its `type`."""
    if (kind := _CONTENT.get(value["type"])) is None:
        raise _LaterType
    return from_json(FailedChange if kind is FileChange and "error" in value else kind, value)


_DIGEST_CHARS = 32
_SEAL_BYTES = len(',"digest":""}') + _DIGEST_CHARS
_SEAL = rb',"digest":"[0-9a-f]+"}'
_LINKS = rb'"(seq|prev)":.*"[0-9a-f]{32}"}$'
_POINT = rb'"seq":\d+,"digest":"[0-9a-f]{32}"}$'  # where a torn line only looks sealed
_LINKS_BYTES = 3 * _SEAL_BYTES
_BLOBS = re.compile(rb'"blob(?:": ?"|s": ?{)[^{}]*')
_BLOB = re.compile(rb'"([0-9a-f]{32})"')
_BOM = b"\xef\xbb\xbf"
_PADDING = b" \t\r\n\0"


@dataclass(frozen=True, slots=True)
class Changed:
    """A line that claims a place in the chain, but does not match its digest."""

    seq: int | None = None  # None if the line no longer parses
    prev: str | None = None
    digest: str = ""


@dataclass(frozen=True, slots=True)
class Foreign:
    """A header of another format version, or (None) of another program."""

    format_version: object


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()[:_DIGEST_CHARS]


def encode_note(note: Note, at_ms: int) -> bytes:
    kind, payload = to_payload(note)
    return _seal({"timestamp": _timestamp(at_ms), "type": kind, "payload": payload})[0]


def encode_record(
    body: Body, at_ms: int, turn_id: str | None, seq: int, prev: str
) -> tuple[bytes, str]:
    """The line and its digest."""
    kind, payload = to_payload(body)
    head = {"timestamp": _timestamp(at_ms), "type": kind, "payload": payload}
    return _seal(head | {"turn": turn_id, "seq": seq, "prev": prev})


def decode(line: bytes) -> Record | Note | Changed | Foreign | None:
    """What a line holds; None for garbage, a torn line or a note of an unknown type."""
    line = line.removeprefix(_BOM).strip(_PADDING)
    try:
        value = jsontext.loads(line)
        kind, payload = value["type"], value["payload"]
        if kind == "session_meta" and payload.get("format_version") != FORMAT_VERSION:
            return Foreign(payload.get("format_version"))
        digest = value.pop("digest")
        # The second form is for a file that went through a JSON tool, which may respace it.
        intact = digest == digest_of(line[:-_SEAL_BYTES]) or digest == _seal(value)[1]
        if "seq" not in value and "prev" not in value:
            return note_from(kind, payload) if intact else None
        if not intact:
            return Changed(value["seq"], value["prev"], str(digest))
        at_ms = round(datetime.fromisoformat(value["timestamp"]).timestamp() * 1000)
        body = body_from(kind, payload)
        return Record(value["seq"], value["prev"], digest, at_ms, value["turn"], body, len(line))
    except (ValueError, LookupError, TypeError, AttributeError):
        # Whole at both ends, so neither torn nor garbage: a record, changed somewhere between.
        whole = line.startswith(b'{"timestamp":') or re.search(_SEAL, line[-_SEAL_BYTES:])
        end = line[-_LINKS_BYTES:]
        return (
            Changed() if whole and re.search(_LINKS, end) and not re.search(_POINT, end) else None
        )


def blobs_in(line: bytes) -> list[str]:
    """Found in the bytes, so that a damaged line, or a later release's, keeps its blobs too."""
    if b'"blob' not in line:
        return []
    return [name.decode() for place in _BLOBS.findall(line) for name in _BLOB.findall(place)]


def _timestamp(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC).isoformat()[:19]}.{at_ms % 1000:03}Z"


def _seal(value: JsonObject) -> tuple[bytes, str]:
    """The value as a line that ends with its digest, and that digest."""
    unclosed = jsontext.dumps(value)[:-1]
    digest = digest_of(unclosed)
    return b'%b,"digest":"%b"}\n' % (unclosed, digest.encode()), digest
