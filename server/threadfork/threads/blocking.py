"""Runs the store's blocking calls off the event loop."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import anyio

from threadfork.refusal import Refusal

P = ParamSpec("P")
T = TypeVar("T")


async def blocking(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Once begun, the call runs to its end even if the task is cancelled."""
    try:
        return await anyio.to_thread.run_sync(lambda: call(*args, **kwargs))
    except OSError as error:
        raise Refusal("storage-failed", f"the thread store failed: {error}") from error
