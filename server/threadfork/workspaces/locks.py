"""Locks between threads and processes alike. They die with their process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Lock:
    """Held from construction. Without `wait`, raises BlockingIOError if it is taken."""

    def __init__(self, path: Path, *, shared: bool = False, wait: bool = True) -> None:
        flags = os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT
        self._fd: int | None = os.open(path, flags, 0o600)
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(self._fd, kind | (0 if wait else fcntl.LOCK_NB))
        except BaseException:
            os.close(self._fd)
            raise

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            # A child that is about to exec still has the descriptor, so closing is not enough.
            fcntl.flock(fd, fcntl.LOCK_UN)
            os.close(fd)


@contextmanager
def one_at_a_time(folder: Path) -> Iterator[None]:
    """Excludes servers of other homes too, and leaves no file. NFS has no such lock."""
    lock = None
    with suppress(OSError):
        lock = Lock(folder) if folder.is_dir() else None
    try:
        yield
    finally:
        if lock:
            lock.close()
