"""Durable writes. Every write to the home goes through these functions.

They call `os.open`, `os.write` and their kin directly, because the crash tests watch only those.
"""

import errno
import fcntl
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFTS = ".*.tmp"  # files that are being made, or that a crash left half made
_FS_IOC_GETVERSION = 0x80087601


def make_folder(folder: Path | str) -> None:
    if os.path.isdir(folder):
        return
    folder = Path(folder)
    make_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    sync_path(folder.parent)


def create(path: Path | str, data: bytes | Iterable[bytes]) -> None:
    """Make the file appear whole or not at all."""
    folder = os.path.dirname(path)
    make_folder(folder)
    draft = f"{folder}/{DRAFTS.replace('*', os.urandom(8).hex())}"
    try:
        with _opened(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
            write(fd, data)
        os.replace(draft, path)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        raise
    sync_path(folder)


def write(
    fd: int,
    data: bytes | Iterable[bytes],
    *,
    mode: int | None = None,
    owner: tuple[int, int] | None = None,
) -> None:
    """Write all of `data` to an open file, set its owner and mode if given, and sync it."""
    for piece in [data] if isinstance(data, bytes) else data:
        _write(fd, piece)
    if owner:
        with suppress(OSError):  # only root may give a file away
            os.fchown(fd, *owner)
    if mode is not None:  # last, because a write or a new owner clears the setuid bit
        os.fchmod(fd, mode)
    sync(fd)


def append(fd: int, data: bytes, *, durable: bool) -> None:
    """Add whole lines, or on failure nothing. A torn last line is kept, and ended first."""
    size = os.fstat(fd).st_size
    if size and os.pread(fd, 1, size - 1) != b"\n":
        data = b"\n" + data
    try:
        _write(fd, data)
        if durable:
            sync(fd)
    except OSError:
        with suppress(OSError):
            os.ftruncate(fd, size)
        raise


def move(source: Path, destination: Path) -> None:
    make_folder(destination.parent)
    if destination.exists():
        raise FileExistsError(errno.EEXIST, "another copy is in the way", str(destination))
    source.rename(destination)
    sync_path(destination.parent)
    sync_path(source.parent)


def remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        path.unlink()
        sync_path(path.parent)


def allocate(fd: int, size: int) -> None:
    """Make a file take up this much of the disk."""
    if sys.platform == "linux":
        os.posix_fallocate(fd, 0, size)
    else:
        _write(fd, bytes(max(size - os.fstat(fd).st_size, 0)))


def birth_of(folder: Path) -> int:
    """Return a number that tells a folder from an earlier one with the same inode, or else 0."""
    if sys.platform != "linux":
        return int(folder.stat().st_birthtime)
    with suppress(OSError), _opened(folder, os.O_RDONLY) as fd:
        return int.from_bytes(fcntl.ioctl(fd, _FS_IOC_GETVERSION, bytes(8)), sys.byteorder)
    return 0


def sync(fd: int) -> None:
    # On macOS, fsync leaves the data in the drive's own cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(fd, full_sync)
            return
    os.fsync(fd)


def sync_path(path: Path | str) -> None:
    with _opened(path, os.O_RDONLY) as fd:
        sync(fd)


@contextmanager
def _opened(path: Path | str, flags: int) -> Iterator[int]:
    fd = os.open(path, flags, 0o600)
    try:
        yield fd
    finally:
        os.close(fd)


def _write(fd: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(fd, view) :]
