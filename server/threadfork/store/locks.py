"""The store's locks between processes: writers, pins, moves, imports and deletes.

Most are single bytes of the home's `locks` file, so a thousand loaded threads need one descriptor.
"""

import os
import threading
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.system import disk
from threadfork.system.locks import (
    HELD_ELSEWHERE,
    Lock,
    is_byte_locked,
    lock_byte,
    share_byte,
    unlock_byte,
)

_MOVES = 0


class Locks:
    """The locks that this process holds in one home."""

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
            lock_byte(fd, _byte(thread_id), wait=False)
        except OSError as error:
            if error.errno not in HELD_ELSEWHERE:
                raise
            message = f"thread {thread_id} already has an active writer"
            raise Refusal("thread-has-writer", message) from None

    def release(self, thread_id: str) -> None:
        if self._fd is not None:
            unlock_byte(self._fd, _byte(thread_id))

    def claimed_elsewhere(self, thread_id: str) -> bool:
        return self._held_elsewhere(_byte(thread_id))

    def pin(self, family_id: str) -> None:
        """Tell other processes that a fork which they cannot see needs this family's files."""
        with self._fd_mutex, suppress(OSError):  # a read-only home, where nothing is deleted
            self._pins[_pin_byte(family_id)] += 1
            share_byte(self._descriptor(), _pin_byte(family_id))

    def unpin(self, family_id: str) -> None:
        byte = _pin_byte(family_id)
        with self._fd_mutex:
            self._pins[byte] -= 1
            if not self._pins[byte]:
                del self._pins[byte]
                if self._fd is not None:
                    unlock_byte(self._fd, byte)

    def pinned_elsewhere(self, family_id: str) -> bool:
        return self._held_elsewhere(_pin_byte(family_id))

    def no_deletes(self) -> AbstractContextManager[None]:
        """Hold this from choosing a record or a blob until the line that names it is written."""
        return self._home_lock(shared=True)

    def deleting(self) -> AbstractContextManager[None]:
        return self._home_lock(shared=False)

    @contextmanager
    def no_moves(self) -> Iterator[None]:
        """Keep everyone else from moving a rollout, so that a search cannot miss one."""
        with self._moves_mutex:
            try:
                fd = self._descriptor()
                lock_byte(fd, _MOVES, wait=True)
            except OSError:
                fd = None  # a read-only home, where nothing moves
            try:
                yield
            finally:
                if fd is not None:
                    unlock_byte(fd, _MOVES)

    @contextmanager
    def importing(self) -> Iterator[Callable[[str], None]]:
        """Give a function that locks a thread id against other imports, until the block ends."""
        with self._imports_mutex, ExitStack() as held:
            fd = self._descriptor()

            def lock_thread(thread_id: str) -> None:
                lock_byte(fd, byte := 2**41 + _byte(thread_id), wait=True)
                held.callback(unlock_byte, fd, byte)

            yield lock_thread

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    @contextmanager
    def _home_lock(self, *, shared: bool) -> Iterator[None]:
        with ExitStack() as held:
            with suppress(FileNotFoundError):  # no home yet, so there is nothing to delete
                held.enter_context(Lock(self._home, shared=shared, create=False))
            yield

    def _held_elsewhere(self, byte: int) -> bool:
        with self._fd_mutex:
            try:
                return is_byte_locked(self._descriptor(), byte)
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
