"""The Chat Completions API, as OpenAI defines it and as local servers approximate it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from threadfork.history.items import (
    Entry,
    Image,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    text_of,
)
from threadfork.history.records import Usage
from threadfork.jsontext import JsonObject
from threadfork.models.endpoint import Endpoint
from threadfork.models.fitting import as_dialogue, fitted, parameters_of, parsed, seal, state_of
from threadfork.models.model import (
    MessageDone,
    ModelRequest,
    TextDelta,
    ThoughtDelta,
    ThoughtDone,
)
from threadfork.models.stream import CLOSED, DONE, Reader, as_given, openai_usage, text

_ID = re.compile(r"[!-~]{1,40}")  # Kimi needs its own ids back, dots and colons included
_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
# These rules are in the models' chat templates, so they go with the name, whoever serves it.
_MISTRAL = re.compile(r"(mi|magi|mini|code|dev)stral|[mp]ixtral", re.I)
_NEEDS_REASONING = re.compile(r"deepseek|kimi", re.I)
_OPENAI = re.compile(r"gpt-\d|o\d")

_NEEDS_SIGNATURE = re.compile(r"(models/)?gemini-(?![12])")
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def prepare(request: ModelRequest, endpoint: Endpoint) -> tuple[JsonObject, Reader]:
    """The body of the request, and the reader of its response."""
    settings, config = request.settings, endpoint.config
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
    if max_tokens := request.max_tokens(config.max_output_tokens):
        # OpenAI's newer models refuse the old name, and many other servers know no other.
        is_new = _OPENAI.match(settings.model) and "max_completion_tokens" not in request.refused
        is_new = is_new or "max_tokens" in request.refused
        body["max_completion_tokens" if is_new else "max_tokens"] = max_tokens
    if "claude" in settings.model:  # through a router, it is cached only if asked
        body["cache_control"] = {"type": "ephemeral"}
    if request.output_schema is not None:
        shape = {"name": "output", "strict": True, "schema": request.output_schema}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    elif request.wants_json:
        body["response_format"] = {"type": "json_object"}
    return body, _Reader(endpoint)


def _messages(request: ModelRequest) -> Iterator[JsonObject]:
    mistral = bool(_MISTRAL.search(request.settings.model))
    context = fitted(request.context, _MISTRAL_ID if mistral else _ID)
    dialogue = as_dialogue(request.settings.base_instructions, context)
    if dialogue.system:
        yield {"role": "system", "content": dialogue.system}
    for side, entries in dialogue.messages:
        if side == "assistant":
            message = _assistant(request, entries)
            yield {key: value for key, value in message.items() if key not in request.refused}
            continue
        results = [entry for entry in entries if isinstance(entry, ToolResult)]
        yield from map(_tool, results)
        if said := _user(entries):
            if mistral and results:
                yield {"role": "assistant", "content": "I have the results."}
            yield said


def _assistant(request: ModelRequest, entries: list[Entry]) -> JsonObject:
    said = "\n\n".join(text_of(entry.parts) for entry in entries if isinstance(entry, Message))
    message: JsonObject = {"role": "assistant", "content": said}
    calls: list[JsonObject] = [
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
    if not (calls or request.tools):
        return message  # reasoning is wanted back only in work with tools
    model = request.settings.model
    if "calls without reasoning" in request.refused or _NEEDS_REASONING.search(model):
        message["reasoning_content"] = " "  # required, and not empty, whoever made the call
    if calls and _NEEDS_SIGNATURE.match(model):
        calls[0]["extra_content"] = _NO_SIGNATURE  # Google's stand-in, for another model's call
    for thought in (entry for entry in entries if isinstance(entry, Reasoning)):
        match state_of(thought):
            case {"wire_api": "chat", "details": list(details)}:
                message["reasoning_details"] = details
            case {"wire_api": "chat", "field": str(field)}:
                message.pop("reasoning_content", None)
                message[field] = "".join(thought.content)
            case {"wire_api": "chat", "extras": list(extras)}:
                for call, extra in zip(calls, extras, strict=False):
                    call |= {"extra_content": extra} if extra else {}
    return message


def _tool(result: ToolResult) -> JsonObject:
    """A result as a tool message. That holds only text, so images go in the next user message."""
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


class _Reader(Reader):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._said: list[str] = []
        self._speaking = False
        self._thought: list[str] = []
        self._thought_field: str | None = None
        self._details: list[JsonObject] = []  # OpenRouter's, which go back as they came
        self._has_new_details = False
        self._declined = False
        self._fragments = _CallFragments()
        self._usage = Usage()
        self._reason = ""

    def _translate(self, event: JsonObject) -> None:
        kind = event.get("type")
        # Usage comes after the finish reason, and some servers send only one of the two endings.
        if kind == DONE or (kind == CLOSED and self._reason):
            self._end()
        if event.get("usage"):  # where every chunk has it, it is a running total
            usage = openai_usage(event["usage"], "prompt_tokens", "completion_tokens")
            self._usage = usage if usage.total else self._usage
        for choice in event.get("choices") or ():
            self._take(choice.get("delta") or {})
            self._reason = text(choice.get("finish_reason")) or self._reason
            if choice.get("error"):
                self._fail(choice["error"])

    def _take(self, delta: JsonObject) -> None:
        details = delta.get("reasoning_details") or ()
        for name in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(name), str) and thought:
                self._thought_field = name
                self._think(thought)
                break  # some servers send the same text under both
        else:
            if thought := "".join(text(d.get("text") or d.get("summary")) for d in details):
                self._think(thought)
        for detail in details:
            self._add_detail(detail)
        self._declined |= bool(delta.get("refusal"))
        content = delta.get("content") or delta.get("refusal")
        for part in content if isinstance(content, list) else ({"text": content},):
            for piece in part.get("thinking") or ():  # Mistral's form
                self._think(text(piece.get("text")))
            self._say(text(part.get("text")))
        for fragment in delta.get("tool_calls") or ():
            self._fragments.add(fragment)

    def _add_detail(self, detail: JsonObject) -> None:
        """Join the pieces of one block of text. Its signature comes with the last."""
        self._has_new_details = True
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            text(detail.get("type"))
        )
        last = self._details[-1] if self._details else {}
        is_same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if key and is_same and not last.get("signature"):
            joined = text(last.get(key)) + text(detail.get(key))
            last |= {name: value for name, value in detail.items() if value} | {key: joined}
        else:
            self._details.append(detail)

    def _think(self, piece: str) -> None:
        self._thought.append(piece)
        self._events.append(ThoughtDelta("content", 0, piece))

    def _say(self, piece: str) -> None:
        if not piece:
            return
        self._said.append(piece)
        if self._speaking:
            self._events.append(TextDelta(piece))
        elif not piece.isspace():  # templates leave blank lines before a call
            self._speaking = True
            self._end_thought()
            self._events.append(TextDelta("".join(self._said)))

    def _end_thought(self) -> None:
        if self._thought or self._has_new_details:
            opaque = self._thought_field and seal("chat", {"field": self._thought_field})
            opaque = seal("chat", {"details": self._details}) if self._details else opaque
            content = ("".join(self._thought),) if self._thought else ()
            self._events.append(ThoughtDone((), content, opaque))
            self._thought, self._has_new_details = [], False

    def _end(self) -> None:
        self._end_thought()
        if self._speaking:
            self._events.append(MessageDone("".join(self._said)))
        if any(extras := self._fragments.extras):
            self._events.append(ThoughtDone((), (), seal("chat", {"extras": extras})))
        if self._declined:
            self._finish((), self._usage, "declined", "".join(self._said))
        else:
            self._finish(self._fragments.calls, self._usage, self._reason)


@dataclass(slots=True)
class _Call:
    index: object
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: object = None
    # Before which pieces the name came again with no id, and the extra that came with it.
    heads: dict[int, object] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    @property
    def is_whole(self) -> bool:
        closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return closed and parsed(self.arguments) is not None

    def separated(self) -> list["_Call"]:
        """Split into several calls where a repeated name turns out to have begun a new one."""
        starts = [0, *(at for at in self.heads if 0 < at < len(self.pieces))]
        extra = self.extra or next(filter(None, self.heads.values()), None)
        joined = [replace(self, extra=extra)]
        if len(starts) == 1 or parsed(self.arguments) is not None:
            return joined
        parts = [
            _Call(self.index, "", self.name, self.pieces[start:stop], self.heads.get(start))
            for start, stop in pairwise([*starts, len(self.pieces)])
        ]
        # Scraps in a row come from a server that repeats its heads. An object among them is
        # nested in one broken call, and must not be run as a call of its own.
        if not all(one.is_whole or other.is_whole for one, other in pairwise(parts)):
            return joined
        parts[0].id, parts[0].extra = self.id, self.extra
        return parts


class _CallFragments:
    """Puts tool calls together from streamed fragments, whose ids and indexes may be wrong."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []

    @property
    def calls(self) -> list[ToolCall]:
        return [ToolCall(call.id, call.name, call.arguments) for call in self._begun()]

    @property
    def extras(self) -> list[object]:
        """Each call's `extra_content` (Gemini's thought signature), which must be sent back."""
        return [call.extra for call in self._begun()]

    def add(self, fragment: JsonObject) -> None:
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), as_given(fragment.get("id"))
        name, piece = text(function.get("name")), as_given(function.get("arguments"))
        call = self._continued(index, call_id, name)
        if call is None:
            call = self._begin(index, name)
        elif piece.lstrip().startswith("{") and call.is_whole:
            is_same_call = call_id == call.id if call_id else not name
            if is_same_call and call.arguments in ("{}", piece):  # a placeholder, or a recap
                call.pieces.clear()
                call.heads.clear()
            else:
                call = self._begin(index, name or call.name)
        call.id, call.name = call.id or call_id, call.name or name
        extra = fragment.get("extra_content")
        if name and not call_id and call.pieces:
            call.heads[len(call.pieces)] = extra
        else:
            call.extra = call.extra or extra
        if piece:
            call.pieces.append(piece)

    def _begun(self) -> list[_Call]:
        begun = (call for call in self._calls if call.name or call.pieces)
        return [part for call in begun for part in call.separated()]

    def _continued(self, index: object, call_id: str, name: str) -> _Call | None:
        near = [call for call in reversed(self._calls) if index in (None, call.index)]
        if not near:
            # A fragment that names nothing goes on with the last call, whatever its index.
            return self._calls[-1] if self._calls and not (call_id or name) else None
        call = next((call for call in near if call_id and call.id == call_id), near[0])
        other_id = call_id and call.id and call_id != call.id
        return None if name and call.name and (other_id or name != call.name) else call

    def _begin(self, index: object, name: str) -> _Call:
        self._calls.append(_Call(index, name=name))
        return self._calls[-1]
