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
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.system import disk

_MOVES = 0
_HELD_ELSEWHERE = (errno.EACCES, errno.EAGAIN)


class Locks:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._path = home / "locks"
        self._fd: int | None = None
        self._fd_mutex = threading.RLock()
        self._moves_mutex = threading.Lock()
        self._imports_mutex = threading.Lock()
        self._pins: Counter[int] = Counter()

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
        return self._held_elsewhere(_byte(thread_id))

    def pin(self, family_id: str) -> None:
        """Tell other processes that a fork which they cannot see needs this family's files."""
        with self._fd_mutex, suppress(OSError):  # a read-only home, where nothing is deleted
            self._pins[_pin_byte(family_id)] += 1
            _share(self._descriptor(), _pin_byte(family_id))

    def unpin(self, family_id: str) -> None:
        byte = _pin_byte(family_id)
        with self._fd_mutex:
            self._pins[byte] -= 1
            if not self._pins[byte]:
                del self._pins[byte]
                if self._fd is not None:
                    _unlock(self._fd, byte)

    def pinned_elsewhere(self, family_id: str) -> bool:
        return self._held_elsewhere(_pin_byte(family_id))

    def no_deletes(self) -> AbstractContextManager[None]:
        """Hold this from choosing a record or a blob until the line that names it is written."""
        return self._home_lock(fcntl.LOCK_SH)

    def deleting(self) -> AbstractContextManager[None]:
        return self._home_lock(fcntl.LOCK_EX)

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

    @contextmanager
    def importing(self) -> Iterator[Callable[[str], None]]:
        """Give a function that locks a thread id against other imports, until the block ends."""
        with self._imports_mutex, ExitStack() as held:
            fd = self._descriptor()

            def hold(thread_id: str) -> None:
                _lock(fd, byte := 2**41 + _byte(thread_id), wait=True)
                held.callback(_unlock, fd, byte)

            yield hold

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    @contextmanager
    def _home_lock(self, kind: int) -> Iterator[None]:
        """Each holder has its own descriptor, so the threads of one process exclude each other."""
        try:
            fd = os.open(self._home, os.O_RDONLY)
        except FileNotFoundError:  # so there is nothing to delete
            yield
            return
        try:
            fcntl.flock(fd, kind)
            yield
        finally:
            fcntl.flock(fd, fcntl.LOCK_UN)  # a child that is just starting shares the descriptor
            os.close(fd)

    def _held_elsewhere(self, byte: int) -> bool:
        with self._fd_mutex:
            try:
                return _is_locked(self._descriptor(), byte)
            except OSError:
                return False

    def _descriptor(self) -> int:
        with self._fd_mutex:
            if self._fd is None:
                disk.make_folder(self._home)
                self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            return self._fd


def _byte(thread_id: str) -> int:
    """One of 2**40 bytes: file systems refuse to seek much further."""
    return 1 + (zlib.crc32(thread_id.encode()) << 8 | int(thread_id[-2:], 16))


def _pin_byte(family_id: str) -> int:
    return 1 + 2**40 + zlib.crc32(family_id.encode())


if sys.platform == "linux":
    _FLOCK = struct.Struct("hhqqi0q")  # type, whence, start, length, pid

    def _control(fd: int, command: int, kind: int, byte: int) -> int:
        answer = fcntl.fcntl(fd, command, _FLOCK.pack(kind, os.SEEK_SET, byte, 1, 0))
        return int(_FLOCK.unpack(answer)[0])

    def _lock(fd: int, byte: int, *, wait: bool) -> None:
        _control(fd, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, fcntl.F_WRLCK, byte)

    def _share(fd: int, byte: int) -> None:
        _control(fd, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, byte)

    def _unlock(fd: int, byte: int) -> None:
        _control(fd, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, byte)

    def _is_locked(fd: int, byte: int) -> bool:
        return _control(fd, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, byte) != fcntl.F_UNLCK

else:

    def _lock(fd: int, byte: int, *, wait: bool) -> None:
        fcntl.lockf(fd, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB), 1, byte)

    def _share(fd: int, byte: int) -> None:
        fcntl.lockf(fd, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, byte)

    def _unlock(fd: int, byte: int) -> None:
        fcntl.lockf(fd, fcntl.LOCK_UN, 1, byte)

    def _is_locked(fd: int, byte: int) -> bool:
        os.lseek(fd, byte, os.SEEK_SET)
        try:
            os.lockf(fd, os.F_TEST, 1)
        except OSError as error:
            return error.errno in _HELD_ELSEWHERE
        return False
