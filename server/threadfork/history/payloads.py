"""Records to and from the `type` and `payload` of a stored line."""

from collections.abc import Callable
from typing import Any, Literal, get_args

from threadfork.history.actions import FileEdit
from threadfork.history.items import AgentMessage, Entry, Item, UserMessage
from threadfork.history.parts import Image, Part, Text
from threadfork.history.records import (
    Body,
    Compacted,
    Context,
    Failure,
    FilesSeen,
    GitInfo,
    Header,
    InputDelivered,
    ItemDone,
    Jump,
    Named,
    Note,
    Origin,
    Point,
    Repaired,
    Retold,
    SettingsChanged,
    Tally,
    TokensUsed,
    TurnEnded,
    TurnStarted,
    Unknown,
    Usage,
)
from threadfork.history.settings import known_fields
from threadfork.jsontext import JsonObject
from threadfork.values import dict_maker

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
# Shared by all the turns that are read.
_STARTED, _COMPLETED = TurnStarted(), TurnEnded("completed")


def to_payload(value: Body | Note) -> tuple[str, object]:
    """A line's type and payload. orjson writes a dataclass as an object of its fields."""
    if isinstance(value, Jump):
        payload = {"target": value.target, "fallbacks": value.fallbacks, "tally": value.tally}
        return value.kind, payload
    return TYPES[type(value)], value


def plain_fields(value: object) -> JsonObject:
    """A dataclass's fields, which orjson is slow to find. KeyError for what may need a blob."""
    return _PLAIN[type(value)](value)


def body_from(kind: str, payload: JsonObject) -> Body:
    try:
        return _BODIES[kind](payload) if kind in _BODIES else Unknown()
    except _LaterType:
        return Unknown()


def note_from(kind: str, payload: JsonObject) -> Note | None:
    match kind:
        case "session_meta":
            return header_from(payload)
        case "name":
            return Named(payload["name"])
        case "git_info":
            return GitInfo(**known_fields(GitInfo, payload))
        case "origin":
            return Origin(payload["state"])
    return None


def header_from(payload: JsonObject) -> Header:
    values = known_fields(Header, payload)
    values["inherits"] = values["inherits"] and _point(values["inherits"])
    return Header(**values)


def jump_from(kind: Literal["fork_reference", "revert"], payload: JsonObject) -> Jump:
    target = payload["target"]
    fallbacks = tuple(map(_point, payload["fallbacks"]))
    return Jump(kind, target and _point(target), tally_from(payload["tally"]), fallbacks)


def tally_from(value: JsonObject) -> Tally:
    first_prompt, tokens = value["first_prompt"], value["tokens"]
    return Tally(
        value["turns"],
        value["entries"],
        value["last_turn_id"],
        first_prompt and _point(first_prompt),
        tokens and _tokens(tokens),
        value["unmetered_bytes"],
        value["queued_bytes"],
    )


class _Plain(dict[type, Callable[[Any], JsonObject]]):
    def __missing__(self, kind: type) -> Callable[[Any], JsonObject]:
        if kind in (Image, SettingsChanged):
            raise KeyError(kind)
        return self.setdefault(kind, dict_maker(kind))


_PLAIN = _Plain()


class _LaterType(Exception):
    """An item or a part of a type that this release does not know."""


def _point(value: JsonObject) -> Point:
    return Point(value["thread_id"], value["seq"], value["digest"])


def _usage(value: JsonObject) -> Usage:
    return Usage(
        value["input"],
        value["cached_input"],
        value["cache_write_input"],
        value["output"],
        value["reasoning_output"],
        value["total"],
    )


def _tokens(value: JsonObject) -> TokensUsed:
    return TokensUsed(_usage(value["last"]), _usage(value["total"]))


def _turn_ended(value: JsonObject) -> TurnEnded:
    failure = value["failure"]
    if failure is None and value["outcome"] == "completed":
        return _COMPLETED
    return TurnEnded(value["outcome"], failure and Failure(**known_fields(Failure, failure)))


def _compacted(value: JsonObject) -> Compacted:
    values = known_fields(Compacted, value)
    values.update(request=tuple(map(_content, value["request"])), tokens=_tokens(value["tokens"]))
    return Compacted(**values)


def _content(value: JsonObject) -> Any:
    """An item, an entry or a part, by its `type`."""
    match value["type"]:  # the common ones, without the general way's cost
        case "text":
            return Text(value["text"], value["elements"], value["blob"])
        case "agent_message":
            return AgentMessage(value["id"], value["text"], value["phase"])
        case "user_message":
            return UserMessage(
                value["id"], tuple(map(_content, value["parts"])), value["client_id"]
            )
    kind = _CONTENT.get(value["type"])
    if kind is None:
        raise _LaterType
    values = known_fields(kind, value)
    for name in _NESTED.keys() & values.keys():
        values[name] = _NESTED[name](values[name])
    return kind(**values)


_NESTED: dict[str, Callable[[Any], object]] = {
    "parts": lambda values: tuple(map(_content, values)),
    "edits": lambda values: tuple(map(_content, values)),
    "output": lambda value: value and _content(value),
    "summary": tuple,
    "content": tuple,
}
_BODIES: dict[str, Callable[[JsonObject], Body]] = {
    "fork_reference": lambda payload: jump_from("fork_reference", payload),
    "revert": lambda payload: jump_from("revert", payload),
    "settings": lambda payload: SettingsChanged(payload["settings"]),
    "turn_started": lambda _: _STARTED,
    "item": lambda p: ItemDone(_content(p["item"]), p["started_at_ms"], p["queued"]),
    "input_delivered": lambda _: InputDelivered(),
    "context": lambda p: Context(
        _content(p["entry"]), p["topic"], p["queued"], p.get("blob_bytes", 0)
    ),
    "retold": lambda p: Retold(p["target"], tuple(map(_content, p["parts"]))),
    "files": lambda p: FilesSeen(p["moment"], p["repository"], p["tree"], tuple(p["left_out"])),
    "repaired": lambda payload: Repaired(tuple(payload["gaps"])),
    "compacted": _compacted,
    "tokens": _tokens,
    "turn_ended": _turn_ended,
}
