"""Makes a stored context and the offered tools acceptable to a strict API, alike each time."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import groupby
from typing import Any, Literal

from threadfork import jsontext, limits
from threadfork.history.items import Entry, Message, Reasoning, Text, ToolCall, ToolResult, text_of
from threadfork.jsontext import JsonObject
from threadfork.models.model import ToolSpec

PLAIN = re.compile(r"[A-Za-z0-9_-]{1,64}")

_DIGEST_CHARS = 9  # the only length of id that Mistral takes, and the others take it too
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_CLAUDES_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid"
_NO_OUTPUT = (Text("(no output)"),)

Side = Literal["user", "assistant"]

_OPENING = Message("user", (Text("(The conversation begins.)"),))
_GO_ON = Message("user", (Text("(Go on from where you stopped.)"),))


def fitted(context: Sequence[Entry], valid_id: re.Pattern[str] = PLAIN) -> list[Entry]:
    """The context with valid, unique call ids, valid names and arguments, and no empty result.

    An id depends only on the entries before it, so a request's prefix stays as the context grows.
    """
    entries: list[Entry] = []
    ids: dict[str, str] = {}
    taken: set[str] = set()
    for entry in context:
        if isinstance(entry, ToolCall):
            # Some servers use one id in every turn, so go on from its last replacement.
            call_id = ids.get(entry.call_id, entry.call_id)
            while call_id in taken or not valid_id.fullmatch(call_id):
                call_id = _digest(call_id)
            ids[entry.call_id] = call_id
            taken.add(call_id)
            entry = ToolCall(call_id, _name(entry.name), _arguments(entry.arguments))
        elif isinstance(entry, ToolResult):
            parts = tuple(p for p in entry.parts if not isinstance(p, Text) or p.text.strip())
            entry = ToolResult(ids[entry.call_id], parts or _NO_OUTPUT)
        entries.append(entry)
    return entries


def parameters_of(tool: ToolSpec) -> JsonObject:
    """A tool's schema as one plain object. Top-level alternatives become optional properties."""
    schema = {key: value for key, value in tool.parameters.items() if key not in _COMBINATORS}
    sources = [tool.parameters]
    for key in _COMBINATORS:
        if isinstance(branches := tool.parameters.get(key), list):
            sources += branches
    properties: JsonObject = {}
    for source in sources:
        match source:
            case {"properties": dict(more)}:
                properties |= {name: more[name] for name in more if name not in properties}
    return schema | {"type": "object", "properties": properties}


def schema_for_claude(schema: Any) -> Any:
    """An output schema with only the keywords that Claude takes. The rest join its description."""
    if not isinstance(schema, dict):
        return schema
    kept: JsonObject = {}
    told: JsonObject = {}
    for key, value in schema.items():
        match key, value:
            case "properties" | "$defs" | "definitions", dict():
                kept[key] = {name: schema_for_claude(each) for name, each in value.items()}
            case "anyOf" | "oneOf" | "allOf", list():
                kept[key.replace("one", "any")] = list(map(schema_for_claude, value))
            case "items", dict():
                kept[key] = schema_for_claude(value)
            case ("type" | "required" | "enum" | "const" | "$ref" | "title" | "description", _):
                kept[key] = value
            case ("minItems", 0 | 1) | ("additionalProperties", False):
                kept[key] = value
            case "format", str() if value in _CLAUDES_FORMATS.split():
                kept[key] = value
            case _ if key != "$schema":
                told[key] = value
    if "object" in str(kept.get("type")) or "properties" in kept:
        kept["additionalProperties"] = False
    if told:
        kept["description"] = (
            f"{kept.get('description', '')} {jsontext.dumps(told).decode()}".strip()
        )
    return kept


def schema_in_words(context: Sequence[Entry], schema: JsonObject) -> list[Entry]:
    """The context with a request to keep to a schema, for a server that cannot enforce one."""
    ask = (
        f"Your final answer is JSON alone, and fits this schema: {jsontext.dumps(schema).decode()}"
    )
    return [*context, Message("developer", (Text(ask),))]


def parsed(text: str) -> object:
    """The value of JSON text, or None."""
    try:
        return jsontext.loads(text.encode(errors="replace"))
    except ValueError:
        return None


def _name(name: str) -> str:
    if PLAIN.fullmatch(name):
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", name[: limits.TOOL_NAME_CHARS - _DIGEST_CHARS - 1])
    return f"{readable}_{_digest(name)}"


def _arguments(given: str) -> str:
    """A JSON object's text. Anything else is wrapped, so that the model sees its mistake."""
    text = given if given.strip() else "{}"
    value = parsed(text)
    if isinstance(value, str):  # encoded twice, which the agent accepts
        text, value = value, parsed(value)
    if isinstance(value, dict) and not jsontext.is_deeper_than(value, limits.JSON_DEPTH // 2):
        return text
    return jsontext.dumps({"invalid_arguments": given}).decode()


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_CHARS]


@dataclass(frozen=True, slots=True)
class Dialogue:
    """A context as one system prompt and two sides that take turns, the user's first and last.

    On the user's side, tool results come before messages.
    """

    system: str
    messages: list[tuple[Side, list[Entry]]]


def as_dialogue(instructions: str, context: Iterable[Entry]) -> Dialogue:
    """Group a context by side. Leading developer messages join the system prompt.

    Later ones become user text, because a changed system prompt would miss the provider's cache.
    """
    system = [instructions] if instructions.strip() else []
    entries: list[Entry] = []
    for entry in context:
        if not (isinstance(entry, Message) and entry.role == "developer"):
            entries.append(entry)
        elif not entries and all(isinstance(part, Text) for part in entry.parts):
            system.append(text_of(entry.parts))
        else:
            note = Text(f"<developer>\n{text_of(entry.parts)}\n</developer>")
            images = (part for part in entry.parts if not isinstance(part, Text))
            entries.append(Message("user", (note, *images)))
    if not entries or _side(entries[0]) == "assistant":
        entries.insert(0, _OPENING)
    if _side(entries[-1]) == "assistant":  # it would be refused, or taken for a prefill
        entries.append(_GO_ON)
    messages = [(side, list(group)) for side, group in groupby(entries, _side)]
    return Dialogue("\n\n".join(system), messages)


def _side(entry: Entry) -> Side:
    is_input = isinstance(entry, ToolResult) or (
        isinstance(entry, Message) and entry.role == "user"
    )
    return "user" if is_input else "assistant"


def seal(api: str, state: JsonObject) -> str:
    """Make a thought's `opaque` state, marked with the API that can take it back.

    A provider's `wire_api` may be edited while its id stays, so a thought's origin is not enough.
    """
    return jsontext.dumps({"wire_api": api, **state}).decode()


def state_of(thought: Reasoning) -> JsonObject:
    """What `seal` stored in a thought. Empty for OpenAI's encrypted content, which has no seal."""
    state = parsed(thought.opaque or "")
    return state if isinstance(state, dict) and "wire_api" in state else {}
