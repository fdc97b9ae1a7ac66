"""Anthropic's Messages API: the request, which thinking may go back in it, and the stream."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

from threadfork import jsontext, limits
from threadfork.config.layers import at
from threadfork.config.web_search import WebSearchOptions
from threadfork.history.items import (
    Entry,
    Image,
    Message,
    Part,
    Reasoning,
    ToolCall,
    ToolResult,
    WebSearch,
    text_of,
)
from threadfork.history.records import Usage
from threadfork.history.settings import Settings
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.models.deferred_tools import refer_to_loaded, split_deferred
from threadfork.models.endpoint import Endpoint
from threadfork.models.fitting import as_dialogue, fitted, parameters_of, parsed, seal, state_of
from threadfork.models.model import (
    MessageDone,
    ModelRequest,
    TextDelta,
    ThoughtDelta,
    ThoughtDone,
    ToolSpec,
)
from threadfork.models.stream import CLOSED, DONE, Reader, as_given, count, text

_CACHED = {"cache_control": {"type": "ephemeral"}}
_NO_TOOL = ToolSpec("no_tool", "No tool can be called now.", {})

_THINKING = ("thinking", "redacted_thinking")

_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d{1,2})(?!\d))?")
_LEAST_BUDGET = 1024
_BUDGETS = {"minimal": _LEAST_BUDGET, "low": 2048, "medium": 8192, "high": 16384}
_EFFORTS = {"none": "low", "minimal": "low", "ultra": "max"}


def prepare(request: ModelRequest, endpoint: Endpoint) -> tuple[JsonObject, Reader]:
    """The body of the request, and the reader of its response."""
    settings, config = request.settings, endpoint.config
    usual = request.facts.max_output or limits.MESSAGES_OUTPUT_TOKENS
    max_tokens = request.max_tokens(config.max_output_tokens or usual) or usual
    body: JsonObject = {"model": settings.model, "max_tokens": max_tokens, "stream": True}
    context = fitted(request.context)
    dialogue = as_dialogue(settings.base_instructions, context)
    can_defer = _version(settings.model) >= (4, 5) and "defer_loading" not in request.refused
    plain, deferred, loads = split_deferred(request.tools if can_defer else (), context)
    if dialogue.system:
        body["system"] = [_text_block(dialogue.system) | _CACHED]
    if request.tools:
        body["tools"] = list(map(_tool, plain or request.tools))
        body["tools"] += (_tool(tool) | {"defer_loading": True} for tool in deferred)
    elif any(isinstance(entry, ToolCall) for entry in request.context):
        # A history that has calls may be refused unless some tool is declared.
        body |= {"tools": [_tool(_NO_TOOL)], "tool_choice": {"type": "none"}}
    if request.web_search and "tool_choice" not in body:
        body["tools"] = [*body.get("tools", ()), _search_tool(request.web_search)]
    prefix = _Prefix(dialogue.system, body.get("tools", []))
    contents = [list(_content(side, entries, prefix)) for side, entries in dialogue.messages]
    refer_to_loaded(contents, loads)
    # The last mark writes the cache. The one before is where the last request wrote it, which
    # the API would not find by itself behind many parallel calls.
    for blocks in contents[::2][-2:]:
        blocks[-1] |= _CACHED
    body["messages"] = [
        {"role": side, "content": blocks}
        for (side, _), blocks in zip(dialogue.messages, contents, strict=True)
    ]
    first_types = [blocks[0]["type"] if blocks else None for blocks in contents]
    thinking, effort = _thinking_options(settings, max_tokens, first_types)
    if thinking:
        body["thinking"] = thinking
    output: JsonObject = {"effort": effort} if effort else {}
    if request.output_schema is not None:
        output["format"] = {"type": "json_schema", "schema": request.output_schema}
    if output:
        body["output_config"] = output
    holds_text = request.output_schema is not None or request.web_search is not None
    return body, _Reader(endpoint, prefix, holds_text=holds_text)


def _search_tool(options: WebSearchOptions) -> JsonObject:
    tool = {
        "type": "web_search_20250305",
        "name": "web_search",
        "max_uses": limits.WEB_SEARCHES,
        "allowed_domains": options.table.allowed_domains,
        "user_location": options.location,
    }
    return {key: value for key, value in tool.items() if value is not None}


def _text_block(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _tool(tool: ToolSpec) -> JsonObject:
    return {"name": tool.name, "description": tool.description, "input_schema": parameters_of(tool)}


def _content(side: str, entries: Sequence[Entry], prefix: "_Prefix") -> Iterator[JsonObject]:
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
        return _text_block(text_of((part,)))
    if part.url:
        return {"type": "image", "source": {"type": "url", "url": part.url}}
    source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    return {"type": "image", "source": source}


class _Prefix:
    """A running digest of a request and its response.

    The API refuses a thinking block if anything before it has changed, be it one tool. So a
    block is stored with this digest, and goes back only where the digest is the same.
    """

    def __init__(self, system: str, tools: Sequence[JsonObject]) -> None:
        self._hash = sha256(jsontext.dumps([system, tools]))

    def add(self, side: str, block: object) -> None:
        self._hash.update(jsontext.dumps([side, block]))

    def thought_of(self, block: JsonObject) -> ThoughtDone:
        state = {key: value for key, value in block.items() if key != "thinking"}
        signed = block.get("signature") or block.get("data")
        opaque = seal("messages", {"prefix": self._digest, "block": state}) if signed else None
        return ThoughtDone((block["thinking"],) if block.get("thinking") else (), (), opaque)

    def blocks_of(self, thought: Reasoning) -> list[JsonObject]:
        """The thought's block, if it was made after this very prefix."""
        match state_of(thought):
            case {"wire_api": "messages", "prefix": self._digest, "block": dict(block)}:
                redacted = block.get("type") == "redacted_thinking"
                return [block if redacted else block | {"thinking": "".join(thought.summary)}]
        return []

    @property
    def _digest(self) -> str:
        return self._hash.hexdigest()[:32]


