"""OpenAI's Responses API, streamed and stateless: each request carries the whole context."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from threadfork.history.records import Usage
from threadfork.jsontext import JsonObject
from threadfork.providers.endpoint import Endpoint
from threadfork.providers.faults import stream_error
from threadfork.providers.model import (
    CutShort,
    MessageDone,
    ModelError,
    ModelEvent,
    ModelRequest,
    OnEvents,
    Stage,
    TextDelta,
    ThoughtDelta,
    ThoughtDone,
)
from threadfork.providers.responses_items import phase_of, to_item

if TYPE_CHECKING:
    from threadfork.providers.http import Http

PATH = "/responses"


class Responses:
    def __init__(self, http: "Http", endpoint: Endpoint) -> None:
        self._http = http
        self._endpoint = endpoint

    def retries(self, stage: Stage) -> int:
        config = self._endpoint.config
        return config.request_max_retries if stage == "request" else config.stream_max_retries

    async def respond(self, request: ModelRequest, on_events: OnEvents) -> None:
        reader = _Reader(self._endpoint)

        async def on_data(batch: Sequence[JsonObject]) -> bool:
            await on_events(reader.read(batch))
            if reader.error:
                raise reader.error
            return reader.complete

        await self._http.stream(self._endpoint, _body(request), on_data)


def _body(request: ModelRequest) -> JsonObject:
    settings = request.settings
    entries = [to_item(entry) for entry in request.context]
    body = {
        "model": settings.model,
        "instructions": settings.base_instructions,
        "input": entries,
        "stream": True,
        "store": False,
        "prompt_cache_key": request.cache_key,
    }
    summary = settings.reasoning_summary if settings.reasoning_summary != "none" else None
    # Models that do not reason reject these, so they are sent only when asked for.
    if reasoning := {k: v for k, v in (("effort", settings.effort), ("summary", summary)) if v}:
        body |= {"reasoning": reasoning, "include": ["reasoning.encrypted_content"]}
    if settings.service_tier:
        body["service_tier"] = settings.service_tier
    if request.output_schema is not None:
        shape = {"name": "output", "strict": True, "schema": request.output_schema}
        body["text"] = {"format": {"type": "json_schema", **shape}}
    return body


class _Reader:
    """Translates the events of one response."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.complete = False
        self.error: ModelError | None = None
        self._endpoint = endpoint
        self._items_done = False

    def read(self, batch: Sequence[JsonObject]) -> list[ModelEvent]:
        events: list[ModelEvent] = []
        for event in batch:
            if self.complete or self.error:
                break
            try:
                self._translate(event, events)
            except (LookupError, TypeError, AttributeError, ValueError):
                what = f"sent a malformed {self._endpoint.quote(str(event.get('type')))} event"
                self.error = ModelError(self._endpoint.failure(what, "other"))
        return events

    def _translate(self, event: JsonObject, events: list[ModelEvent]) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                events.append(TextDelta(_text(event["delta"])))
            case "response.reasoning_summary_text.delta":
                index = int(event.get("summary_index") or 0)
                events.append(ThoughtDelta("summary", index, _text(event["delta"])))
            case "response.reasoning_text.delta":
                index = int(event.get("content_index") or 0)
                events.append(ThoughtDelta("content", index, _text(event["delta"])))
            case "response.output_item.done":
                self._items_done = True
                events += _finished(event["item"])
            case "response.completed" | "response.incomplete" as kind:
                response = event.get("response") or {}
                if not self._items_done:
                    for item in response.get("output") or ():
                        events += _finished(item)
                if kind == "response.incomplete":
                    reason = (response.get("incomplete_details") or {}).get("reason")
                    events.append(CutShort(self._endpoint.quote(str(reason or "no reason given"))))
                if usage := response.get("usage"):
                    events.append(_usage(usage))
                self.complete = True
            case "response.failed":
                self.error = stream_error(self._endpoint, event["response"].get("error"))
            case "error" | None if "error" in event or "message" in event:
                self.error = stream_error(self._endpoint, event.get("error") or event)


def _finished(item: JsonObject) -> list[ModelEvent]:
    content = tuple(_text(p.get("text") or p.get("refusal")) for p in item.get("content") or ())
    match item.get("type"):
        case "message":
            return [MessageDone("".join(content), phase_of(item))]
        case "reasoning":
            summary = tuple(_text(part.get("text")) for part in item.get("summary") or ())
            return [ThoughtDone(summary, content, _text(item.get("encrypted_content")) or None)]
    return []


def _text(value: Any) -> str:
    if isinstance(value, str | None):
        return value or ""
    raise TypeError


def _usage(usage: JsonObject) -> Usage:
    def count(table: JsonObject | None, name: str) -> int:
        return min(max(0, int((table or {}).get(name) or 0)), 2**40)

    given, made = count(usage, "input_tokens"), count(usage, "output_tokens")
    return Usage(
        input=given,
        cached_input=count(usage.get("input_tokens_details"), "cached_tokens"),
        cache_write_input=count(usage.get("input_tokens_details"), "cache_write_tokens"),
        output=made,
        reasoning_output=count(usage.get("output_tokens_details"), "reasoning_tokens"),
        total=count(usage, "total_tokens") or given + made,
    )
