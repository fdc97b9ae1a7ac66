"""File operations on real paths that follow no link on the way.

A confined command can swap a folder for a link at any moment, and must not steer our writes by it.
"""

import errno
import fcntl
import os
import shutil
import signal
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from threadfork import limits
from threadfork.files.access import open_folder, open_real
from threadfork.system import disk

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EMLINK, errno.ENOSYS)


@contextmanager
def _parent(path: Path, *, make: bool = False) -> Iterator[int]:
    def make_folder(parent: int, name: str) -> None:
        os.mkdir(name, dir_fd=parent)

    try:
        folder = open_folder(path.parent, make_folder if make else None)
        try:
            yield folder
        finally:
            os.close(folder)
    except OSError as error:
        error.filename, error.filename2 = str(path), None
        raise


@contextmanager
def _opened(path: Path, flags: int, mode: int = 0o600) -> Iterator[int]:
    with _parent(path) as folder:
        fd = os.open(path.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=folder)
    try:
        yield fd
    finally:
        os.close(fd)


def status(path: Path) -> os.stat_result | None:
    with suppress(FileNotFoundError, NotADirectoryError), _parent(path) as folder:
        return os.stat(path.name, dir_fd=folder, follow_symlinks=False)
    return None


def is_same_file(one: Path, other: Path) -> bool:
    first, second = status(one), status(other)
    return bool(first and second and os.path.samestat(first, second))


def read_link(path: Path) -> bytes:
    with _parent(path) as folder:
        return os.fsencode(os.readlink(path.name, dir_fd=folder))


def pieces(path: Path) -> Iterator[bytes]:
    with open_real(path, "rb") as file:
        while piece := file.read(limits.MIB):
            yield piece


def make_private_folder(path: Path) -> None:
    with _parent(path) as folder:
        os.mkdir(path.name, 0o700, dir_fd=folder)


def limit_permissions(folder: Path, mode: int) -> None:
    """Take from a folder the group's and others' permissions that `mode` lacks."""
    with _opened(folder, os.O_RDONLY | os.O_DIRECTORY) as fd:
        os.fchmod(fd, stat.S_IMODE(os.fstat(fd).st_mode) & (mode | ~0o077))


def create_link(path: Path, target: bytes) -> None:
    with _parent(path) as folder:
        os.symlink(target, os.fsencode(path.name), dir_fd=folder)


def create(path: Path, data: Iterable[bytes], mode: int | None, like: Path | None = None) -> None:
    """Write a new file to disk, with the owner and the extended attributes of `like`."""
    model = status(like) if like else None
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with _opened(path, flags, 0o666 if mode is None else 0o600) as fd:
        owner = None
        if like and model and stat.S_ISREG(model.st_mode):
            owner = (model.st_uid, model.st_gid)
            _copy_attributes(like, fd)
        disk.write(fd, data, mode=mode, owner=owner)


def overwrite(path: Path, model: Path) -> None:
    """Give a file the bytes and the mode of another. It stays the same file, with all its links."""
    wanted = os.lstat(model)
    with _opened(path, os.O_WRONLY) as fd:
        os.ftruncate(fd, wanted.st_size)
        is_same_mode = os.fstat(fd).st_mode == wanted.st_mode
        disk.write(fd, pieces(model), mode=None if is_same_mode else stat.S_IMODE(wanted.st_mode))


def rename(source: Path, destination: Path) -> None:
    with _parent(destination) as to, _parent(source) as of:
        os.rename(source.name, destination.name, src_dir_fd=of, dst_dir_fd=to)


def move_in(source: Path, place: Path, *, stays: bool = False) -> None:
    """Move a file to a place that is free, or holds only empty folders. Raises FileExistsError.

    With `stays`, it is in both places afterwards.
    """
    if (found := status(place)) and stat.S_ISDIR(found.st_mode):
        remove_empty(folder for folder, _, _ in os.walk(place))
    with _parent(source) as of, _parent(place, make=True) as to:
        try:
            os.link(source.name, place.name, src_dir_fd=of, dst_dir_fd=to, follow_symlinks=False)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS or stays or status(place):
                raise
            os.rename(source.name, place.name, src_dir_fd=of, dst_dir_fd=to)
    if not stays:
        unlink(source)


def unlink(path: Path) -> None:
    with suppress(FileNotFoundError), _parent(path) as folder:
        os.unlink(path.name, dir_fd=folder)


def remove_empty(folders: Iterable[str]) -> None:
    for path in map(Path, sorted(folders, reverse=True)):
        with suppress(OSError), _parent(path) as folder:
            os.rmdir(path.name, dir_fd=folder)


def remove_tree(path: Path) -> None:
    if status(path):
        with _parent(path) as folder:
            shutil.rmtree(path.name, dir_fd=folder)


if sys.platform == "linux":
    COPIES_ATTRIBUTES = True

    def _copy_attributes(model: Path, fd: int) -> None:
        with suppress(OSError), _opened(model, os.O_RDONLY) as source:
            for name in os.listxattr(source):
                with suppress(OSError):  # some are the system's own
                    os.setxattr(fd, name, os.getxattr(source, name))

    def is_being_written(path: Path) -> bool:
        """Whether any process has the file open for writing. The kernel then grants no lease."""
        try:
            with _opened(path, os.O_RDONLY) as fd:
                fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would end the server
                fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return error.errno == errno.EAGAIN
        return False

else:
    COPIES_ATTRIBUTES = False

    def _copy_attributes(model: Path, fd: int) -> None:
        """Do nothing, because Python has no call for it here."""

    def is_being_written(path: Path) -> bool:
        return False
