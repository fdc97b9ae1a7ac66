"""Lets other threads run during a long loop."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def yielding(steps: Iterable[T], every: int = 32) -> Iterator[T]:
    """The same steps, with a yield of the GIL after every so many.

    A loop that drops the GIL for each small read takes it back before a waiting thread has woken.
    """
    for number, step in enumerate(steps, 1):
        if number % every == 0:
            time.sleep(0)
        yield step
