"""Runs generators in copies of this process, so that an import has more than one core.

Only their items come back. Whatever else one changes in memory is lost, and it must not write to
a file or use a database.
"""

import fcntl
import gc
import os
import pickle
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, NoReturn, TypeVar

from threadfork import limits
from threadfork.importers.unpacking import bad_source

T = TypeVar("T")

_LENGTH_BYTES = 8


@contextmanager
def running(shares: Iterable[Iterable[T]]) -> Iterator[list[Iterator[T]]]:
    """Each share's items, and the exception that ends them. None at all if one cannot be started.

    No share is ever advanced in this process, and no copy outlives the block.
    """
    with ExitStack() as started:
        try:
            streams = [started.enter_context(_sidecar(s)) for s in shares] if _is_possible() else []
        except OSError:
            started.close()
            streams = []
        yield streams


def _is_possible() -> bool:
    """A process with other threads, such as a server, cannot be copied safely."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return threading.active_count() == 1 and (cores or 1) > 1


@contextmanager
def _sidecar(items: Iterable[T]) -> Iterator[Iterator[T]]:
    readable, writable = os.pipe()
    with open(readable, "rb") as inbox, open(writable, "wb") as outbox:
        with suppress(AttributeError, OSError):  # only Linux widens a pipe
            fcntl.fcntl(writable, fcntl.F_SETPIPE_SZ, limits.IMPORT_PIPE_BYTES)
        if (pid := os.fork()) == 0:
            _serve(items, inbox, outbox)
        try:
            outbox.close()
            yield _received(inbox)
        finally:
            with suppress(ProcessLookupError, ChildProcessError):  # if SIGCHLD is ignored
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _serve(items: Iterable[object], inbox: BinaryIO, outbox: BinaryIO) -> NoReturn:
    """Nothing else is closed or flushed on the way out: that would act on the parent's files."""

    def send(kind: str, value: object) -> None:
        message = pickle.dumps((kind, value), pickle.HIGHEST_PROTOCOL)
        outbox.write(len(message).to_bytes(_LENGTH_BYTES))
        outbox.write(message)
        outbox.flush()

    try:
        gc.freeze()
        inbox.close()  # so that the next write fails once the parent is dead
        try:
            for item in items:
                send("item", item)
        except Exception as error:
            send("error", error)
        else:
            send("end", None)
    finally:
        os._exit(0)


def _received(inbox: BinaryIO) -> Iterator[Any]:
    while size := int.from_bytes(inbox.read(_LENGTH_BYTES)):
        if len(message := inbox.read(size)) < size:
            break
        kind, value = pickle.loads(message)
        if kind == "error":
            raise value
        if kind == "end":
            return
        yield value
    raise bad_source("a process that was reading it was ended; import it again")