def _thinking_options(
    settings: Settings, max_tokens: int, first_types: Sequence[str | None]
) -> tuple[JsonObject | None, str | None]:
    """The request's `thinking` and its `effort`, given the type of each message's first block."""
    effort, summary = settings.effort, settings.reasoning_summary
    wanted = effort != "none" and bool(effort or summary not in (None, "none"))
    version = _version(settings.model)
    if version >= (4, 6):
        thinking = {"type": "adaptive", "display": "omitted" if summary == "none" else "summarized"}
        effort = "high" if (effort, version) == ("xhigh", (4, 6)) else effort
        # From 5 on, what Claude says between calls is in its thinking, which is blank unless asked.
        wanted = wanted or version >= (5, 0)
        return thinking if wanted else None, effort and _EFFORTS.get(effort, effort)
    budget = min(_BUDGETS.get(effort or "medium", max_tokens), max_tokens * 3 // 4)
    if wanted and budget >= _LEAST_BUDGET and _may_think(first_types):
        return {"type": "enabled", "budget_tokens": budget}, None
    return None, None


def _version(model: str) -> tuple[int, int]:
    """Claude's version. Other models count as old, since compatible servers expect a budget."""
    if found := _VERSION.search(model):
        return int(found[1]), int(found[2] or 0)
    return (5, 0) if "claude" in model else (0, 0)


def _may_think(first_types: Sequence[str | None]) -> bool:
    """Whether a thinking budget is allowed: not in a tool loop that began without thinking."""
    start = len(first_types) - 1
    while first_types[start] == "tool_result":
        start -= 2
    return start == len(first_types) - 1 or first_types[start + 1] in _THINKING


@dataclass(slots=True)
class _Block:
    start: JsonObject
    pieces: list[str] = field(default_factory=list)
    signature: str = ""


class _Reader(Reader):
    def __init__(self, endpoint: Endpoint, prefix: _Prefix, *, holds_text: bool) -> None:
        super().__init__(endpoint)
        self._holds_text = holds_text
        # The stop reason may yet say to discard it, and each citation of a search is a block.
        self._held: list[str] = []
        self._detail = ""
        self._prefix = prefix
        self._open: dict[object, _Block] = {}
        self._calls: list[ToolCall] = []
        self._tokens: JsonObject = {}
        self._reason = ""

    def _translate(self, event: JsonObject) -> None:
        index = event.get("index")
        match event.get("type"):
            case "content_block_delta":
                self._extend(index, event["delta"])
            case "content_block_start":
                self._close(index)  # where every block has the same index
                start = event["content_block"]
                if start["type"] != "text":
                    self._keep_text()
                self._open[index] = _Block(start, signature=text(start.get("signature")))
                if start["type"] in ("text", "thinking") and start.get(start["type"]):
                    self._extend(index, start | {"type": f"{start['type']}_delta"})
            case "content_block_stop":
                self._close(index)
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                delta = event.get("delta") or {}
                self._reason = text(delta.get("stop_reason")) or self._reason
                details = (delta.get("stop_details") or {}).get
                self._detail = ": ".join(filter(None, map(details, ("category", "explanation"))))
            case kind if kind == "message_stop" or (kind in (DONE, CLOSED) and self._reason):
                self._end()

    def _extend(self, index: object, delta: JsonObject) -> None:
        kind = delta["type"].removesuffix("_delta")
        block = self._open.get(index) or self._open.setdefault(index, _Block({"type": kind}))
        match kind:
            case "text":
                block.pieces.append(piece := text(delta["text"]))
                self._events.append(TextDelta(piece))
            case "thinking" if piece := text(delta["thinking"]):
                block.pieces.append(piece)
                self._events.append(ThoughtDelta("summary", 0, piece))
            case "input_json":
                block.pieces.append(as_given(delta["partial_json"]))
            case "signature":
                block.signature += text(delta["signature"])

    def _close(self, index: object) -> None:
        if not (block := self._open.pop(index, None)):
            return
        start, whole = block.start, "".join(block.pieces)
        match start["type"]:
            case "text":
                self._held.append(whole)
                if not self._holds_text:
                    self._keep_text()
                if whole.strip():
                    self._prefix.add("assistant", _text_block(whole))
            case "thinking":
                self._thought({"type": "thinking", "signature": block.signature, "thinking": whole})
            case "redacted_thinking":
                self._thought({"type": "redacted_thinking", "data": text(start["data"])})
            case "server_tool_use":
                query = at(parsed(whole) if whole else start.get("input"), ["query"])
                self._events.append(WebSearch(new_id(), tuple(filter(None, [text(query)]))))
                self._prefix.add("assistant", start)  # it never goes back, so no later thought may
            case "tool_use":
                call_id, arguments = as_given(start.get("id")), as_given(start.get("input"))
                self._calls.append(ToolCall(call_id, text(start.get("name")), whole or arguments))
                self._prefix.add("assistant", start)

    def _keep_text(self) -> None:
        self._events += [MessageDone("".join(self._held))] if self._held else []
        self._held = []

    def _thought(self, block: JsonObject) -> None:
        self._events.append(self._prefix.thought_of(block))
        self._prefix.add("assistant", block)

    def _count(self, usage: JsonObject | None) -> None:
        """Take in a report of usage. It holds running totals, but may omit unchanged ones."""
        self._tokens |= {name: value for name, value in (usage or {}).items() if value}

    def _end(self) -> None:
        for index in list(self._open):
            self._close(index)
        if self._reason != "schema_enforcement_failed":
            self._keep_text()
        read = count(self._tokens, "cache_read_input_tokens")
        written = count(self._tokens, "cache_creation_input_tokens")
        given = count(self._tokens, "input_tokens") + read + written
        made = count(self._tokens, "output_tokens")
        thought = count(self._tokens, "output_tokens_details", "thinking_tokens")
        usage = Usage(given, read, written, made, thought, given + made)
        self._finish(self._calls, usage, self._reason, self._detail)
