"""What the agent asks of a model, and what a model streams back."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from threadfork.history.items import Entry, ToolCall
from threadfork.history.records import Failure, Usage
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str  # letters, digits, `_` and `-`, at most 64: what every API accepts
    description: str
    parameters: JsonObject  # a JSON Schema
    finds: Sequence["ToolSpec"] = ()  # of a tool that searches for others: all that it can find


@dataclass(frozen=True, slots=True)
class ModelRequest:
    settings: Settings
    context: Sequence[Entry]
    cache_key: str
    output_schema: JsonObject | None = None
    tools: Sequence[ToolSpec] = ()

    @property
    def service_tier(self) -> str | None:
        """Codex's clients have their own words for two of OpenAI's tiers."""
        tier = self.settings.service_tier
        return {"fast": "priority", "default": None}.get(tier or "", tier)


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class MessageDone:
    text: str
    phase: str | None = None


@dataclass(frozen=True, slots=True)
class ThoughtDelta:
    channel: Literal["summary", "content"]
    index: int
    text: str


@dataclass(frozen=True, slots=True)
class ThoughtDone:
    summary: tuple[str, ...]
    content: tuple[str, ...]
    opaque: str | None


@dataclass(frozen=True, slots=True)
class CutShort:
    """The model stopped before it was done. What it said so far stands."""

    cause: str


ModelEvent = TextDelta | MessageDone | ThoughtDelta | ThoughtDone | ToolCall | Usage | CutShort
"""A ToolCall comes whole, with its id and arguments as the model gave them, however wrong."""

OnEvents = Callable[[Sequence[ModelEvent]], Awaitable[None]]
Stage = Literal["request", "stream"]


class ModelError(Exception):
    """`retry` names the stage whose retries apply; None means that trying again is no use."""

    def __init__(
        self, failure: Failure, retry: Stage | None = None, wait: float | None = None
    ) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.retry = retry
        self.wait = wait


class Model(Protocol):
    def retries(self, stage: Stage) -> int: ...

    async def respond(self, request: ModelRequest, on_events: OnEvents) -> None:
        """Stream one whole response, in batches of what has arrived, or raise ModelError."""
