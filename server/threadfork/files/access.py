"""Opens and reads files safely, and turns the system's errors into refusals."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from threadfork import limits
from threadfork.refusal import Refusal

_REASONS = {
    errno.ENOENT: "path-not-found",
    errno.ENOTDIR: "not-a-directory",
    errno.EISDIR: "not-a-file",
    errno.EEXIST: "path-exists",
    errno.ENOTEMPTY: "directory-not-empty",
    errno.EACCES: "permission-denied",
    errno.EPERM: "permission-denied",
}
# O_PATH, where there is one, passes through a folder that may be searched but not listed.
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def refusing(action: str, path: Path) -> Iterator[None]:
    """Turn the system's errors into a Refusal that says "cannot ACTION PATH", and why."""
    try:
        yield
    except OSError as error:
        reason = _REASONS.get(error.errno or 0, "fs-failed")
        culprit = error.filename
        where = f" ({culprit})" if culprit and str(culprit) != str(path) else ""
        raise Refusal(reason, f"cannot {action} {path}: {error.strerror or error}{where}") from None
    except MemoryError:
        message = f"cannot {action} {path}: the server has too little memory"
        raise Refusal("out-of-memory", message) from None
    except RecursionError:
        raise Refusal("fs-failed", f"cannot {action} {path}: it is nested too deeply") from None


def open_regular(path: Path, mode: Literal["rb", "wb"]) -> BinaryIO:
    """Open a regular file only. A FIFO would hang, and opening a device can act on it."""
    if not os.path.isfile(path) and os.path.exists(path):
        raise Refusal("not-a-file", f"path `{path}` is not a file")
    # O_NONBLOCK covers a FIFO that takes the file's place after the check.
    return open(path, mode, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK, 0o666))


def open_real(path: Path, mode: Literal["rb"]) -> BinaryIO:
    """Open a real path that has been checked. A link that has appeared since is an error."""
    if not os.path.isfile(path) and os.path.exists(path):
        raise Refusal("not-a-file", f"path `{path}` is not a file")
    folder, flags = open_folder(path.parent), os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
    try:
        return open(os.open(path.name, flags, dir_fd=folder), mode)
    finally:
        os.close(folder)


def open_folder(path: Path, make: Callable[[int, str], None] | None = None) -> int:
    """Open a folder by its real path, following no link. `make` creates each missing part."""
    folder = os.open("/", _FOLDER)
    for name in path.parts[1:]:
        parent = folder
        try:
            try:
                folder = os.open(name, _FOLDER, dir_fd=parent)
            except FileNotFoundError:
                if make is None:
                    raise
                make(parent, name)
                folder = os.open(name, _FOLDER, dir_fd=parent)
        finally:
            os.close(parent)
    return folder


def read_bounded(path: Path, most_bytes: int, *, is_real: bool = False) -> bytes:
    """A file's bytes. With `is_real`, no link is followed on the way."""
    if "\0" in str(path):
        raise Refusal("invalid-path", "a path cannot hold a NUL character")
    with refusing("read", path), (open_real if is_real else open_regular)(path, "rb") as file:
        if os.fstat(file.fileno()).st_size <= most_bytes:
            data = file.read(most_bytes + 1)  # it may grow, or misstate its size
            if len(data) <= most_bytes:
                return data
    raise Refusal("too-large", f"cannot read {path}: the limit is {most_bytes // limits.MIB} MiB")


def absolute(what: str, path: str) -> str:
    """Make a client's path absolute, with `~` expanded. A refusal calls it `what`."""
    if "\0" in path:
        raise Refusal("invalid-input", f"{what} holds a NUL character")
    try:
        return os.path.abspath(os.path.expanduser(path))
    except FileNotFoundError:
        message = f"{what} must be an absolute path, because the server's own folder is gone"
        raise Refusal("invalid-input", message) from None
