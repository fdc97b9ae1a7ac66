"""Loads, while the client is likely to be idle, what its first requests would have to wait for."""

from collections.abc import Iterator
from contextlib import suppress

import anyio

from threadfork.models import registry
from threadfork.rpc import handlers
from threadfork.threads.manager import ThreadManager
from threadfork_protocol import methods

_DELAY_SECONDS = 0.2  # a client that starts a turn at once, or leaves, goes first
_ATTEND_SECONDS = 0.6  # news of other servers waits no longer than this for that turn
_STEP_PAUSE_SECONDS = 0.001

_COMMON = (
    methods.THREAD_START,
    methods.THREAD_RESUME,
    methods.THREAD_FORK,
    methods.THREAD_READ,
    methods.THREAD_LIST,
    methods.THREAD_TURNS_LIST,
    methods.THREAD_ITEMS_LIST,
    methods.THREAD_UNSUBSCRIBE,
    methods.TURN_START,
)


async def warm(manager: ThreadManager) -> None:
    with anyio.move_on_after(_ATTEND_SECONDS):
        await _idle(manager, _DELAY_SECONDS)
    manager.tasks.start_soon(manager.attend)
    await _idle(manager, 0)
    with suppress(Exception):  # the request that needs what failed here reports it
        for _ in _steps():  # on the event loop, since pydantic's building is not safe in threads
            await _idle(manager, _STEP_PAUSE_SECONDS)
        await anyio.to_thread.run_sync(registry.preload, manager.config.load())


async def _idle(manager: ThreadManager, seconds: float) -> None:
    """Pause, and then wait for the running turns to finish."""
    await anyio.sleep(seconds)
    await manager.idle()


def _steps() -> Iterator[None]:
    for method in _COMMON:
        method.params.model_rebuild()
        yield
    yield from handlers.loading()
