"""Copies and deletes files. A link is never followed."""

import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_FICLONE = 0x40049409

if sys.platform == "darwin":

    def copy_file(source: str | Path, destination: str | Path) -> None:
        """Copy a file to a new path, as a clone if it can be."""
        import ctypes

        if ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(destination), 0):
            shutil.copyfile(source, destination)
        _copy_status(os.stat(source), destination)

else:

    def copy_file(source: str | Path, destination: str | Path) -> None:
        """Copy a file to a new path, as a reflink if it can be."""
        reader = os.open(source, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(reader)
            writer = os.open(destination, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            try:
                _copy_bytes(reader, writer, status.st_size)
                _copy_status(status, writer)
            finally:
                os.close(writer)
        finally:
            os.close(reader)

    def _copy_bytes(reader: int, writer: int, size: int) -> None:
        try:
            fcntl.ioctl(writer, _FICLONE, reader)
        except OSError:
            while size and (sent := os.sendfile(writer, reader, None, size)):
                size -= sent


def _copy_status(status: os.stat_result, file: int | str | Path) -> None:
    """Give a copy its original's mode and time, which build tools read."""
    os.chmod(file, status.st_mode & 0o777)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


class Folders:
    """Answers whether a path is reached through real folders only, once for each folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._real = {"": True}

    def lead_to(self, path: str) -> bool:
        parent = os.path.dirname(path)
        if parent not in self._real:
            place = f"{self._root}/{parent}"
            is_real = os.path.isdir(place) and not os.path.islink(place)
            self._real[parent] = is_real and self.lead_to(parent)
        return self._real[parent]


def parents(path: str) -> list[str]:
    """The parent folders of a relative path, outermost first."""
    return [path[:end] for end, char in enumerate(path) if char == "/"]


def copy_paths(source: Path, destination: Path, paths: Iterable[str]) -> list[str]:
    """Copy paths without replacing any, and return those that could not be copied.

    A path that has vanished meanwhile is not among them.
    """
    left: list[str] = []
    readable, writable = Folders(source), Folders(destination)
    for path in paths:
        old, new = f"{source}/{path}", f"{destination}/{path}"
        if not readable.lead_to(path):
            continue
        try:
            mode = os.lstat(old).st_mode
            if not _make_parents(source, destination, path, writable):
                left.append(path)
            elif os.path.lexists(new):
                continue
            elif stat.S_ISLNK(mode):
                os.symlink(os.readlink(old), new)
            elif stat.S_ISDIR(mode):
                os.mkdir(new, stat.S_IMODE(mode) | stat.S_IRWXU)
            elif stat.S_ISREG(mode):
                copy_file(old, new)
            else:
                left.append(path)
        except FileNotFoundError:
            if not destination.is_dir():
                raise
        except PermissionError:
            left.append(path)
    return left


def _make_parents(source: Path, destination: Path, path: str, folders: Folders) -> bool:
    if not os.path.isdir(os.path.dirname(f"{destination}/{path}")):
        for parent in parents(path):
            if not os.path.lexists(destination / parent):
                mode = stat.S_IMODE((source / parent).stat().st_mode)
                (destination / parent).mkdir(mode | stat.S_IRWXU)
            if not folders.lead_to(f"{parent}/"):
                return False
    return folders.lead_to(path)


def walk(root: Path, closed: list[str], skip: Collection[Path] = ()) -> Iterator[str]:
    """All paths but those in a `.git`, a folder before its content. Adds unreadable ones to
    `closed`."""
    skipped, waiting = set(map(str, skip)), [""]
    while waiting:
        prefix = waiting.pop()
        try:
            with os.scandir(os.path.join(root, prefix)) as listing:
                entries = list(listing)
        except PermissionError:
            closed.append(prefix or "./")
            continue
        except (FileNotFoundError, NotADirectoryError):
            continue
        for entry in entries:
            if entry.name != ".git" and entry.path not in skipped:
                yield prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{prefix}{entry.name}/")


def size_of(folder: Path) -> int:
    """Count the bytes of all files under a folder."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{parent}/{name}").st_size
    return total


def delete(folder: Path) -> None:
    """Delete a file or a folder, even one with read-only folders in it, such as a module cache."""
    if folder.is_symlink() or folder.is_file():
        folder.unlink()
        return
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(0o700)
        for parent, children, _ in os.walk(folder):
            for child in (Path(parent, name) for name in children):
                with suppress(OSError):
                    if not child.is_symlink():
                        child.chmod(0o700)
        shutil.rmtree(folder)
