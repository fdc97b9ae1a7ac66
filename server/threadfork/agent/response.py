"""Turns a model's stream into items, over however many attempts the response takes."""

import random
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import anyio

from threadfork import limits
from threadfork.agent.channel import (
    Channel,
    Delta,
    Failed,
    ItemCompleted,
    ItemStarted,
    Listener,
    SummaryPartAdded,
    TurnConfig,
)
from threadfork.agent.streamed_message import StreamedMessage
from threadfork.history.items import Reasoning, ToolCall, WebSearch
from threadfork.history.records import Failure, ItemDone, Usage
from threadfork.history.turns import TimedItem
from threadfork.ids import new_id, now_ms
from threadfork.models.model import (
    CutShort,
    Discarded,
    MessageDone,
    Model,
    ModelError,
    ModelEvent,
    Notice,
    Stage,
    TextDelta,
    ThoughtDelta,
    ThoughtDone,
)
from threadfork.tools.events import Warned


@dataclass(slots=True, eq=False, repr=False)
class _Open:
    """A thought that was announced and is not complete. Its text is kept in pieces, by part."""

    id: str = field(default_factory=new_id)
    at_ms: int = field(default_factory=now_ms)
    parts: dict[tuple[str, int], list[str]] = field(default_factory=lambda: defaultdict(list))

    def texts(self, channel: str) -> tuple[str, ...]:
        return tuple("".join(self.parts[key]) for key in sorted(self.parts) if key[0] == channel)


@dataclass(slots=True, eq=False, repr=False)
class _Replay:
    """After a retry, text is held back for as long as it only repeats what was shown."""

    candidates: list[str]
    held: list[str] = field(default_factory=list)
    length: int = 0

    def repeats(self, delta: str) -> bool:
        self.candidates = [text for text in self.candidates if text.startswith(delta, self.length)]
        self.held.append(delta)
        self.length += len(delta)
        return bool(self.candidates)


