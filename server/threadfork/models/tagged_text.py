"""Takes out of an open model's text the reasoning and the tool calls that its server left there."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadfork import jsontext
from threadfork.history.items import ToolCall
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parameters_of, parsed
from threadfork.models.model import (
    CutShort,
    Discarded,
    MessageDone,
    ModelEvent,
    ModelRequest,
    TextDelta,
    ThoughtDelta,
    ThoughtDone,
    ToolSpec,
)
from threadfork.models.stream import as_given

_THOUGHT_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
}
_BAR = "\N{FULLWIDTH VERTICAL LINE}"  # in DeepSeek's tags
_CALL_TAGS = (
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<minimax:tool_call>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<|tool_call",
    f"<{_BAR}tool▁call",
)
_CALL_TAG = re.compile("|".join(map(re.escape, _CALL_TAGS)))
# How a message that is only a call in JSON begins, without its white space.
_BARE_CALLS = tuple(
    f'{fence}{start}{{"name"' for fence in ("", "```", "```json") for start in ("", "[")
)
_OPENING_CHARS = 64
_LONE_END_OF_THOUGHT = re.compile(r"(?<!`)</think>(?:\s*\n|\s*\Z)|^</think>", re.M)

_WRAPPING = re.compile(
    r"(?:\s|</?(?:minimax:)?tool_call>|</?function_calls>|</function>|</invoke>|\[TOOL_CALLS\]"
    rf"|<[|{_BAR}][\w▁]+[|{_BAR}]>)*"
)
_NAME = re.compile(
    r"<function=([\w.-]+)>|<invoke name=\"([\w.-]+)\">"
    rf"|(?:functions\.)?([\w-]+)(?::\d+)?\s*(?=\[ARGS\]|<[|{_BAR}]tool|<arg_key>|</tool_call>|{{)"
)
_BEFORE_JSON = re.compile(rf"(?:\s|\[ARGS\]|<[|{_BAR}][\w▁]+(?:begin|sep)[|{_BAR}]>)*(?={{)")
_PARAMETER = re.compile(
    r"\s*(?:<parameter(?:=| name=\")([\w.-]+)\"?>\n?(.*?)\n?</parameter>"
    r"|<arg_key>([\w.-]+)</arg_key>\s*<arg_value>(.*?)</arg_value>)",
    re.S,
)
_DECODER = json.JSONDecoder(strict=False)  # models leave raw line breaks in strings


class TagReader:
    """Passes a response's events on, with `<think>` as reasoning and tagged calls as calls.

    Text is held back only while it may be a tag. A call counts only if it names a tool that was
    offered, is not quoted as code, and the response ends well with no call of the usual kind.
    """

    def __init__(self, request: ModelRequest) -> None:
        self._tools = {tool.name: tool for tool in request.tools}
        self._bare = _BARE_CALLS if self._tools and request.output_schema is None else ()
        self._may_call = True
        self._begin()

    def _begin(self) -> None:
        self._state = "opening"  # then "thinking", "speaking" or "calling"
        self._end_tag = ""
        self._given: list[str] = []
        self._shown: list[str] = []
        self._thought: list[str] = []
        self._held = ""
        self._has_thought = False
        self._done: MessageDone | None = None  # of a message that may hold calls

    def read(self, events: Sequence[ModelEvent], *, is_last: bool) -> list[ModelEvent]:
        read: list[ModelEvent] = []
        for event in events:
            if self._done and isinstance(event, TextDelta | MessageDone):
                read += self._settle()
            if isinstance(event, TextDelta):
                read += self._feed(event.text)
            elif isinstance(event, MessageDone):
                read += self._end_message(event)
            else:
                self._may_call &= not isinstance(event, ToolCall | CutShort | Discarded)
                if isinstance(event, Discarded):
                    self._begin()
                elif isinstance(event, ToolCall):  # gpt-oss runs on: `name<|channel|>commentary`
                    event = replace(event, name=event.name.partition("<|")[0] or event.name)
                read.append(event)
        if is_last and self._given and not self._done:
            read += self._end_message(MessageDone(""))
        return [*read, *self._settle()] if is_last and self._done else read

    def _feed(self, piece: str) -> Iterator[ModelEvent]:
        self._given.append(piece)
        self._held += piece
        while self._state in ("opening", "thinking"):
            before = self._state
            if before == "thinking":
                yield from self._think()
            else:
                self._open()
            if self._state == before:
                return
        while self._state == "speaking" and self._held:
            tag = _CALL_TAG.search(self._held) if self._tools else None
            if not tag:
                yield from self._show(
                    _before_partial(self._held, _CALL_TAGS if self._tools else ())
                )
                return
            yield from self._show(tag.start())
            if _is_in_code("".join(self._shown)):
                yield from self._show(len(tag[0]))
            else:
                self._state = "calling"

    def _open(self) -> None:
        start = self._held.lstrip()
        squeezed = "".join(start[:_OPENING_CHARS].split())
        if tag := next((tag for tag in _THOUGHT_TAGS if start.startswith(tag)), None):
            self._state, self._end_tag = "thinking", _THOUGHT_TAGS[tag]
            self._held, self._has_thought = start.removeprefix(tag), True
        elif squeezed.startswith(self._bare):
            self._state = "calling"
        elif not any(each.startswith(squeezed) for each in (*_THOUGHT_TAGS, *self._bare)):
            self._state, self._held = "speaking", start if self._has_thought else self._held

    def _think(self) -> Iterator[ModelEvent]:
        thought, ended, rest = self._held.partition(self._end_tag)
        if not ended:
            at = _before_partial(thought, (self._end_tag,))
            thought, rest = thought[:at], thought[at:]
        self._held = rest
        if thought := thought if self._thought else thought.lstrip():
            self._thought.append(thought)
            yield ThoughtDelta("content", 0, thought)
        if ended:
            if self._thought:
                yield ThoughtDone((), ("".join(self._thought).strip(),), None)
            self._state, self._thought = "opening", []

    def _show(self, length: int) -> Iterator[ModelEvent]:
        piece, self._held = self._held[:length], self._held[length:]
        if piece:
            self._shown.append(piece)
            yield TextDelta(piece)

    def _end_message(self, done: MessageDone) -> Iterator[ModelEvent]:
        given = "".join(self._given)
        if done.text.startswith(given):
            yield from self._feed(done.text[len(given) :])
        elif done.text and not self._has_thought and self._state != "calling":
            self._begin()  # the deltas said something else, and the whole text stands
            yield done
            return
        if self._state == "thinking":  # it never ended
            self._held += self._end_tag
            yield from self._think()
        self._done = done
        if self._state != "calling":
            yield from self._settle()

    def _settle(self) -> Iterator[ModelEvent]:
        """End the message, with the calls in what was held back."""
        calls: list[ToolCall] = []
        if self._state == "calling" and self._may_call:
            calls, rest = _calls_in(self._held, self._tools)
            line = "".join(self._shown).rpartition("\n")[2]
            if rest and (line.strip() or not _CALL_TAG.match(self._held)):
                calls = []  # it stands inside a sentence, so the model only speaks of it
            self._held = rest if calls else self._held
        if self._held.strip() or not (calls or self._has_thought):
            yield from self._show(len(self._held))
        text = "".join(self._shown)
        end = None if self._has_thought else _LONE_END_OF_THOUGHT.search(text)
        if end and "<think>" not in text and not _is_in_code(text[: end.start()]):
            yield Discarded()  # the chat template opened the thought, so it was taken for text
            yield ThoughtDone((), (text[: end.start()].strip(),), None)
            text = text[end.end() :].lstrip()
        if self._done and (text or not (calls or self._has_thought)):
            yield replace(self._done, text=text.rstrip() if calls else text)
        yield from calls
        self._begin()


def _before_partial(text: str, tags: Sequence[str]) -> int:
    """The length of the text without an end that may be the start of a tag."""
    at = max(text.rfind("<"), text.rfind("["))
    return at if at >= 0 and any(tag.startswith(text[at:]) for tag in tags) else len(text)


def _is_in_code(before: str) -> bool:
    line = before.rpartition("\n")[2]
    return bool(before.count("```") % 2 or line.count("`") % 2) or line.lstrip().startswith(">")


def _calls_in(text: str, tools: dict[str, ToolSpec]) -> tuple[list[ToolCall], str]:
    """The calls that a text begins with, and the text after them."""
    if fenced := re.fullmatch(r"\s*```(?:json)?(.*)```\s*", text, re.S):
        text = fenced[1]
    calls: list[ToolCall] = []
    rest = text
    while rest := rest[len(_wrapping(rest)) :]:
        try:
            found, length = _next_calls(rest, tools)
        except (ValueError, LookupError, TypeError, RecursionError):
            break
        calls, rest = calls + found, rest[length:]
    return calls, rest


def _wrapping(text: str) -> str:
    found = _WRAPPING.match(text)
    return found[0] if found else ""


def _next_calls(text: str, tools: dict[str, ToolSpec]) -> tuple[list[ToolCall], int]:
    """Read one call, or one JSON list of them. Raises if it is none, or its tool is unknown."""
    if not (head := _NAME.match(text)):
        value, end = _DECODER.raw_decode(text)
        return [
            _from_json(each, tools) for each in (value if type(value) is list else [value])
        ], end
    tool, end = tools[head[head.lastindex or 0]], head.end()
    arguments: JsonObject = {}
    if gap := _BEFORE_JSON.match(text, end):
        arguments, end = _DECODER.raw_decode(text, gap.end())
    while found := _PARAMETER.match(text, end):
        name, value, end = found[1] or found[3], found[2] or found[4] or "", found.end()
        schema = parameters_of(tool)["properties"].get(name)
        is_text = isinstance(schema, dict) and "string" in str(schema.get("type"))
        arguments[name] = value if is_text or parsed(value) is None else parsed(value)
    if not gap and not re.match(r"\s*(</(function|invoke|tool_call)>|\Z)", text[end:]):
        raise ValueError("a parameter is not closed")
    return [ToolCall("", tool.name, jsontext.dumps(arguments).decode())], end


def _from_json(call: JsonObject, tools: dict[str, ToolSpec]) -> ToolCall:
    name = tools[call["name"]].name
    if call.keys() - {"name", "arguments", "parameters", "id", "type"}:
        raise ValueError("it describes a tool, and does not call it")
    return ToolCall("", name, as_given(call.get("arguments", call.get("parameters", {}))))
