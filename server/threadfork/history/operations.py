"""An *operation*: one change to files, to a history or to both, which can be undone.

Field names here are part of the stored format.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from threadfork.ids import new_id, now_ms

ChangeStatus = Literal["added", "modified", "deleted", "renamed"]
Kind = Literal["rewind", "revert", "restore", "merge", "update", "undo"]


@dataclass(frozen=True, slots=True)
class Change:
    """A changed file, as the user is told of it."""

    path: str
    status: ChangeStatus
    old_path: str | None = None


@dataclass(frozen=True, slots=True)
class FilesMove:
    """A folder's files before and after, as trees in a snapshot store."""

    root: str
    store: str
    before: str
    after: str
    modes: dict[str, int]  # the permissions of the files that it deleted, which no tree holds


@dataclass(frozen=True, slots=True)
class BaseMove:
    """One of a workspace's bases before and after, as commits in the snapshot store."""

    name: str
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class HistoryMove:
    """Where a thread's history went: to before a turn or a checkpoint, or to one of its records."""

    last_seq: int  # of the thread's last record before the move, where an undo goes
    turn_id: str | None = None
    checkpoint_id: str | None = None
    seq: int = 0
    kept_id: str | None = None  # of the fork that keeps the thread as it was


@dataclass(frozen=True, slots=True)
class Operation:
    """One entry in the log. It never changes: an undo is another entry."""

    kind: Kind
    thread_ids: tuple[str, ...]  # in whose logs it stands; `history` is the first one's
    history: HistoryMove | None = None
    files: FilesMove | None = None
    changes: tuple[Change, ...] = ()
    workspace_id: str | None = None  # whose `bases` moved
    bases: tuple[BaseMove, ...] = ()
    rewound_turn_ids: tuple[str, ...] = ()  # all that these changed in the files was taken back
    undoes: str | None = None
    id: str = field(default_factory=new_id)
    created_at_ms: int = field(default_factory=now_ms)


def undone(newest_first: Sequence[Operation]) -> set[str]:
    """Return the ids of the operations whose undo has not been undone itself."""
    found: set[str] = set()
    for operation in newest_first:
        if operation.undoes and operation.id not in found:
            found.add(operation.undoes)
    return found
