"""Reads a model's stream: server-sent events, and the base of each API's reader of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from threadfork import jsontext, limits
from threadfork.history.items import ToolCall
from threadfork.history.records import Usage
from threadfork.jsontext import JsonObject
from threadfork.models.endpoint import Endpoint
from threadfork.models.model import CutShort, Discarded, ModelError, ModelEvent
from threadfork.models.refusals import ending_error, is_whole, stream_error


class EventTooLarge(Exception):
    pass


class SseParser:
    """Gives each event's data. Model APIs repeat the event's name there, so it is not kept."""

    def __init__(self, max_bytes: int = limits.SSE_EVENT_BYTES) -> None:
        self._max_bytes = max_bytes
        self._partial = bytearray()
        self._data: list[bytes] = []
        self._data_bytes = 0
        self._after_cr = False
        self._first_line = True

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        split_crlf = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        chunk = chunk[1:] if split_crlf else chunk
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
            if self._first_line:
                lines[0], self._first_line = lines[0].removeprefix(b"\xef\xbb\xbf"), False
        self._partial += rest
        events = []
        for line in lines:
            if line.startswith((b"data:", b"error:")):  # the second is llama.cpp's own
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
                self._data_bytes += len(line)
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data, self._data_bytes = [], 0
        if self._data_bytes + len(self._partial) > self._max_bytes:
            raise EventTooLarge
        return events

    def finish(self) -> list[bytes]:
        """A last event that lacks its blank line, as some servers send it."""
        return self.feed(b"\n\n\n")


DONE = "[DONE]"  # the type of the event that stands for that line of a stream
CLOSED = "[CLOSED]"  # the same for the end of the stream, however it came


class Reader(ABC):
    """Translates the events of one response."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.complete = False
        self.response_id = ""
        self.error: ModelError | None = None
        self._endpoint = endpoint
        self._events: list[ModelEvent] = []

    def read(self, batch: Sequence[JsonObject]) -> list[ModelEvent]:
        for event in batch:
            if self.complete or self.error:
                break
            kind = event.get("type")
            try:
                if kind == "error" or event.get("error") or (kind is None and "message" in event):
                    self._fail(event)
                else:
                    self._translate(event)
                    if not self.response_id and "delta" not in event:
                        self.response_id = _response_id(event)
            except (LookupError, TypeError, AttributeError, ValueError):
                what = f"sent a malformed {self._endpoint.quote(str(kind or 'stream'))} event"
                self.error = ModelError(self._endpoint.failure(what, "other"))
        events, self._events = self._events, []
        return events

    @abstractmethod
    def _translate(self, event: JsonObject) -> None:
        """Add to `_events`. A value of the wrong shape may simply raise."""

    def _fail(self, error: object) -> None:
        self.error = stream_error(self._endpoint, error)

    def _finish(
        self, calls: Sequence[ToolCall], usage: Usage, reason: str, detail: str = ""
    ) -> None:
        """End the response. If it is not whole, drop its calls: any of them may be partial."""
        if is_whole(reason):
            self._events += calls
        elif error := ending_error(self._endpoint, reason, detail):
            self.error = error
            self._events += [Discarded()] if error.failure.kind == "bad_answer" else []
        else:
            dropped = ", so its tool calls were not run" if calls else ""
            self._events.append(CutShort(self._endpoint.quote(reason) + dropped))
        if usage.total:
            self._events.append(usage)
        self.complete = True


def _response_id(event: JsonObject) -> str:
    """Find the provider's id for the response, where any of the three APIs has it."""
    match event:
        case (
            {"response": {"id": str(found)}} | {"message": {"id": str(found)}} | {"id": str(found)}
        ):
            return found
    return ""


def text(value: Any) -> str:
    if isinstance(value, str | None):
        return value or ""
    raise TypeError


def as_given(value: Any) -> str:
    """A call's id or arguments, which sloppy servers send as a number or an object."""
    return text(value) if isinstance(value, str | None) else jsontext.dumps(value).decode()


def count(table: Any, *path: str) -> int:
    """The number of tokens at `path`, or 0: bad usage never fails a response."""
    for name in path:
        table = table.get(name) if isinstance(table, dict) else None
    return min(max(0, int(table)), 2**40) if isinstance(table, int | float) else 0


def openai_usage(usage: Any, given: str, made: str) -> Usage:
    """Usage on either OpenAI API. `given` and `made` are its names for input and output tokens."""
    cached = count(usage, f"{given}_details", "cached_tokens")
    counts = Usage(
        input=count(usage, given),
        cached_input=cached or count(usage, "prompt_cache_hit_tokens"),  # DeepSeek's name
        cache_write_input=count(usage, f"{given}_details", "cache_write_tokens"),
        output=count(usage, made),
        reasoning_output=count(usage, f"{made}_details", "reasoning_tokens"),
        total=count(usage, "total_tokens") or count(usage, given) + count(usage, made),
    )
    match usage:
        case {"is_byok": True}:  # with the user's own key, OpenRouter names only its fee
            pass
        case {"cost": int(dollars) | float(dollars)} if 0 <= dollars < 2**20:  # OpenRouter's bill
            return counts.costing(round(dollars * 1e9))
    return counts
