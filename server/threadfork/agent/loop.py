"""One turn: ask the model and run its calls, until it is done."""

import anyio

from threadfork.agent.channel import Channel
from threadfork.agent.compaction import compact, has_room_to_gain, is_due
from threadfork.agent.instructions import preamble
from threadfork.agent.response import Answer
from threadfork.agent.retries import with_retries
from threadfork.agent.tool_calls import run_call, with_unique_ids
from threadfork.agent.turn_config import TurnConfig
from threadfork.history.context import origin_of
from threadfork.history.records import Context
from threadfork.models.model import Model, ModelError, ModelRequest


async def run_turn(
    model: Model, turn_config: TurnConfig, channel: Channel, *, pausing: bool = True
) -> bool:
    """True when the model is done; False when it pauses between steps, to be given news.

    Raises ModelError or TurnCancelled when the turn cannot go on.
    """
    while True:
        answer = await _respond_within_window(model, turn_config, channel)
        calls = with_unique_ids(answer.calls, channel.history)
        if calls:
            await channel.record(*map(Context, calls))
        if answer.usage and answer.usage.total:  # some servers send zeros for no count
            await channel.count(answer.usage)
        if calls:
            await channel.ready_for_changes()
        for call in calls:  # in order, since one may depend on what another changes
            await run_call(
                call, turn_config.toolbox, turn_config.settings, turn_config.approved, channel
            )
        if not calls or (pausing and channel.has_news):
            return not calls


async def _respond_within_window(model: Model, turn_config: TurnConfig, channel: Channel) -> Answer:
    if is_due(turn_config, channel):
        await compact(model, turn_config, channel, "auto-threshold")
    try:
        return await _respond(model, turn_config, channel)
    except ModelError as error:
        if error.failure.kind != "context_window" or not has_room_to_gain(channel.history):
            raise
    await compact(model, turn_config, channel, "overflow-retry")
    return await _respond(model, turn_config, channel)


async def _respond(model: Model, turn_config: TurnConfig, channel: Channel) -> Answer:
    """One whole response. No tool runs before it is complete, so a retry runs none twice."""
    settings, tools = turn_config.settings, turn_config.toolbox.specs()
    origin = origin_of(settings)
    answer = Answer(channel, origin)

    async def attempt() -> Answer:
        answer.begin_attempt()
        context = [*preamble(settings), *channel.context(origin)]
        request = ModelRequest(
            settings, context, turn_config.cache_key, turn_config.output_schema, tools
        )
        await model.respond(request, answer.take)
        return answer

    try:
        return await with_retries(model, channel, attempt)
    finally:
        with anyio.CancelScope(shield=True):
            await answer.close()
