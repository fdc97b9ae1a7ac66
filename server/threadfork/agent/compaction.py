"""When to compact a thread, and what is stored in place of all that the model was told."""

from collections.abc import Iterable, Sequence
from typing import Literal

from threadfork import jsontext, limits
from threadfork.agent.channel import Channel, ItemCompleted, ItemStarted
from threadfork.agent.instructions import preamble
from threadfork.agent.summarizing import Summarizer, transcript_of
from threadfork.agent.turn_config import TurnConfig
from threadfork.history.actions import Compaction
from threadfork.history.context import last_request, model_context, standing_context
from threadfork.history.entries import entry_bytes, entry_of, text_bytes
from threadfork.history.items import Entry, Message
from threadfork.history.parts import Text
from threadfork.history.records import (
    Body,
    Compacted,
    Context,
    Failure,
    ItemDone,
    Record,
    TokensUsed,
    Usage,
)
from threadfork.history.totals import counted_in, latest_tokens
from threadfork.history.turns import TimedItem
from threadfork.ids import new_id, now_ms
from threadfork.models.model import Model, ModelError

Reason = Literal["manual", "auto-threshold", "overflow-retry"]


def is_due(turn_config: TurnConfig, channel: Channel) -> bool:
    """Not if the size is mostly what a compaction keeps: each step would then take another."""
    history = channel.history
    if channel.must_compact:
        return has_room_to_gain(history)
    if turn_config.compact_at is None:
        return False
    size = counted_in(history) or _estimate(turn_config, model_context(history, origin=""))
    if size < turn_config.compact_at or not _has_grown(history):
        return False
    # What is kept can only be estimated, and a provider may count less than the estimate does.
    size = max(size, _estimate(turn_config, model_context(history, origin="")))
    return (
        size - _estimate(turn_config, _kept(history))
    ) * 100 >= size * limits.COMPACT_GAIN_PERCENT


def has_room_to_gain(history: Sequence[Record]) -> bool:
    return len(model_context(history, origin="")) > len(_kept(history))


async def compact(model: Model, turn_config: TurnConfig, channel: Channel, reason: Reason) -> None:
    """Raises ModelError, having changed nothing, if no useful summary comes."""
    item, began = Compaction(new_id()), now_ms()
    channel.emit(ItemStarted(item, began))
    try:
        bodies = await _compacted(item.id, reason, model, turn_config, channel)
        await channel.record(*bodies, ItemDone(item, began))
    except BaseException:
        channel.emit(ItemCompleted(TimedItem(item, began, now_ms())))
        raise


async def _compacted(
    item_id: str, reason: Reason, model: Model, turn_config: TurnConfig, channel: Channel
) -> list[Body]:
    history = list(channel.history)  # what comes during the summary is queued, and outlives it
    context = model_context(history, origin="")
    before = max(counted_in(history) or 0, _estimate(turn_config, context))
    transcript, summarizer = transcript_of(context), Summarizer(model, turn_config, channel)
    for _ in range(limits.COMPACTION_TRIES):
        summary = await summarizer.summarize(transcript)
        after = _estimate(turn_config, [*_kept(history), Message("developer", (Text(summary),))])
        if summary and after < before:
            total = latest_tokens(history).total + summarizer.spent
            tokens = TokensUsed(Usage(input=after, total=after), total)
            request, point = last_request(history), history[-1].digest
            compacted = Compacted(item_id, reason, summary, request, before, tokens, point)
            standing = standing_context(channel.history).values()
            return [compacted, *(Context(told.entry, told.topic) for told in standing), tokens]
    tries = limits.COMPACTION_TRIES
    problem = f"in {tries} tries the model wrote no summary that is shorter than the conversation"
    if reason == "overflow-retry":
        advice = "Send less, fork from an earlier turn, or choose a model with a larger window"
        message = f"The request does not fit the model's window, and {problem}. {advice}."
        raise ModelError(Failure(message, "context_window"))
    raise ModelError(Failure(f"The thread was not compacted: {problem}."))


def _kept(history: Sequence[Record]) -> list[Entry]:
    """What a compaction leaves besides its summary."""
    kept = [told.entry for told in standing_context(history).values()]
    return [*kept, Message("user", request)] if (request := last_request(history)) else kept


def _has_grown(history: Sequence[Record]) -> bool:
    """Whether the context holds anything but the last summary, and what the next would keep."""
    request = Message("user", last_request(history))
    for record in reversed(history):
        body = record.body
        if isinstance(body, Compacted):
            break
        is_standing = isinstance(body, Context) and body.topic
        if not is_standing and entry_of(record) not in (None, request):
            return True
    return False


def _estimate(turn_config: TurnConfig, context: Iterable[Entry]) -> int:
    """The tokens of a request with this context."""
    fixed = text_bytes(turn_config.settings.base_instructions) + len(
        jsontext.dumps(turn_config.toolbox.specs())
    )
    entries = sum(map(entry_bytes, (*preamble(turn_config.settings), *context)))
    return (fixed + entries) // limits.BYTES_PER_TOKEN
