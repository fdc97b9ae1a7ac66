"""The Chat Completions API, as OpenAI defines it and as local servers approximate it."""

from threadfork.history.records import Usage
from threadfork.jsontext import JsonObject
from threadfork.providers.chat_calls import CallFragments
from threadfork.providers.chat_request import body_of
from threadfork.providers.endpoint import Endpoint
from threadfork.providers.model import (
    MessageDone,
    ModelRequest,
    TextDelta,
    ThoughtDelta,
    ThoughtDone,
)
from threadfork.providers.reader import CLOSED, DONE, Reader, openai_usage, text
from threadfork.providers.seals import seal

_CUT_SHORT = ("length", "model_length", "content_filter")
_FAILED = ("error", "abort", "insufficient_system_resource")


def prepare(request: ModelRequest, endpoint: Endpoint) -> tuple[JsonObject, Reader]:
    return body_of(request, endpoint.config), _Reader(endpoint)


class _Reader(Reader):
    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._said: list[str] = []
        self._speaking = False
        self._thought: list[str] = []
        self._thought_field: str | None = None
        self._fragments = CallFragments()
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
            if self._reason in _FAILED:
                self._fail(choice.get("error") or f"the response ended with `{self._reason}`")

    def _take(self, delta: JsonObject) -> None:
        for field in ("reasoning_content", "reasoning"):
            if isinstance(thought := delta.get(field), str) and thought:
                self._thought_field = field
                self._think(thought)
                break  # some servers send the same text under both
        content = delta.get("content") or delta.get("refusal")
        for part in content if isinstance(content, list) else ({"text": content},):
            for piece in part.get("thinking") or ():  # Mistral's form
                self._think(text(piece.get("text")))
            self._say(text(part.get("text")))
        for fragment in delta.get("tool_calls") or ():
            self._fragments.add(fragment)

    def _think(self, piece: str) -> None:
        self._thought.append(piece)
        self._events.append(ThoughtDelta("content", 0, piece))

    def _say(self, piece: str) -> None:
        if not piece:
            return
        self._said.append(piece)
        if self._speaking:
            self._events.append(TextDelta(piece))
        elif (
            not piece.isspace()
        ):  # the blank lines that templates leave before a call are no message
            self._speaking = True
            self._end_thought()
            self._events.append(TextDelta("".join(self._said)))

    def _end_thought(self) -> None:
        if self._thought:
            opaque = self._thought_field and seal("chat", {"field": self._thought_field})
            self._events.append(ThoughtDone((), ("".join(self._thought),), opaque))
            self._thought = []

    def _end(self) -> None:
        self._end_thought()
        if self._speaking:
            self._events.append(MessageDone("".join(self._said)))
        if any(extras := self._fragments.extras):
            self._events.append(ThoughtDone((), (), seal("chat", {"extras": extras})))
        cut_by = self._reason if self._reason in _CUT_SHORT else None
        self._finish(self._fragments.calls, self._usage, cut_by)
