"""Asks a model again when its failure may pass."""

import random
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from threadfork import limits
from threadfork.agent.channel import Channel, Failed
from threadfork.models.model import Model, ModelError, Stage

T = TypeVar("T")


async def with_retries(model: Model, channel: Channel, attempt: Callable[[], Awaitable[T]]) -> T:
    failures: Counter[Stage] = Counter()
    while True:
        try:
            return await attempt()
        except ModelError as error:
            wait = _wait_before_retry(model, error, failures)
            if wait is None:
                raise
            channel.emit(Failed(error.failure, will_retry=True))
        await anyio.sleep(wait)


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
