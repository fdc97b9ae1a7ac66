"""One turn: ask the model until no input is left, and again when a failure may pass."""

import random
from collections import Counter
from dataclasses import dataclass

import anyio

from threadfork import limits
from threadfork.agent.answer import Answer
from threadfork.agent.channel import Channel, Failed
from threadfork.agent.instructions import preamble
from threadfork.history.context import model_context, origin_of
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.providers.model import Model, ModelError, ModelRequest, Stage


@dataclass(frozen=True, slots=True)
class Brief:
    """What holds for the whole turn."""

    settings: Settings
    cache_key: str
    output_schema: JsonObject | None = None


async def run_turn(model: Model, brief: Brief, channel: Channel) -> None:
    """Returns when the turn is done; raises ModelError when it has failed."""
    await _respond(model, brief, channel)
    while await channel.take_input():
        await _respond(model, brief, channel)


async def _respond(model: Model, brief: Brief, channel: Channel) -> None:
    settings = brief.settings
    origin = origin_of(settings)
    answer = Answer(channel, origin)
    failures: Counter[Stage] = Counter()
    try:
        while True:
            context = [*preamble(settings), *model_context(channel.history, origin)]
            request = ModelRequest(settings, context, brief.cache_key, brief.output_schema)
            try:
                return await model.respond(request, answer.take)
            except ModelError as error:
                wait = _wait_before_retry(model, error, failures)
                if wait is None:
                    raise
                channel.emit(Failed(error.failure, will_retry=True))
            answer.retry()
            await anyio.sleep(wait)
    finally:
        with anyio.CancelScope(shield=True):
            await answer.close()


def _wait_before_retry(model: Model, error: ModelError, failures: Counter[Stage]) -> float | None:
    if error.retry is None:
        return None
    failures[error.retry] += 1
    if failures[error.retry] > min(model.retries(error.retry), limits.RETRIES_MAX):
        return None
    if error.wait is not None:
        return error.wait if error.wait <= limits.RETRY_MAX_SECONDS else None
    backoff = limits.RETRY_BASE_SECONDS * 2.0 ** (failures.total() - 1)
    return min(backoff, limits.RETRY_MAX_SECONDS) * random.uniform(0.8, 1.0)
