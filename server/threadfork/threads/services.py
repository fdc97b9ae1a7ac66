"""The parts of a running server that the functions behind `ThreadManager` work with."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from threadfork.history.context import ModelContext
from threadfork.models.registry import Providers
from threadfork.store.cache import Cache
from threadfork.store.store import Store
from threadfork.threads.live import LiveThreads
from threadfork.threads.settings import Configurer
from threadfork.threads.subscriptions import ClientRequests, Subscriptions
from threadfork.workspaces.service import Workspaces


class ThreadLocks:
    """A lock for each thread. Waiters get it in the order of their arrival."""

    def __init__(self) -> None:
        # Not `anyio.Lock`: a request is queued by one task, and another lets the next one pass.
        self._locks: dict[str, anyio.Semaphore] = {}
        self._users: Counter[str] = Counter()

    @asynccontextmanager
    async def holding(self, *thread_ids: str) -> AsyncIterator[None]:
        """Take these threads' locks, in sorted order so that no two callers wait for each other."""
        async with AsyncExitStack() as stack:
            for thread_id in sorted(set(thread_ids)):
                self._users[thread_id] += 1
                stack.callback(self._leave, thread_id)
                lock = self._locks.setdefault(thread_id, anyio.Semaphore(1, fast_acquire=True))
                await stack.enter_async_context(lock)
            yield

    def is_held(self, thread_id: str) -> bool:
        return thread_id in self._users

    def _leave(self, thread_id: str) -> None:
        self._users[thread_id] -= 1
        if not self._users[thread_id]:
            del self._users[thread_id], self._locks[thread_id]


@dataclass(frozen=True, slots=True)
class Services:
    store: Store
    workspaces: Workspaces
    providers: Providers
    configurer: Configurer
    threads: LiveThreads
    locks: ThreadLocks
    subscriptions: Subscriptions
    client_requests: ClientRequests
    tasks: TaskGroup  # for work that outlives its request; it is cancelled on exit
    contexts: Cache[ModelContext]  # what the model was last told, by family
