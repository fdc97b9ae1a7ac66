"""Feeds: the lines by which a running turn reaches the other servers that follow it.

A thread's feed is `feeds/<thread id>`. It exists from when another server asks for it until the
turn ends. Nothing depends on it, so a failure only costs the followers their deltas.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


class Feeds:
    def __init__(self, home: Path) -> None:
        self._folder = home / "feeds"

    def create(self, thread_id: str) -> BinaryIO | None:
        """Open a new feed for writing. The caller is the thread's writer."""
        self.discard(thread_id)
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            fd = os.open(self._folder / thread_id, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            return open(fd, "wb", buffering=0)
        return None

    def open(self, thread_id: str) -> BinaryIO | None:
        with suppress(OSError):
            return (self._folder / thread_id).open("rb")
        return None

    def discard(self, thread_id: str) -> None:
        with suppress(OSError):
            (self._folder / thread_id).unlink()


def new_lines(feed: BinaryIO) -> list[bytes]:
    """Read the whole lines that were added since the last call."""
    lines = feed.readlines()
    if lines and not lines[-1].endswith(b"\n"):
        feed.seek(-len(lines.pop()), os.SEEK_CUR)
    return lines
