"""The body of a request to the Messages API."""

from collections.abc import Iterator, Sequence

from threadfork import limits
from threadfork.config.providers import ProviderConfig
from threadfork.history.items import Entry, Message, Reasoning, ToolCall, ToolResult
from threadfork.history.parts import Image, Part, text_of
from threadfork.jsontext import JsonObject
from threadfork.providers.dialogue import as_dialogue
from threadfork.providers.fitting import fitted, parameters_of, parsed
from threadfork.providers.messages_thinking import Prefix, options
from threadfork.providers.model import ModelRequest, ToolSpec

_CACHED = {"cache_control": {"type": "ephemeral"}}
_NO_TOOL = ToolSpec("no_tool", "No tool can be called now.", {})


def body_of(request: ModelRequest, config: ProviderConfig) -> tuple[JsonObject, Prefix]:
    settings = request.settings
    max_tokens = config.max_output_tokens or limits.MESSAGES_OUTPUT_TOKENS
    body: JsonObject = {"model": settings.model, "max_tokens": max_tokens, "stream": True}
    dialogue = as_dialogue(settings.base_instructions, fitted(request.context))
    if dialogue.system:
        body["system"] = [text_block(dialogue.system) | _CACHED]
    if request.tools:
        body["tools"] = list(map(_tool, request.tools))
    elif any(isinstance(entry, ToolCall) for entry in request.context):
        # A history that has calls may be refused unless some tool is declared.
        body |= {"tools": [_tool(_NO_TOOL)], "tool_choice": {"type": "none"}}
    prefix = Prefix(dialogue.system, body.get("tools", []))
    contents = [list(_content(side, entries, prefix)) for side, entries in dialogue.speeches]
    # The last mark writes the cache. The one before is where the last request wrote it, which
    # the API would not find by itself behind many parallel calls.
    for blocks in contents[::2][-2:]:
        blocks[-1] |= _CACHED
    body["messages"] = [
        {"role": side, "content": blocks}
        for (side, _), blocks in zip(dialogue.speeches, contents, strict=True)
    ]
    first_types = [blocks[0]["type"] if blocks else None for blocks in contents]
    thinking, effort = options(settings, max_tokens, first_types)
    if thinking:
        body["thinking"] = thinking
    output: JsonObject = {"effort": effort} if effort else {}
    if request.output_schema is not None:
        output["format"] = {"type": "json_schema", "schema": request.output_schema}
    if output:
        body["output_config"] = output
    return body, prefix


def text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _tool(tool: ToolSpec) -> JsonObject:
    return {"name": tool.name, "description": tool.description, "input_schema": parameters_of(tool)}


def _content(side: str, entries: Sequence[Entry], prefix: Prefix) -> Iterator[JsonObject]:
    """The blocks of one message. Each is also added to `prefix`."""
    for entry in entries:
        for block in prefix.blocks_of(entry) if isinstance(entry, Reasoning) else _blocks(entry):
            prefix.add(side, block)
            yield block


def _blocks(entry: Message | ToolCall | ToolResult) -> list[JsonObject]:
    match entry:
        case Message():
            return list(map(_part, entry.parts))
        case ToolCall(call_id, name, arguments):
            return [{"type": "tool_use", "id": call_id, "name": name, "input": parsed(arguments)}]
        case ToolResult(call_id, parts):
            content = list(map(_part, parts))
            return [{"type": "tool_result", "tool_use_id": call_id, "content": content}]


def _part(part: Part) -> JsonObject:
    if not isinstance(part, Image):
        return text_block(text_of((part,)))
    if part.url:
        return {"type": "image", "source": {"type": "url", "url": part.url}}
    if len(part.data or "") > limits.MESSAGES_IMAGE_CHARS:  # it would fail every later turn too
        return text_block("[left out: an image that is too large for this model]")
    source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    return {"type": "image", "source": source}
