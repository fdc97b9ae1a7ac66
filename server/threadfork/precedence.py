"""Lets new requests go ahead of long work.

The interpreter's lock is not fair. A thread that keeps dropping it for an instant, as for a small
read or a checksum, takes it again before a waiting one has woken. A request needs it dozens of
times, and would wait for seconds. So long work pauses between its steps while a request is young.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadfork import limits

T = TypeVar("T")

_claims: dict[object, float] = {}  # of the requests in flight: when each runs out
_own: ContextVar[object] = ContextVar("claim", default=None)
_last_claimed = 0.0


@contextmanager
def claimed() -> Iterator[None]:
    """Around a request."""
    global _last_claimed
    _own.set(claim := object())
    _last_claimed = time.monotonic()
    _claims[claim] = _last_claimed + limits.PRECEDENCE_SECONDS
    try:
        yield
    finally:
        _claims.pop(claim, None)


def until_lull() -> Iterator[float]:
    """The seconds to sleep before work that can wait, and cannot give way, such as an import."""
    while (rest := _last_claimed + limits.LULL_SECONDS - time.monotonic()) > 0:
        yield rest


def waive() -> None:
    """The caller is long work, or one of a crowd, even if a request waits for it."""
    _claims.pop(_own.get(), None)


class Pace:
    """Of one piece of long work, which gets a slice of time after each pause."""

    def __init__(self) -> None:
        self._due = time.monotonic() + limits.WORK_SLICE_SECONDS

    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def naps(self) -> Iterator[float]:
        """The seconds to sleep, one after the other."""
        end = time.monotonic() + limits.WORK_PAUSE_SECONDS
        while time.monotonic() < min(end, max(_claims.copy().values(), default=0)):
            yield limits.WORK_NAP_SECONDS
        self._due = time.monotonic() + limits.WORK_SLICE_SECONDS


def giving_way(steps: Iterable[T]) -> Iterator[T]:
    """For a worker thread. Hold no lock that a small request needs."""
    pace = Pace()
    for step in steps:
        if pace.is_due():
            waive()
            time.sleep(0)  # long enough for the event loop to get the lock, and read a request
            for nap in pace.naps():
                time.sleep(nap)
        yield step
