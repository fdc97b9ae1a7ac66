"""OpenAI's Responses API, streamed and stateless: each request carries the whole context.

Clients use the same items to inject history.
"""

from dataclasses import replace
from typing import Any

from threadfork.config.web_search import WebSearchOptions
from threadfork.history.images import image_from_url
from threadfork.history.items import (
    Entry,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    WebSearch,
    text_of,
)
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.models.endpoint import Endpoint
from threadfork.models.fitting import fitted, parameters_of, seal, state_of
from threadfork.models.model import (
    MessageDone,
    ModelRequest,
    TextDelta,
    ThoughtDelta,
    ThoughtDone,
)
from threadfork.models.stream import Reader, as_given, openai_usage, text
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


def prepare(request: ModelRequest, endpoint: Endpoint) -> tuple[JsonObject, Reader]:
    """The body of the request, and the reader of its response."""
    settings = request.settings
    body: JsonObject = {
        "model": settings.model,
        "instructions": settings.base_instructions,
        "input": list(filter(None, map(to_item, fitted(request.context)))),
        "stream": True,
        "store": False,
        "prompt_cache_key": request.cache_key,
    }
    if request.tools:
        body["parallel_tool_calls"] = True
        body["tools"] = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": parameters_of(tool),
                "strict": False,  # left out, it would make every optional argument required
            }
            for tool in request.tools
        ]
    if request.web_search:
        body["tools"] = [*body.get("tools", ()), _search_tool(request.web_search)]
    summary = settings.reasoning_summary if settings.reasoning_summary != "none" else None
    # Models that do not reason reject these, so they are sent only when asked for.
    if reasoning := {k: v for k, v in (("effort", settings.effort), ("summary", summary)) if v}:
        body |= {"reasoning": reasoning, "include": ["reasoning.encrypted_content"]}
    if tier := request.service_tier:
        body["service_tier"] = tier
    if max_tokens := request.max_tokens(endpoint.config.max_output_tokens):
        body["max_output_tokens"] = max_tokens
    if "claude" in settings.model:  # through a router, it is cached only if asked
        body["cache_control"] = {"type": "ephemeral"}
    if request.output_schema is not None:
        shape = {"name": "output", "strict": True, "schema": request.output_schema}
        body["text"] = {"format": {"type": "json_schema", **shape}}
    return body, _Reader(endpoint)


def _search_tool(options: WebSearchOptions) -> JsonObject:
    table, domains = options.table, options.table.allowed_domains
    tool = {
        "type": "web_search",
        "external_web_access": options.mode != "cached",
        "indexed_web_access": options.mode == "indexed" or None,
        "filters": None if domains is None else {"allowed_domains": domains},
        "user_location": options.location,
        "search_context_size": table.context_size,
    }
    return {key: value for key, value in tool.items() if value is not None}


class _Reader(Reader):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._items_done = False
        self._calls: list[ToolCall] = []
        self._cut_by = ""
        self._refusal = ""
        # Some servers never finish a call's item, or finish it without its arguments.
        self._begun: dict[object, tuple[ToolCall, list[str]]] = {}

    def _translate(self, event: JsonObject) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._events.append(TextDelta(text(event["delta"])))
            case "response.reasoning_summary_text.delta":
                index = int(event.get("summary_index") or 0)
                self._events.append(ThoughtDelta("summary", index, text(event["delta"])))
            case "response.reasoning_text.delta":
                index = int(event.get("content_index") or 0)
                self._events.append(ThoughtDelta("content", index, text(event["delta"])))
            case "response.output_item.added" if event["item"].get("type") == "function_call":
                self._begun[event["item"].get("id")] = (_call(event["item"]), [])
            case "response.function_call_arguments.delta" if event.get("item_id") in self._begun:
                self._begun[event.get("item_id")][1].append(as_given(event["delta"]))
            case "response.output_item.done":
                self._items_done = True
                self._take(event["item"])
            case "response.completed":
                self._end(event.get("response") or {})
            case "response.incomplete":
                self._cut_by = "no reason given"
                self._end(event.get("response") or {})
            case "response.failed":
                self._fail(event["response"].get("error"))

    def _take(self, item: JsonObject) -> None:
        content = tuple(text(p.get("text") or p.get("refusal")) for p in item.get("content") or ())
        match item.get("type"):
            case "message":
                self._events.append(MessageDone("".join(content), phase_of(item)))
                if any(part.get("refusal") for part in item.get("content") or ()):
                    self._cut_by, self._refusal = "declined", "".join(content)
            case "reasoning":
                summary = tuple(text(part.get("text")) for part in item.get("summary") or ())
                plain = PLAIN_REASONING if any(content) else None
                opaque = text(item.get("encrypted_content")) or plain
                self._events.append(ThoughtDone(summary, content, opaque))
            case "web_search_call":
                action = item.get("action") or {}
                queries = map(text, action.get("queries") or [action.get("query")])
                url, pattern = (text(action.get(key)) or None for key in ("url", "pattern"))
                self._events.append(WebSearch(new_id(), tuple(filter(None, queries)), url, pattern))
            case "function_call":
                call = _call(item)
                _, pieces = self._begun.pop(item.get("id"), (call, []))
                self._calls.append(call if call.arguments else _with(call, pieces))
                if item.get("status") == "incomplete":
                    self._cut_by = "a call was left incomplete"

    def _end(self, response: JsonObject) -> None:
        if response.get("status") == "failed":  # some gateways send this as completed
            self._fail(response.get("error"))
            return
        no_calls = not self._calls
        for item in response.get("output") or ():
            if no_calls if item.get("type") == "function_call" else not self._items_done:
                self._take(item)
        calls = self._calls or [_with(call, pieces) for call, pieces in self._begun.values()]
        reason = text((response.get("incomplete_details") or {}).get("reason"))
        usage = openai_usage(response.get("usage"), "input_tokens", "output_tokens")
        self._finish(calls, usage, reason or self._cut_by, self._refusal)


def _call(item: JsonObject) -> ToolCall:
    call_id, arguments = as_given(item.get("call_id")), as_given(item.get("arguments"))
    return ToolCall(call_id, text(item.get("name")), arguments)


def _with(call: ToolCall, pieces: list[str]) -> ToolCall:
    return replace(call, arguments="".join(pieces) or call.arguments)
