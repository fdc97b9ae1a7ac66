"""Opens files without hanging on what is not one, and words the system's errors."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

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
    if path.exists() and not stat.S_ISREG(path.stat().st_mode):
        raise Refusal("not-a-file", f"path `{path}` is not a file")
    # O_NONBLOCK covers a FIFO that takes the file's place after the check.
    return open(path, mode, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK, 0o666))
