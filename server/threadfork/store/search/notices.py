"""The names of the files that were written to, from Linux's inotify.

The kernel queues a notice before the write returns, so what is taken here is complete. `watchfiles`
cannot serve: it reports from a thread, some time later.
"""

import ctypes
import os
import struct
import sys
from collections import defaultdict
from contextlib import suppress

_MODIFY, _ATTRIB, _MOVED_TO, _CREATE, _OVERFLOW = 0x2, 0x4, 0x80, 0x100, 0x4000
_EVENT = struct.Struct("iIII")  # a watch, a mask, a cookie and the length of the name that follows
_READ_BYTES = 65536
# On any other, such as NFS or FUSE, a file may change without this kernel's knowledge.
_LOCAL_FILE_SYSTEMS = {
    0xEF53,  # ext2, ext3 and ext4
    0x9123683E,  # Btrfs
    0x58465342,  # XFS
    0x2FC12FC1,  # ZFS
    0xF2F52010,  # F2FS
    0x01021994,  # tmpfs
    0x794C7630,  # overlayfs
}


class Notices:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._fd = -1
        self._is_local: dict[int, bool] = {}
        if sys.platform == "linux":
            self._fd = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, folder: str) -> int | None:
        """The same number for as long as it is the same folder. None: expect no notices."""
        if self._fd < 0:
            return None
        path = os.fsencode(folder)
        mask = _MODIFY | _ATTRIB | _MOVED_TO | _CREATE
        watch: int = self._libc.inotify_add_watch(self._fd, path, mask)
        if watch >= 0 and watch not in self._is_local:
            facts = (ctypes.c_ulong * 64)()  # a `struct statfs`, which begins with the type
            self._libc.statfs(path, facts)
            self._is_local[watch] = facts[0] in _LOCAL_FILE_SYSTEMS
        return watch if self._is_local.get(watch) else None

    def take(self) -> dict[int, set[str]] | None:
        """By watch, since the last call. None if there were too many to keep."""
        names: defaultdict[int, set[str]] = defaultdict(set)
        overflowed = False
        with suppress(BlockingIOError):
            while self._fd >= 0:
                data, at = os.read(self._fd, _READ_BYTES), 0
                while at < len(data):
                    watch, mask, _, size = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + size
                    names[watch].add(os.fsdecode(data[at - size : at].rstrip(b"\0")))
                    overflowed |= bool(mask & _OVERFLOW)
        return None if overflowed else names

    def close(self) -> None:
        if self._fd >= 0:
            os.close(self._fd)
        self._fd = -1