class Answer:
    def __init__(self, channel: Channel, origin: str, *, may_plan: bool) -> None:
        self.calls: list[ToolCall] = []  # of the present attempt; none has run
        self.usage: Usage | None = None
        self.response_id = ""
        self._channel = channel
        self._origin = origin
        self._may_plan = may_plan
        self._message: StreamedMessage | None = None
        self._thought: _Open | None = None
        self._finished: list[str] = []
        self._replay: _Replay | None = None
        self._has_spoken = False  # in the present attempt
        self._cut_by: str | None = None
        self._chars = 0

    async def take(self, events: Sequence[ModelEvent]) -> None:
        for event in events:
            match event:
                case TextDelta():
                    self._has_spoken = self._has_spoken or bool(event.text.strip())
                    if not self._replay:
                        self._say(event.text)
                    elif not self._replay.repeats(event.text):
                        self._end_replay("".join(self._replay.held))
                case ThoughtDelta():
                    self._think(event)
                case MessageDone():
                    self._has_spoken = self._has_spoken or bool(event.text.strip())
                    await self._finish_message(event)
                case ThoughtDone():
                    await self._finish_thought(event)
                case Usage():
                    self.usage = event
                case ToolCall():
                    self.calls.append(event)
                    self._chars += len(event.arguments)
                case WebSearch():
                    self._channel.emit(ItemStarted(event, began := now_ms()))
                    await self._channel.record(ItemDone(event, began))
                case CutShort():
                    self._cut_by = event.cause
                case Discarded():
                    self._discard()
                case Notice():
                    self._channel.warn_once(event.text)
        if self._chars > limits.ANSWER_CHARS:
            raise ModelError(Failure(f"the model's answer passed {limits.ANSWER_CHARS} characters"))
        await self._channel.room()

    def note_id(self, response_id: str) -> None:
        self.response_id = response_id

    def begin_attempt(self) -> None:
        """A later attempt may say again what an earlier one did."""
        self.calls, self.usage, self._has_spoken, self._cut_by = [], None, False, None
        if self._thought:
            empty = TimedItem(Reasoning(self._thought.id), self._thought.at_ms, now_ms())
            self._channel.emit(ItemCompleted(empty))
            self._thought = None
        self._expect_replay()

    def check(self) -> None:
        """Raise ModelError if the response gave neither words nor a call. Warn if it was cut."""
        if self._cut_by and self._has_spoken:
            self._channel.emit(Warned(f"The model's answer was cut short: {self._cut_by}."))
        elif self._cut_by:
            advice = "Raise `max_output_tokens`, lower the effort, or ask for less at a time."
            raise ModelError(Failure(f"The model gave no answer: {self._cut_by}. {advice}"))
        elif not (self._has_spoken or self.calls):
            message = "The model gave an empty answer. Try again, or choose another model."
            raise ModelError(Failure(message, "bad_answer"), "answer")

    @property
    def tokens(self) -> int:
        """An estimate of what the model has made."""
        return -(-self._chars // limits.BYTES_PER_TOKEN)

    def _discard(self) -> None:
        if self._message:
            self._message.withdraw()
            self._message = None
        self.begin_attempt()

    async def close(self) -> None:
        """Keep whatever is still open: the user has seen those words."""
        self._replay = None
        if self._thought:
            await self._finish_thought(ThoughtDone((), (), None))
        if self._message:
            await self._finish_message(MessageDone(""))

    def _say(self, text: str) -> None:
        if not text:
            return
        self._message = self._message or StreamedMessage(self._channel, may_plan=self._may_plan)
        self._message.add(text)
        self._chars += len(text)

    def _think(self, delta: ThoughtDelta) -> None:
        thought = self._open_thought()
        if delta.channel == "summary" and ("summary", delta.index) not in thought.parts:
            self._channel.emit(SummaryPartAdded(thought.id, delta.index))
        thought.parts[delta.channel, delta.index].append(delta.text)
        self._chars += len(delta.text)
        self._channel.emit(Delta(thought.id, delta.channel, delta.index, delta.text))

    def _open_thought(self) -> _Open:
        if self._thought is None:
            self._thought = _Open()
            self._channel.emit(ItemStarted(Reasoning(self._thought.id), self._thought.at_ms))
        return self._thought

    def _expect_replay(self) -> None:
        shown = [*self._finished, *([self._message.text] if self._message else [])]
        self._replay = _Replay(shown) if shown else None

    def _end_replay(self, text: str) -> None:
        self._replay = None
        if self._message and not text.startswith(self._message.text):
            self._message.withdraw()
            self._message = None
        self._catch_up(text)

    def _catch_up(self, text: str) -> None:
        """Stream the part of `text` that no delta brought."""
        shown = self._message.text if self._message else ""
        if text.startswith(shown):
            self._say(text[len(shown) :])

    async def _finish_message(self, done: MessageDone) -> None:
        if self._replay and done.text in self._finished:
            self._expect_replay()
            return
        if self._replay:
            self._end_replay(done.text or "".join(self._replay.held))
        self._catch_up(done.text)
        if message := self._message:
            await message.finish(whole := done.text or message.text, done.phase)
            self._finished.append(whole)
            self._message = None

    async def _finish_thought(self, done: ThoughtDone) -> None:
        if not (self._thought or done.summary or done.content or done.opaque):
            return
        thought = self._open_thought()
        summary = done.summary or thought.texts("summary")
        content = done.content or thought.texts("content")
        item = Reasoning(thought.id, summary, content, done.opaque, done.opaque and self._origin)
        await self._channel.record(ItemDone(item, thought.at_ms))
        self._thought = None


T = TypeVar("T")


async def with_retries(
    model: Model, turn_config: TurnConfig, channel: Listener, attempt: Callable[[], Awaitable[T]]
) -> T:
    failures: Counter[Stage] = Counter()
    while True:
        try:
            return await attempt()
        except ModelError as error:
            if error.retry is None or (error.wait or 0) > limits.RETRY_ASKED_SECONDS:
                raise
            failures[error.retry] += 1
            if failures[error.retry] > min(model.retries(error.retry), limits.RETRIES_MAX):
                raise
            wait = wait_before_retry(error, failures.total(), patient=not turn_config.has_fallback)
            channel.emit(Failed(error.failure, will_retry=True))
        await anyio.sleep(wait)


def wait_before_retry(error: ModelError, failures: int, *, patient: bool) -> float:
    """The seconds that the provider asked for, or a backoff if that was too short before."""
    if error.wait is not None and (failures == 1 or not error.wait):
        return error.wait
    backoff = limits.RETRY_BASE_SECONDS * 2.0 ** (failures - 1)
    if patient and error.failure.kind in ("rate_limit", "overloaded"):
        backoff = limits.RETRY_BUSY_SECONDS * 3.0 ** (failures - 1)
    return max(error.wait or 0, min(backoff, limits.RETRY_MAX_SECONDS) * random.uniform(0.8, 1.0))
