"""Notes each restore while it runs, so that one that a crash cut short can be finished.

A restore writes two files: first the fork that keeps the thread as it is, then the thread's revert.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from threadfork import jsontext
from threadfork.ids import is_uuid
from threadfork.system import disk


@dataclass(frozen=True, slots=True)
class Restore:
    checkpoint_id: str
    kept_id: str
    last_seq: int  # of the thread's last record before the revert


class RestoreJournal:
    def __init__(self, home: Path) -> None:
        self._folder = home / "restoring"

    def thread_ids(self) -> list[str]:
        return [path.name for path in self._folder.glob("*") if is_uuid(path.name)]

    def get(self, thread_id: str) -> Restore | None:
        """The thread's unfinished restore. A damaged entry only leaves a spare fork."""
        with suppress(OSError, ValueError, TypeError):
            return Restore(**jsontext.loads((self._folder / thread_id).read_bytes()))
        return None

    def begin(self, thread_id: str, restore: Restore) -> None:
        disk.create(self._folder / thread_id, jsontext.dumps(asdict(restore)))

    def end(self, thread_id: str) -> None:
        disk.remove(self._folder / thread_id)
