"""What the agent asks of a model, and what a model streams back."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from threadfork import limits
from threadfork.config.web_search import WebSearchOptions
from threadfork.history.items import Entry, ToolCall, WebSearch
from threadfork.history.records import Failure, Usage
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.models.catalogue import Facts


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
    facts: Facts = field(default_factory=Facts)
    tokens: Callable[[], int] = int  # estimates its size
    may_cut: bool = True  # whether parts of it may be left out if it is too long
    is_last_resort: Callable[[], bool] = bool  # whether no compaction could shorten it
    may_guess: Callable[[], bool] = bool  # whether to guess the cause of an unexplained refusal
    web_search: WebSearchOptions | None = None
    note_id: Callable[[str], object] = str  # is given the provider's id for the response
    # These are set by `recovery.fitted`.
    refused: frozenset[str] = frozenset()
    output_room: int | None = None
    wants_json: bool = False  # even if it has no schema

    def max_tokens(self, wanted: int | None) -> int | None:
        """A limit on the response that fits the model, and what is left of its window."""
        if wanted is None:
            return None
        window = self.facts.window
        left = window and max(window - self.tokens() * 21 // 20, limits.LEAST_OUTPUT_TOKENS)
        return min(filter(None, (wanted, self.facts.max_output, self.output_room, left)))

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


@dataclass(frozen=True, slots=True)
class Discarded:
    """Take back the message, the thought and the calls that are not complete yet."""


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that the user should know of the request, such as what was left out."""

    text: str


ModelEvent = (
    TextDelta
    | MessageDone
    | ThoughtDelta
    | ThoughtDone
    | ToolCall
    | WebSearch
    | Usage
    | CutShort
    | Discarded
    | Notice
)
"""A ToolCall comes whole, with its id and arguments as the model gave them, however wrong."""

OnEvents = Callable[[Sequence[ModelEvent]], Awaitable[None]]
Stage = Literal["request", "stream", "answer"]

UNEXPLAINED = ("bad_request", "image", "reasoning")
"""The kinds of failure that blame something in the request, when no mend has found it."""


class ModelError(Exception):
    """`retry` names the stage whose retries apply; None means that trying again is no use."""

    def __init__(
        self, failure: Failure, retry: Stage | None = None, wait: float | None = None
    ) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.retry = retry
        self.wait = wait
        self.words = ""  # all that the provider said, to be matched. It may hold a secret


class Model(Protocol):
    def retries(self, stage: Stage) -> int: ...

    async def respond(self, request: ModelRequest, on_events: OnEvents) -> None:
        """Stream one whole response, in batches of what has arrived, or raise ModelError."""
