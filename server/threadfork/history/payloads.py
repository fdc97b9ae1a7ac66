"""Records to and from the `type` and `payload` of a stored line."""

from collections.abc import Callable
from typing import Any, Literal

from threadfork.history import items
from threadfork.history.records import (
    Body,
    Context,
    Failure,
    GitInfo,
    Header,
    InputDelivered,
    ItemDone,
    Jump,
    Named,
    Note,
    Point,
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

_TYPES: dict[type, str] = {
    Header: "session_meta",
    Named: "name",
    GitInfo: "git_info",
    SettingsChanged: "settings",
    TurnStarted: "turn_started",
    ItemDone: "item",
    InputDelivered: "input_delivered",
    Context: "context",
    TokensUsed: "tokens",
    TurnEnded: "turn_ended",
}
_FLAT_CONTENT: dict[str, type] = {
    "image": items.Image,
    "mention": items.Mention,
    "skill": items.Skill,
    "tool_call": items.ToolCall,
}


def to_payload(value: Body | Note) -> tuple[str, object]:
    """A line's type and payload. orjson writes a dataclass as an object of its fields."""
    if isinstance(value, Jump):
        payload = {"target": value.target, "fallbacks": value.fallbacks, "tally": value.tally}
        return value.kind, payload
    return _TYPES[type(value)], value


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
    return TurnEnded(value["outcome"], failure and Failure(**known_fields(Failure, failure)))


def _content(value: JsonObject) -> Any:
    """An item, an entry or a part, by its `type`."""
    match value["type"]:
        case "text":
            return items.Text(value["text"], value["elements"])
        case "agent_message":
            return items.AgentMessage(value["id"], value["text"], value["phase"])
        case "user_message":
            parts = tuple(map(_content, value["parts"]))
            return items.UserMessage(value["id"], parts, value["client_id"])
        case "message":
            parts = tuple(map(_content, value["parts"]))
            return items.Message(value["role"], parts, value["phase"])
        case "reasoning":
            summary, content = tuple(value["summary"]), tuple(value["content"])
            return items.Reasoning(value["id"], summary, content, value["opaque"], value["origin"])
        case "tool_result":
            return items.ToolResult(value["call_id"], tuple(map(_content, value["parts"])))
        case kind if kind in _FLAT_CONTENT:
            return _FLAT_CONTENT[kind](**known_fields(_FLAT_CONTENT[kind], value))
    raise _LaterType


_BODIES: dict[str, Callable[[JsonObject], Body]] = {
    "fork_reference": lambda payload: jump_from("fork_reference", payload),
    "revert": lambda payload: jump_from("revert", payload),
    "settings": lambda payload: SettingsChanged(payload["settings"]),
    "turn_started": lambda _: TurnStarted(),
    "item": lambda p: ItemDone(_content(p["item"]), p["started_at_ms"], p["queued"]),
    "input_delivered": lambda _: InputDelivered(),
    "context": lambda p: Context(_content(p["entry"]), p["topic"], p["queued"]),
    "tokens": _tokens,
    "turn_ended": _turn_ended,
}
