"""Runs the store's blocking calls off the event loop."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import anyio

from threadfork import limits
from threadfork.providers.turnstile import Turnstile
from threadfork.refusal import Refusal

P = ParamSpec("P")
T = TypeVar("T")


async def blocking(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Once begun, the call runs to its end even if the task is cancelled."""
    return await _among(None, call, *args, **kwargs)


class Crew:
    """The workers of running turns. No other request waits in their queue."""

    def __init__(self) -> None:
        self.turnstile = Turnstile()
        self._workers = anyio.CapacityLimiter(limits.TURN_WORKERS)

    async def run(self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.turnstile.joined():
            if self.turnstile.is_crowded:
                await self.turnstile.passing()
            return await _among(self._workers, call, *args, **kwargs)


async def _among(
    workers: anyio.CapacityLimiter | None, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    began = False

    def run() -> T:
        nonlocal began
        began = True
        return call(*args, **kwargs)

    for _ in range(limits.WORKER_ATTEMPTS):
        try:
            return await anyio.to_thread.run_sync(run, limiter=workers)
        except OSError as error:
            raise Refusal("storage-failed", f"the thread store failed: {error}") from error
        except RuntimeError:
            if began:
                raise
        await anyio.sleep(limits.WORKER_RETRY_SECONDS)  # the system allows no further thread
    raise Refusal("overloaded", "the system lets the server start no worker thread; try again")
