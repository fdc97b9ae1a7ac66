"""Locks between processes: on a whole file or folder, or on one byte of a file.

Every lock here ends when its process dies.
"""

import errno
import fcntl
import os
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

HELD_ELSEWHERE = (errno.EACCES, errno.EAGAIN)  # what `lock_byte` raises if the byte is taken
_POLL_SECONDS = 0.005


def lock_file(
    fd: int,
    *,
    shared: bool = False,
    timeout: float | None = None,
    waiting: Callable[[], None] = lambda: None,
) -> None:
    """Lock an open file or folder. Raise BlockingIOError if it is still taken after `timeout`.

    With a timeout, `waiting` is called between attempts, and may raise to give up.
    """
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if timeout is None:
        return fcntl.flock(fd, kind)
    deadline = time.monotonic() + timeout
    while True:
        try:
            return fcntl.flock(fd, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise
        waiting()
        time.sleep(_POLL_SECONDS)


class Lock:
    """A lock on a file or a folder, held from construction until `close`. See `lock_file`.

    Each has its own descriptor, so the threads of one process exclude each other too. A missing
    path is made as an empty file, unless `create` is false.
    """

    def __init__(
        self,
        path: Path,
        *,
        shared: bool = False,
        create: bool = True,
        timeout: float | None = None,
        waiting: Callable[[], None] = lambda: None,
    ) -> None:
        flags = os.O_RDWR | os.O_CREAT if create and not path.is_dir() else os.O_RDONLY
        self._fd: int | None = os.open(path, flags, 0o600)
        try:
            lock_file(self._fd, shared=shared, timeout=timeout, waiting=waiting)
        except BaseException:
            os.close(self._fd)
            raise

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            # A child that is about to exec still has the descriptor, so closing is not enough.
            fcntl.flock(fd, fcntl.LOCK_UN)
            os.close(fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def one_at_a_time(folder: Path) -> Iterator[None]:
    """Lock a folder, leaving no file in it. Go on unlocked where that fails, as it does on NFS."""
    with ExitStack() as held:
        with suppress(OSError):
            if folder.is_dir():
                held.enter_context(Lock(folder, create=False))
        yield


# A lock on a byte passes to no child. Linux ties it to the descriptor. Elsewhere it belongs to the
# process, and closing any other descriptor of the same file would drop it.
if sys.platform == "linux":
    _FLOCK = struct.Struct("hhqqi0q")  # type, whence, start, length, pid

    def _control(fd: int, command: int, kind: int, byte: int) -> int:
        answer = fcntl.fcntl(fd, command, _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0))
        return int(_FLOCK.unpack(answer)[0])

    def lock_byte(fd: int, byte: int, *, wait: bool) -> None:
        _control(fd, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, fcntl.F_WRLCK, byte)

    def share_byte(fd: int, byte: int) -> None:
        _control(fd, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, byte)

    def unlock_byte(fd: int, byte: int) -> None:
        _control(fd, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)

    def is_byte_locked(fd: int, byte: int) -> bool:
        return _control(fd, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) != fcntl.F_UNLCK

else:

    def lock_byte(fd: int, byte: int, *, wait: bool) -> None:
        fcntl.lockf(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), 1, byte)

    def share_byte(fd: int, byte: int) -> None:
        fcntl.lockf(fd, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, byte)

    def unlock_byte(fd: int, byte: int) -> None:
        fcntl.lockf(fd, fcntl.LOCK_UN, 1, byte)

    def is_byte_locked(fd: int, byte: int) -> bool:
        os.lseek(fd, byte, os.SEEK_SET)
        try:
            os.lockf(fd, os.F_TEST, 1)
        except OSError as error:
            return error.errno in HELD_ELSEWHERE
        return False
