"""Records to and from the `type` and `payload` of a stored line."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache, partial
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from threadfork.history.actions import FileEdit
from threadfork.history.items import Entry, Item
from threadfork.history.parts import Part
from threadfork.history.records import (
    Body,
    Compacted,
    Context,
    FilesSeen,
    GitInfo,
    Header,
    InputDelivered,
    ItemDone,
    Named,
    Note,
    Origin,
    Reference,
    Repaired,
    Retold,
    SettingsChanged,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Unknown,
)
from threadfork.history.settings import known_fields
from threadfork.jsontext import JsonObject

TYPES: dict[type, str] = {
    Header: "session_meta",
    Named: "name",
    GitInfo: "git_info",
    Origin: "origin",
    SettingsChanged: "settings",
    TurnStarted: "turn_started",
    ItemDone: "item",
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

T = TypeVar("T")
_Converter = Callable[[Any], object]


class _LaterType(Exception):
    """An item or a part of a type that this release does not know."""


def to_payload(value: Body | Note) -> tuple[str, object]:
    """A line's type and payload. orjson writes a dataclass as an object of its fields."""
    if isinstance(value, Reference):
        payload = {"target": value.target, "fallbacks": value.fallbacks, "tally": value.tally}
        return value.kind, payload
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
    return partial(from_json, kind) if isinstance(kind, type) and is_dataclass(kind) else None


def _content(value: JsonObject) -> object:
    """An item, an entry or a part, by its `type`."""
    if (kind := _CONTENT.get(value["type"])) is None:
        raise _LaterType
    return from_json(kind, value)
