"""Entries to and from the Responses API's items, which clients also use to inject history."""

from typing import Any

from threadfork.history.images import image_from_url
from threadfork.history.items import Entry, Message, Reasoning, ToolCall, ToolResult
from threadfork.history.parts import Image, Part, Text, text_of
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import seal, state_of
from threadfork.refusal import Refusal

PLAIN_REASONING = seal("responses", {})  # an open model's, which goes back as text

_PHASES = ("commentary", "partial_answer", "final_answer")


def to_item(entry: Entry) -> JsonObject | None:
    # No ids: with `store` off, the API would look each one up and find nothing.
    match entry:
        case Message():
            text_type = "output_text" if entry.role == "assistant" else "input_text"
            message = {
                "type": "message",
                "role": entry.role,
                "content": _content(entry.parts, text_type),
            }
            return message | {"phase": entry.phase} if entry.phase else message
        case Reasoning():
            return _reasoning(entry)
        case ToolCall(call_id, name, arguments):
            return {
                "type": "function_call",
                "call_id": call_id,
                "name": name,
                "arguments": arguments,
            }
        case ToolResult(call_id, parts):
            has_image = any(isinstance(part, Image) for part in parts)
            output = _content(parts, "input_text") if has_image else text_of(parts)
            return {"type": "function_call_output", "call_id": call_id, "output": output}


def from_item(item: JsonObject, origin: str) -> Entry:
    match {"type": "message", **item}:
        case {
            "type": "message",
            "role": "user" | "developer" | "system" as role,
            "content": content,
        }:
            return Message("user" if role == "user" else "developer", _parts(content))
        case {"type": "message", "role": "assistant", "content": content}:
            return Message("assistant", (Text(text_of(_parts(content))),), phase_of(item))
        case {"type": "reasoning", "encrypted_content": str(opaque)}:
            summary = tuple(text_of((part,)) for part in _parts(item.get("summary") or []))
            return Reasoning(new_id(), summary, (), opaque, origin)
        case {"type": "reasoning"}:
            return Reasoning(new_id())  # a model can take back nothing but its own sealed state
        case {
            "type": "function_call",
            "call_id": str(call_id),
            "name": str(name),
            "arguments": str(arguments),
        } if call_id and name:
            return ToolCall(call_id, name, arguments)
        case {"type": "function_call_output", "call_id": str(call_id), "output": output}:
            return ToolResult(call_id, _parts(output))
    expected = "a whole message, reasoning, function_call or function_call_output item"
    raise Refusal("invalid-input", f"expected {expected}")


def phase_of(item: JsonObject) -> str | None:
    return item["phase"] if item.get("phase") in _PHASES else None


def _reasoning(thought: Reasoning) -> JsonObject | None:
    summary = [{"type": "summary_text", "text": text} for text in thought.summary]
    item = {"type": "reasoning", "summary": summary}
    if thought.opaque == PLAIN_REASONING:
        return item | {"content": [{"type": "reasoning_text", "text": t} for t in thought.content]}
    return None if state_of(thought) else item | {"encrypted_content": thought.opaque}


def _content(parts: tuple[Part, ...], text_type: str) -> list[JsonObject]:
    return [
        {"type": "input_image", "image_url": part.as_url, "detail": part.detail or "auto"}
        if isinstance(part, Image)
        else {"type": text_type, "text": text_of((part,))}
        for part in parts
    ]


def _parts(content: Any) -> tuple[Part, ...]:
    return tuple(map(_part, content)) if isinstance(content, list) else (_part(content),)


def _part(value: Any) -> Part:
    match value:
        case str(text) | {"text": str(text)}:
            return Text(text)
        case {"type": "input_image", "image_url": str(url)}:
            detail = value.get("detail")
            return image_from_url(url, detail if detail in ("low", "high", "original") else None)
    raise Refusal("invalid-input", "expected text or an `input_image` with an `image_url`")
