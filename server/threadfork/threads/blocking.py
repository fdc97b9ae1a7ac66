"""Runs the store's blocking calls off the event loop."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from typing import ParamSpec, TypeVar

import anyio

from threadfork import limits
from threadfork.refusal import Refusal

P = ParamSpec("P")
T = TypeVar("T")


async def blocking(call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a call in a worker thread. Once begun, it ends even if the task is cancelled."""
    began = False

    def run() -> T:
        nonlocal began
        began = True
        return call(*args, **kwargs)

    for _ in range(limits.WORKER_ATTEMPTS):
        try:
            return await anyio.to_thread.run_sync(run)
        except OSError as error:
            raise Refusal("storage-failed", f"the thread store failed: {error}") from error
        except RuntimeError:
            if began:
                raise
        await anyio.sleep(limits.WORKER_RETRY_SECONDS)  # the system allows no further thread
    raise Refusal("overloaded", "the system lets the server start no worker thread; try again")


@asynccontextmanager
async def within_blocking(context: AbstractContextManager[T]) -> AsyncIterator[T]:
    """Enter and leave a context in worker threads. It is left even if the task is cancelled."""
    value, raised = await blocking(context.__enter__), None
    try:
        yield value
    except BaseException as error:
        raised = error
        raise
    finally:
        with anyio.CancelScope(shield=True):
            await blocking(context.__exit__, type(raised) if raised else None, raised, None)


@asynccontextmanager
async def unless_set(
    event: anyio.Event, instead: Callable[[], None] | None = None
) -> AsyncIterator[anyio.CancelScope]:
    """Cancel the block if the event is set first, or call `instead` if that is given.

    The scope's `cancelled_caught` says whether the block was cut short.
    """

    async def cancel() -> None:
        await event.wait()
        (instead or scope.cancel)()

    scope, raised = anyio.CancelScope(), None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(cancel)
        try:
            with scope:
                yield scope
        except Exception as error:  # or it would come out in an exception group
            raised = error
        tasks.cancel_scope.cancel()
    if raised:
        raise raised
