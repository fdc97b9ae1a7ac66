"""Empty folders that stand in for missing protected paths: only what exists is mounted.

Removing one also removes its mounts, in every sandbox. So each command holds a shared lock on it,
and the last to finish, in whichever server, removes it.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from threadfork import limits
from threadfork.system.locks import lock_file

_MARK = stat.S_ISVTX  # the sticky bit tells ours from a user's, also after a crash


@contextmanager
def reserved(path: Path) -> Iterator[None]:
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
    """None if the path needs no placeholder."""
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
