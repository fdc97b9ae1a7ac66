"""Finds and reads files without hanging on what is not one, and words the system's errors."""

import codecs
import errno
import os
import stat
from collections.abc import Iterator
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


@contextmanager
def refusing(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = _REASONS.get(error.errno or 0, "fs-failed")
        culprit = error.filename
        where = f" ({culprit})" if culprit and str(culprit) != str(path) else ""
        raise Refusal(reason, f"cannot {action} {path}: {error.strerror or error}{where}") from None
    except RecursionError:
        raise Refusal("fs-failed", f"cannot {action} {path}: it is nested too deeply") from None


def open_regular(path: Path, mode: Literal["rb", "wb"]) -> BinaryIO:
    """Opening a FIFO waits for its other end, and merely opening a device can act on it."""
    if not os.path.isfile(path) and os.path.exists(path):
        raise Refusal("not-a-file", f"path `{path}` is not a file")
    # O_NONBLOCK covers a FIFO that takes the file's place after the check.
    return open(path, mode, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK, 0o666))


def read_bounded(path: Path, most_bytes: int) -> bytes:
    if "\0" in str(path):
        raise Refusal("invalid-path", "a path cannot hold a NUL character")
    with refusing("read", path), open_regular(path, "rb") as file:
        if os.fstat(file.fileno()).st_size <= most_bytes:
            data = file.read(most_bytes + 1)  # it may grow, or misstate its size
            if len(data) <= most_bytes:
                return data
    raise Refusal("too-large", f"cannot read {path}: the limit is {most_bytes // limits.MIB} MiB")


def plain_text(data: bytes) -> str:
    """A text file's contents with LF line endings, however it was saved."""
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if utf16 else "utf-8-sig", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def up_to_repository_root(folder: Path | str) -> list[str]:
    """The folder and its parents within its repository; outside one, the folder alone."""
    passed = []
    for each in upwards(str(Path(folder))):
        passed.append(each)
        if _has_git(each):
            return passed
    return passed[:1]


def upwards(folder: str) -> Iterator[str]:
    """The folder and its parents. Each turn walks them, and `Path.parents` is slow."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def _has_git(folder: str) -> bool:
    """An empty `.git` with the sticky bit only holds the name while a confined command runs."""
    git = os.path.join(folder, ".git")
    try:
        return not os.lstat(git).st_mode & stat.S_ISVTX or bool(os.listdir(git))
    except (OSError, ValueError):
        return False
