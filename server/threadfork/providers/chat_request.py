"""The body of a Chat Completions request."""

import re
from collections.abc import Iterator

from threadfork.config.providers import ProviderConfig
from threadfork.history.items import Entry, Message, Reasoning, ToolCall, ToolResult
from threadfork.history.parts import Image, Part, Text, text_of
from threadfork.jsontext import JsonObject
from threadfork.providers.dialogue import as_dialogue
from threadfork.providers.fitting import fitted, parameters_of
from threadfork.providers.model import ModelRequest
from threadfork.providers.seals import state_of

_ID = re.compile(r"[!-~]{1,40}")  # Kimi needs its own ids back, dots and colons included
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
# These rules are in the models' chat templates, so they go with the name, whoever serves it.
_MISTRAL = re.compile(r"(mi|magi|mini|code|dev)stral|[mp]ixtral", re.I)
_NEEDS_REASONING = re.compile(r"deepseek|kimi", re.I)
_OPENAI = re.compile(r"gpt-\d|o\d")


def body_of(request: ModelRequest, config: ProviderConfig) -> JsonObject:
    settings = request.settings
    body: JsonObject = {
        "model": settings.model,
        "messages": list(_messages(request)),
        "stream": True,
        "stream_options": {"include_usage": True},
        "prompt_cache_key": request.cache_key,
    }
    if request.tools:
        body["parallel_tool_calls"] = True
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": parameters_of(tool),
                },
            }
            for tool in request.tools
        ]
    if settings.effort:
        body["reasoning_effort"] = settings.effort
    if tier := request.service_tier:
        body["service_tier"] = tier
    if config.max_output_tokens:
        # OpenAI's newer models refuse the old name, and many other servers know no other.
        key = "max_completion_tokens" if _OPENAI.match(settings.model) else "max_tokens"
        body[key] = config.max_output_tokens
    if request.output_schema is not None:
        shape = {"name": "output", "strict": True, "schema": request.output_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    return body


def _messages(request: ModelRequest) -> Iterator[JsonObject]:
    mistral = bool(_MISTRAL.search(request.settings.model))
    needs_reasoning = bool(_NEEDS_REASONING.search(request.settings.model))
    context = fitted(request.context, _MISTRAL_ID if mistral else _ID)
    dialogue = as_dialogue(request.settings.base_instructions, context)
    if dialogue.system:
        yield {"role": "system", "content": dialogue.system}
    for side, entries in dialogue.speeches:
        if side == "assistant":
            yield _assistant(bool(request.tools), needs_reasoning, entries)
            continue
        results = [entry for entry in entries if isinstance(entry, ToolResult)]
        yield from map(_tool, results)
        if said := _user(entries):
            if mistral and results:
                yield {"role": "assistant", "content": "I have the results."}
            yield said


def _assistant(has_tools: bool, needs_reasoning: bool, entries: list[Entry]) -> JsonObject:
    said = "\n\n".join(text_of(entry.parts) for entry in entries if isinstance(entry, Message))
    message: JsonObject = {"role": "assistant", "content": said}
    calls = [
        {
            "id": e.call_id,
            "type": "function",
            "function": {"name": e.name, "arguments": e.arguments},
        }
        for e in entries
        if isinstance(e, ToolCall)
    ]
    if calls:
        message["tool_calls"] = calls
    if not (calls or has_tools):
        return message  # reasoning is wanted back only in work with tools
    if needs_reasoning:
        message["reasoning_content"] = ""  # required even where another model made the call
    for thought in (entry for entry in entries if isinstance(entry, Reasoning)):
        match state_of(thought):
            case {"wire_api": "chat", "field": str(field)}:
                message.pop("reasoning_content", None)
                message[field] = "".join(thought.content)
            case {"wire_api": "chat", "extras": list(extras)}:
                for call, extra in zip(calls, extras, strict=False):
                    call |= {"extra_content": extra} if extra else {}
    return message


def _tool(result: ToolResult) -> JsonObject:
    """A tool message holds only text, so a result's images go in the user message after it."""
    content = text_of(result.parts)
    if any(isinstance(part, Image) for part in result.parts):
        content = f"{content}\n(Its images follow.)".lstrip("\n")
    return {"role": "tool", "tool_call_id": result.call_id, "content": content}


def _user(entries: list[Entry]) -> JsonObject | None:
    parts: list[Part] = []
    for entry in entries:
        if isinstance(entry, ToolResult):
            if images := [part for part in entry.parts if isinstance(part, Image)]:
                parts += [Text(f"Images from the tool call {entry.call_id}:"), *images]
        elif isinstance(entry, Message):
            parts += entry.parts
    if not parts:
        return None
    if any(isinstance(part, Image) for part in parts):
        return {"role": "user", "content": list(map(_part, parts))}
    # Text-only templates take nothing but a string.
    return {"role": "user", "content": "\n\n".join(text_of((part,)) for part in parts)}


def _part(part: Part) -> JsonObject:
    if not isinstance(part, Image):
        return {"type": "text", "text": text_of((part,))}
    detail = {"detail": "low" if part.detail == "low" else "high"} if part.detail else {}
    return {"type": "image_url", "image_url": {"url": part.as_url, **detail}}
