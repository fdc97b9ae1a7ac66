"""Runs generators in copies of this process, so that an import has more than one core.

Only their items come back. Whatever else one changes in memory is lost. It must not use a database
that is open here, or move or write through a descriptor that it shares with this process.
"""

import fcntl
import gc
import os
import pickle
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any, BinaryIO, NoReturn, TypeVar

from threadfork import limits

T = TypeVar("T")

_LENGTH_BYTES = 8
_STOPS = {signal.SIGINT, signal.SIGTERM, signal.SIGALRM}
_WATCH_SECONDS = 0.05
_is_copy = False


class Lost(Exception):
    """A copy failed or was killed. Do the rest here, and so meet the cause if that lasts."""


@contextmanager
def running(shares: Iterable[Iterable[T]]) -> Iterator[list[Iterator[T]]]:
    """Each share's items, which `Lost` may cut short. None at all if one cannot be started.

    No share is ever advanced in this process, and no copy outlives the block or this process.
    """
    with ExitStack() as started:
        try:
            streams = [started.enter_context(_sidecar(s)) for s in shares] if can_start() else []
        except OSError:
            started.close()
            streams = []
        yield streams


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def can_start() -> bool:
    """A process with other threads, such as a server, cannot be copied safely."""
    return threading.active_count() == 1 and cores() > 1 and not _is_copy


@contextmanager
def _sidecar(items: Iterable[T]) -> Iterator[Iterator[T]]:
    readable, writable = os.pipe()
    with open(readable, "rb") as inbox, open(writable, "wb") as outbox:
        with suppress(AttributeError, OSError):  # only Linux widens a pipe
            fcntl.fcntl(writable, fcntl.F_SETPIPE_SZ, limits.IMPORT_PIPE_BYTES)
        # Or a signal could raise in the copy before `_serve`, and unwind this process's work there.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        parent, pid = os.getpid(), None
        try:
            try:
                if (pid := os.fork()) == 0:
                    _serve(items, inbox, outbox, parent)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            outbox.close()
            yield _received(inbox)
        finally:
            if pid:
                inbox.close()
                with suppress(ProcessLookupError, ChildProcessError):  # if SIGCHLD is ignored
                    os.kill(pid, signal.SIGTERM)
                    os.waitpid(pid, 0)


def _serve(items: Iterable[object], inbox: BinaryIO, outbox: BinaryIO, parent: int) -> NoReturn:
    """Nothing else is closed or flushed on the way out: that would act on the parent's files."""
    global _is_copy
    try:
        try:
            _is_copy = True
            gc.freeze()
            inbox.close()  # so the next write fails, should a finalizer swallow the stop
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what that means
            signal.signal(signal.SIGTERM, _stop)
            signal.signal(signal.SIGALRM, lambda *_: os.getppid() == parent or _stop())
            signal.setitimer(signal.ITIMER_REAL, _WATCH_SECONDS, _WATCH_SECONDS)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
            _send_all(items, outbox)
        finally:
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
    finally:
        os._exit(0)


def _stop(*_: object) -> NoReturn:
    """Only once, so that the work can clean up."""
    for number in _STOPS:
        signal.signal(number, lambda *_: None)
    raise SystemExit


def _send_all(items: Iterable[object], outbox: BinaryIO) -> None:
    """Each after its length. A length of zero is the end."""
    for message in chain((pickle.dumps(item, pickle.HIGHEST_PROTOCOL) for item in items), [b""]):
        outbox.write(len(message).to_bytes(_LENGTH_BYTES))
        outbox.write(message)
        outbox.flush()


def _received(inbox: BinaryIO) -> Iterator[Any]:
    while len(length := inbox.read(_LENGTH_BYTES)) == _LENGTH_BYTES:
        if not (size := int.from_bytes(length)):
            return
        if len(message := inbox.read(size)) < size:
            break
        yield pickle.loads(message)
    raise Lost
