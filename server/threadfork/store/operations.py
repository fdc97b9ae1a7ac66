"""The log of operations, in the home. Each operation is one file.

operations/<thread>/<operation>       it is done
operations/unfinished/<thread>        it is decided, and the thread's history has yet to follow
operations/unfinished/<thread>.draft  its files are being written
operations/waiting/<thread>_<id>      a merge whose summary the thread has yet to get

The journal that writes an operation's files also gives the draft its name, in the same step.
"""

import json
import logging
import os
from contextlib import suppress
from dataclasses import asdict, replace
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
        self._waiting = self._folder / "waiting"
        self.of_ephemeral: dict[str, list[Operation]] = {}  # which leave no file

    def of(self, thread_id: str) -> list[Operation]:
        """List a thread's operations, newest first."""
        folder = self._folder / thread_id
        stored = filter(None, (_read(folder / name) for name in _ids_in(folder)))
        return [*stored, *self.of_ephemeral.get(thread_id, ())][::-1]

    def stage(self, operation: Operation) -> list[tuple[Path, Path]]:
        """Write an operation's drafts, and return the renames that will decide it."""
        files = self._files(operation)
        for place, data in files.items():
            disk.create(place.with_suffix(".draft"), data)
        return [(place.with_suffix(".draft"), place) for place in files]

    def decide(self, operation: Operation) -> None:
        """Write an operation that changes no file."""
        for place, data in self._files(operation).items():
            disk.create(place, data)

    def waiting(self, thread_id: str) -> list[Operation]:
        """The merges whose summaries the thread may still lack, oldest first."""
        names = (name for name in self._waiting_names() if name.startswith(thread_id))
        stored = filter(None, (_read(self._waiting / name) for name in names))
        return [*stored, *(each for each in self.of_ephemeral.get(thread_id, ()) if each.summary)]

    def stop_waiting(self, merge: Operation) -> None:
        """Note that a merge's summary is in its thread. A kill may have kept it from a log."""
        if merge.thread_id not in self.of_ephemeral:
            (waiting, _), *entries = self._files(merge).items()
            for place, data in entries:
                if not place.exists():
                    disk.create(place, data)
            disk.remove(waiting)

    def unfinished_thread_ids(self) -> list[str]:
        waiting = (name.partition("_")[0] for name in self._waiting_names())
        return sorted({*_ids_in(self._unfinished), *waiting})

    def unfinished(self, thread_id: str) -> Operation | None:
        return _read(self._unfinished / thread_id)

    def draft(self, thread_id: str) -> Operation | None:
        return _read(self._unfinished / f"{thread_id}.draft")

    def finish(self, operation: Operation) -> None:
        """Enter an operation in the log, now that the history has followed it."""
        decided = self._unfinished / operation.thread_id
        for other_id in operation.thread_ids[:-1]:
            disk.create(self._folder / other_id / operation.id, decided.read_bytes())
        disk.move(decided, self._folder / operation.thread_id / operation.id)

    def withdraw(self, thread_id: str) -> None:
        for name in (thread_id, f"{thread_id}.draft"):
            disk.remove(self._unfinished / name)

    def forget(self, thread_id: str) -> None:
        """Erase a deleted thread's log."""
        self.withdraw(thread_id)
        for file in self._waiting.glob(f"{thread_id}_*"):
            disk.remove(file)
        if os.path.isdir(self._folder / thread_id):
            copying.delete(self._folder / thread_id)

    def _files(self, operation: Operation) -> dict[Path, bytes]:
        """The files that hold a decided operation. The first is enough to finish it."""
        if operation.history:
            return {self._unfinished / operation.thread_id: _encoded(operation)}
        files = {}
        if summary := operation.summary:  # whose text must not outlive its thread in another's log
            files[self._waiting / f"{operation.thread_id}_{operation.id}"] = _encoded(operation)
            operation = replace(operation, summary=replace(summary, heading="", text=""))
        entries = (self._folder / each / operation.id for each in operation.thread_ids)
        return files | dict.fromkeys(entries, _encoded(operation))

    def _waiting_names(self) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(n for n in os.listdir(self._waiting) if is_uuid(n.partition("_")[2]))
        return []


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
