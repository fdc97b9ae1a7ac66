"""Anthropic's Messages API."""

from dataclasses import dataclass, field

from threadfork.history.items import ToolCall
from threadfork.history.records import Usage
from threadfork.jsontext import JsonObject
from threadfork.providers.endpoint import Endpoint
from threadfork.providers.messages_request import body_of, text_block
from threadfork.providers.messages_thinking import Prefix
from threadfork.providers.model import MessageDone, ModelRequest, TextDelta, ThoughtDelta
from threadfork.providers.reader import CLOSED, DONE, Reader, as_given, count, text

_WHOLE = ("", "end_turn", "tool_use", "stop_sequence", "stop", "tool_calls")


def prepare(request: ModelRequest, endpoint: Endpoint) -> tuple[JsonObject, Reader]:
    body, prefix = body_of(request, endpoint.config)
    return body, _Reader(endpoint, prefix)


@dataclass(slots=True)
class _Block:
    start: JsonObject
    pieces: list[str] = field(default_factory=list)
    signature: str = ""


class _Reader(Reader):
    def __init__(self, endpoint: Endpoint, prefix: Prefix) -> None:
        super().__init__(endpoint)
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
                self._open[index] = _Block(start, signature=text(start.get("signature")))
                if start["type"] in ("text", "thinking") and start.get(start["type"]):
                    self._extend(index, start | {"type": f"{start['type']}_delta"})
            case "content_block_stop":
                self._close(index)
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                self._reason = text((event.get("delta") or {}).get("stop_reason")) or self._reason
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
                self._events.append(MessageDone(whole))
                if whole.strip():
                    self._prefix.add("assistant", text_block(whole))
            case "thinking":
                self._thought({"type": "thinking", "signature": block.signature, "thinking": whole})
            case "redacted_thinking":
                self._thought({"type": "redacted_thinking", "data": text(start["data"])})
            case "tool_use":
                call_id, arguments = as_given(start.get("id")), as_given(start.get("input"))
                self._calls.append(ToolCall(call_id, text(start.get("name")), whole or arguments))
                self._prefix.add("assistant", start)

    def _thought(self, block: JsonObject) -> None:
        self._events.append(self._prefix.thought_of(block))
        self._prefix.add("assistant", block)

    def _count(self, usage: JsonObject | None) -> None:
        """Each report holds running totals, and may leave out those that it does not change."""
        self._tokens |= {name: value for name, value in (usage or {}).items() if value}

    def _end(self) -> None:
        for index in list(self._open):
            self._close(index)
        read = count(self._tokens, "cache_read_input_tokens")
        written = count(self._tokens, "cache_creation_input_tokens")
        given = count(self._tokens, "input_tokens") + read + written
        made = count(self._tokens, "output_tokens")
        thought = count(self._tokens, "output_tokens_details", "thinking_tokens")
        usage = Usage(given, read, written, made, thought, given + made)
        self._finish(self._calls, usage, None if self._reason in _WHOLE else self._reason)
