"""Keeps a crowd of tasks from filling the event loop."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from threadfork import limits, precedence


class Turnstile:
    """Lets one task through for each round of the loop, and hardly any while a request waits."""

    def __init__(self) -> None:
        self._lock = anyio.Lock(fast_acquire=True)
        self._pace = precedence.Pace()
        self._members = 0

    @contextmanager
    def joined(self) -> Iterator[None]:
        self._members += 1
        try:
            yield
        finally:
            self._members -= 1

    @property
    def is_crowded(self) -> bool:
        return self._members > limits.CROWD

    async def passing(self) -> None:
        precedence.waive()
        async with self._lock:
            await anyio.lowlevel.checkpoint()
            for nap in self._pace.naps() if self._pace.is_due() else ():
                await anyio.sleep(nap)
