"""The log of operations, in the home. Each operation is one file.

operations/<thread>/<operation>       it is done
operations/unfinished/<thread>        it is decided, and the thread's history has yet to follow
operations/unfinished/<thread>.draft  its files are being written

The journal that writes an operation's files also gives the draft its name, in the same step.
"""

import json
import logging
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from threadfork.history.codec import from_json
from threadfork.history.operations import Operation
from threadfork.ids import is_uuid
from threadfork.system import copying, disk

_log = logging.getLogger(__name__)


class OperationLog:
    """The operations of all threads in one home."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "operations"
        self._unfinished = self._folder / "unfinished"
        self.of_ephemeral: dict[str, list[Operation]] = {}  # which leave no file

    def of(self, thread_id: str) -> list[Operation]:
        """List a thread's operations, newest first."""
        folder = self._folder / thread_id
        stored = filter(None, (_read(folder / name) for name in _ids_in(folder)))
        return [*stored, *self.of_ephemeral.get(thread_id, ())][::-1]

    def stage(self, operation: Operation) -> list[tuple[Path, Path]]:
        """Write an operation's drafts, and return the renames that will decide it."""
        renames = [(place.with_suffix(".draft"), place) for place in self._places(operation)]
        for draft, _ in renames:
            disk.create(draft, _encoded(operation))
        return renames

    def decide(self, operation: Operation) -> None:
        """Write an operation that changes no file."""
        for place in self._places(operation):
            disk.create(place, _encoded(operation))

    def unfinished_thread_ids(self) -> list[str]:
        return _ids_in(self._unfinished)

    def unfinished(self, thread_id: str) -> Operation | None:
        return _read(self._unfinished / thread_id)

    def draft(self, thread_id: str) -> Operation | None:
        return _read(self._unfinished / f"{thread_id}.draft")

    def finish(self, operation: Operation) -> None:
        """Enter an operation in the log, now that the history has followed it."""
        thread_id = operation.thread_ids[0]
        disk.move(self._unfinished / thread_id, self._folder / thread_id / operation.id)

    def withdraw(self, thread_id: str) -> None:
        for name in (thread_id, f"{thread_id}.draft"):
            disk.remove(self._unfinished / name)

    def forget(self, thread_id: str) -> None:
        """Erase a deleted thread's log."""
        self.withdraw(thread_id)
        if os.path.isdir(self._folder / thread_id):
            copying.delete(self._folder / thread_id)

    def _places(self, operation: Operation) -> list[Path]:
        if operation.history:
            return [self._unfinished / operation.thread_ids[0]]
        return [self._folder / thread_id / operation.id for thread_id in operation.thread_ids]


def _ids_in(folder: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return sorted(filter(is_uuid, os.listdir(folder)))
    return []


def _encoded(operation: Operation) -> bytes:
    return json.dumps(asdict(operation)).encode()  # orjson cannot carry a path that is not UTF-8


def _read(file: Path) -> Operation | None:
    try:
        return from_json(Operation, json.loads(file.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError, AttributeError):
        _log.warning("the operation %s is damaged, and cannot be undone", file)
        return None
