"""What the servers on one home tell each other. It holds only ids; the rollouts hold the facts."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal, get_args

from threadfork import limits
from threadfork.ids import is_uuid

Kind = Literal[
    "started", "renamed", "archived", "unarchived", "reverted", "deleted", "status", "removed"
]
_KINDS: dict[str, Kind] = {kind: kind for kind in get_args(Kind)}


class Bulletin:
    def __init__(self, home: Path) -> None:
        self.path = home / "bulletin" / "log"
        self._author = os.urandom(8).hex()
        self._file: BinaryIO | None = None
        self._unfinished = b""
        self._mutex = threading.Lock()

    def post(self, kind: Kind, thread_id: str) -> None:
        """A failure is ignored: the change stands, and others see it in their next list."""
        with suppress(OSError):
            if not self.path.parent.is_dir():
                self.path.parent.mkdir(mode=0o700, exist_ok=True)
            fd = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                # The first newline ends a post that a full disk has torn.
                os.write(fd, f"\n{self._author} {kind} {thread_id}\n".encode())
                if os.fstat(fd).st_size > limits.BULLETIN_BYTES:
                    self.path.unlink()  # readers have it open, and finish it first
            finally:
                os.close(fd)

    def follow(self) -> None:
        """What is posted from now on is news."""
        with self._mutex, suppress(OSError):
            self._file = self.path.open("rb", buffering=0)
            self._file.seek(0, os.SEEK_END)

    def news(self) -> list[tuple[Kind, str]]:
        """What others have posted since the last call."""
        with self._mutex:
            *lines, self._unfinished = (self._unfinished + self._read()).split(b"\n")
        posts = (line.decode(errors="replace").split() for line in lines)
        return [
            (_KINDS[post[1]], post[2])
            for post in posts
            if len(post) == 3 and post[0] != self._author and post[1] in _KINDS and is_uuid(post[2])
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
