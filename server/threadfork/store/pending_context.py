"""News for a thread's model from someone who is not its writer. It waits for the next turn."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from threadfork.ids import is_uuid, new_id
from threadfork.system import disk


class PendingContext:
    def __init__(self, home: Path) -> None:
        self._folder = home / "inbox"

    def put(self, thread_id: str, text: str) -> None:
        disk.create(self._folder / thread_id / new_id(), text.encode(errors="replace"))

    def waiting(self, thread_id: str) -> dict[str, str]:
        """The news that waits for a thread, by name, oldest first."""
        folder = f"{self._folder}/{thread_id}"
        try:
            names = sorted(filter(is_uuid, os.listdir(folder)))
        except FileNotFoundError:
            return {}
        return {name: Path(folder, name).read_text("utf-8", "replace") for name in names}

    def discard(self, thread_id: str, names: Iterable[str]) -> None:
        for name in names:
            disk.remove(self._folder / thread_id / name)
        with suppress(OSError):  # another has come
            (self._folder / thread_id).rmdir()
