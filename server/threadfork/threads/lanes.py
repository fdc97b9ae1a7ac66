"""Work on one thread happens in the order of its arrival; other threads do not wait for it."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio


class Lanes:
    def __init__(self) -> None:
        self._locks: dict[str, anyio.Lock] = {}
        self._users: Counter[str] = Counter()

    @asynccontextmanager
    async def enter(self, thread_id: str) -> AsyncIterator[None]:
        if thread_id not in self._locks:
            self._locks[thread_id] = anyio.Lock(fast_acquire=True)
        self._users[thread_id] += 1
        try:
            async with self._locks[thread_id]:
                yield
        finally:
            self._users[thread_id] -= 1
            if not self._users[thread_id]:
                del self._users[thread_id], self._locks[thread_id]
