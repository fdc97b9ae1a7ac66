"""Makes stored calls and offered tools acceptable to a strict API, the same way each time."""

import re
from collections.abc import Sequence
from hashlib import sha256

from threadfork import jsontext, limits
from threadfork.history.items import Entry, ToolCall, ToolResult
from threadfork.history.parts import Text
from threadfork.jsontext import JsonObject
from threadfork.providers.model import ToolSpec

PLAIN = re.compile(r"[A-Za-z0-9_-]{1,64}")

_DIGEST_CHARS = 9  # the only length of id that Mistral takes, and the others take it too
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NO_OUTPUT = (Text("(no output)"),)


def fitted(context: Sequence[Entry], valid_id: re.Pattern[str] = PLAIN) -> list[Entry]:
    """The context with valid, unique call ids, valid names and arguments, and no empty result.

    An id depends only on the entries before it, so a request's prefix stays as the context grows.
    """
    entries: list[Entry] = []
    ids: dict[str, str] = {}
    taken: set[str] = set()
    for entry in context:
        if isinstance(entry, ToolCall):
            call_id = entry.call_id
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
    """APIs want a plain object at the top, so alternatives there become optional properties."""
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
