"""Prepares the paths that a sandbox must create, hold in place or keep free.

Only what exists can be mounted, so an empty folder, a placeholder, stands in for a protected path
that is missing. Removing it also removes its mounts, in every sandbox. So each command holds a
shared lock on it, and the last to finish, in whichever server, removes it.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from threadfork import limits
from threadfork.config.permissions import Access
from threadfork.system.locks import lock_file
from threadfork.tools.bounds import with_parents
from threadfork.tools.file_access import FileAccess

_MARK = stat.S_ISVTX  # the sticky bit tells ours from a user's, also after a crash


def boundaries(files: FileAccess) -> dict[Path, Access]:
    """The entries that differ from the folder around them, outermost first."""
    differing = (
        (path, access)
        for path, access in files.entries.items()
        if access != (files.at(path.parent) if path.parent != path else "deny")
    )
    return dict(sorted(differing, key=lambda entry: len(entry[0].parts)))


def make_roots(files: FileAccess) -> None:
    """Make each writable folder that is missing, or it could not be granted."""
    for path, access in files.entries.items():
        if access == "write":
            with suppress(OSError):  # it is a file, or it cannot be made and so is not granted
                path.mkdir(parents=True, exist_ok=True)


def vacancies(files: FileAccess) -> dict[Path, Access]:
    """The reserved paths that a command could create, or the first missing step to each."""
    steps = ((first_missing(path), files.at(path)) for path in files.reserved)
    return {
        path: access
        for path, access in steps
        # A root that is a file cannot be swapped for a folder, so nothing can appear below it.
        if files.at(path.parent) == "write" and files.entries.get(path) != "write"
    }


def anchors(files: FileAccess) -> list[Path]:
    """The writable folders that must keep their names, or what is below them could be swapped."""
    held = (
        path for path in (*files.entries, *files.links, *files.blanked) if os.path.lexists(path)
    )
    above = {folder for path in held for folder in with_parents(path) if folder not in files.links}
    return sorted(
        f for f in above if files.at(f) == files.at(f.parent) == "write" and f != f.parent
    )


def first_missing(path: Path) -> Path:
    """The path itself if its folder exists, and else the outermost step to it that does not."""
    while not os.path.isdir(path.parent):
        path = path.parent
    return path


@contextmanager
def reserved(path: Path) -> Iterator[None]:
    """Keep a placeholder at a missing path while the block runs."""
    descriptor = _hold(path)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):  # it is in use, or the user has filled it
                lock_file(descriptor, timeout=0)
                path.rmdir()
            os.close(descriptor)


def _is_placeholder(found: os.stat_result) -> bool:
    return bool(found.st_mode & _MARK) and stat.S_ISDIR(found.st_mode)


def _hold(path: Path) -> int | None:
    """Make or share a placeholder, and return its locked descriptor. None if none is needed."""
    for _ in range(limits.PLACEHOLDER_ATTEMPTS):
        try:
            path.mkdir(0o700 | _MARK)
        except FileExistsError:
            pass
        except OSError as error:
            # The owner of a folder could give itself the permission that we lack.
            foreign = error.errno == errno.EACCES and path.parent.stat().st_uid != os.getuid()
            if foreign or error.errno == errno.EROFS:
                return None
            raise
        with suppress(FileNotFoundError, BlockingIOError):  # another server is removing it
            return _lock(path) if _is_placeholder(path.lstat()) else None
    raise OSError(errno.EBUSY, "cannot be protected, because it is locked", str(path))


def _lock(path: Path) -> int:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    try:
        lock_file(descriptor, shared=True, timeout=0)
        if not os.path.samestat(os.fstat(descriptor), path.lstat()):
            raise FileNotFoundError(path)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
