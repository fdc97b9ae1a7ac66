"""What the servers on one home tell each other. It holds only ids; the rollouts hold the facts."""

import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal, get_args

from threadfork import limits
from threadfork.ids import UUID_PATTERN, now_ms

Kind = Literal[
    "started",
    "renamed",
    "archived",
    "unarchived",
    "reverted",
    "deleted",
    "status",
    "removed",
    "followed",  # its writer is asked for a feed of the running turn
    "wanted",  # its writer is asked to give it up
    "kept",  # and answers that it is in use
]
_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}
_POST = rf"([0-9]{{1,16}}) (\w+) (\w+) ({UUID_PATTERN})"


class ChangeLog:
    def __init__(self, home: Path) -> None:
        self._folder = home / "bulletin"
        self.path = self._folder / "log"
        self._author = os.urandom(8).hex()
        self._file: BinaryIO | None = None
        self._unfinished = b""
        self._since_ms = 0
        self._mutex = threading.Lock()

    def folder(self) -> Path | None:
        """Make the log's folder. None if the home is read-only, or is yet to be made."""
        with suppress(OSError):
            if not self._folder.is_dir():
                self._folder.mkdir(mode=0o700, exist_ok=True)
            return self._folder
        return None

    def post(self, kind: Kind, thread_id: str) -> None:
        """Log a change. If that fails, other servers still see it in their next list."""
        with suppress(OSError):
            self.folder()
            fd = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                # The first newline ends a post that a full disk has torn.
                os.write(fd, f"\n{now_ms()} {self._author} {kind} {thread_id}\n".encode())
                if os.fstat(fd).st_size > limits.CHANGE_LOG_BYTES:
                    self.path.unlink()  # readers have it open, and finish it first
            finally:
                os.close(fd)

    def follow(self, since_ms: int) -> None:
        """Start reading the log. `news` then gives what was posted from that time on."""
        self._since_ms = since_ms
        with self._mutex, suppress(OSError):
            self._file = self.path.open("rb", buffering=0)
            stat = os.fstat(self._file.fileno())
            if stat.st_mtime_ns + limits.RACY_FOLDER_NS < since_ms * 1_000_000:
                self._file.seek(stat.st_size)  # none of it can be news

    def news(self) -> list[tuple[Kind, str]]:
        """What others have posted since the last call."""
        with self._mutex:
            *lines, self._unfinished = (self._unfinished + self._read()).split(b"\n")
            since_ms, self._since_ms = self._since_ms, 0  # a clock that is set back hides no more
        posts = filter(None, (re.fullmatch(_POST, line.decode(errors="replace")) for line in lines))
        return [
            (_KINDS[kind], thread_id)
            for at_ms, author, kind, thread_id in (post.groups() for post in posts)
            if int(at_ms) >= since_ms and author != self._author and kind in _KINDS
        ]

    def close(self) -> None:
        with self._mutex:
            if self._file:
                self._file.close()
            self._file = None

    def _read(self) -> bytes:
        data = b""
        with suppress(OSError):
            if self._file:
                is_current = os.fstat(self._file.fileno()).st_nlink > 0
                data = self._file.read()
                if is_current:
                    return data
                self._file.close()
                self._file = None
            self._file = self.path.open("rb", buffering=0)
            data += self._file.read()
        return data
