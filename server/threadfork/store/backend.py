"""What `Store` needs of a place that keeps threads. `disk/` and `memory.py` are the two."""

from collections.abc import Sequence
from typing import Protocol

from threadfork.history.records import Header, NewRecord, Note, Record
from threadfork.store.index import Indexed
from threadfork.store.rollout import Rollout


class Writer(Protocol):
    """The right to add to one thread, which only one holder has at a time."""

    def append(self, new_records: Sequence[NewRecord], *, durable: bool) -> list[Record]: ...

    def note(self, note: Note) -> None: ...

    def set_archived(self, archived: bool) -> None: ...

    def close(self) -> None: ...


class Backend(Protocol):
    @property
    def location(self) -> str:
        """Where the threads are, for a message."""

    def find(self, thread_id: str) -> Rollout | None:
        """A thread's own records, wherever they have moved to."""

    def create(self, header: Header, new_records: Sequence[NewRecord]) -> tuple[Writer, Indexed]:
        """Make a thread, whole or not at all. Returns its writer and its outline."""
