"""Locks between processes: single bytes of one file, under the system's record locks.

Such a lock dies with its process and passes to no child, and a thousand loaded threads need one
descriptor. Linux ties it to that descriptor. Elsewhere it is the process's, and closing any other
descriptor of the file would drop it.
"""

import errno
import fcntl
import os
import struct
import sys
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.store import disk

_MOVES = 0
_HELD_ELSEWHERE = (errno.EACCES, errno.EAGAIN)


class Locks:
    def __init__(self, home: Path) -> None:
        self._path = home / "locks"
        self._fd: int | None = None
        self._fd_mutex = threading.RLock()
        self._moves_mutex = threading.Lock()

    def claim(self, thread_id: str) -> None:
        """Become the thread's one writer."""
        fd = self._descriptor()
        try:
            _lock(fd, _byte(thread_id), wait=False)
        except OSError as error:
            if error.errno not in _HELD_ELSEWHERE:
                raise
            message = f"thread {thread_id} already has an active writer"
            raise Refusal("thread-has-writer", message) from None

    def release(self, thread_id: str) -> None:
        if self._fd is not None:
            _unlock(self._fd, _byte(thread_id))

    def claimed_elsewhere(self, thread_id: str) -> bool:
        with self._fd_mutex:
            try:
                return _is_locked(self._descriptor(), _byte(thread_id))
            except OSError:
                return False

    @contextmanager
    def no_moves(self) -> Iterator[None]:
        """Keep everyone else from moving a rollout, so that a search cannot miss one."""
        with self._moves_mutex:
            try:
                fd = self._descriptor()
                _lock(fd, _MOVES, wait=True)
            except OSError:
                fd = None  # a read-only home, where nothing moves
            try:
                yield
            finally:
                if fd is not None:
                    _unlock(fd, _MOVES)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _descriptor(self) -> int:
        with self._fd_mutex:
            if self._fd is None:
                disk.make_folder(self._path.parent)
                self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            return self._fd


def _byte(thread_id: str) -> int:
    """One of 2**40 bytes: file systems refuse to seek much further."""
    return 1 + (zlib.crc32(thread_id.encode()) << 8 | int(thread_id[-2:], 16))


if sys.platform == "linux":
    _FLOCK = struct.Struct("hhqqi0q")  # type, whence, start, length, pid

    def _control(fd: int, command: int, kind: int, byte: int) -> int:
        answer = fcntl.fcntl(fd, command, _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0))
        return int(_FLOCK.unpack(answer)[0])

    def _lock(fd: int, byte: int, *, wait: bool) -> None:
        _control(fd, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, fcntl.F_WRLCK, byte)

    def _unlock(fd: int, byte: int) -> None:
        _control(fd, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)

    def _is_locked(fd: int, byte: int) -> bool:
        return _control(fd, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) != fcntl.F_UNLCK

else:

    def _lock(fd: int, byte: int, *, wait: bool) -> None:
        fcntl.lockf(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), 1, byte)

    def _unlock(fd: int, byte: int) -> None:
        fcntl.lockf(fd, fcntl.LOCK_UN, 1, byte)

    def _is_locked(fd: int, byte: int) -> bool:
        os.lseek(fd, byte, os.SEEK_SET)
        try:
            os.lockf(fd, os.F_TEST, 1)
        except OSError as error:
            return error.errno in _HELD_ELSEWHERE
        return False
