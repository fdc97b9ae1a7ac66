"""Runs the store's blocking calls off the event loop."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import anyio

from threadfork import limits
from threadfork.refusal import Refusal

P = ParamSpec("P")
T = TypeVar("T")


async def blocking(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Once begun, the call runs to its end even if the task is cancelled."""
    return await among(None, call, *args, **kwargs)


async def among(
    workers: anyio.CapacityLimiter | None, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T:
    """As `blocking`, but in the queue of these workers, where no other request waits behind it."""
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
