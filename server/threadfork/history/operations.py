"""An *operation*: one change to files, to a history or to both, which can be undone.

Field names here are part of the stored format.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from threadfork import limits
from threadfork.history.records import FilesSeen, NewRecord, Totals
from threadfork.history.summaries import SummaryTurn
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
    thread_ids: tuple[str, ...]  # in whose logs it stands: for a merge, the one merged into is last
    history: HistoryMove | None = None
    files: FilesMove | None = None
    changes: tuple[Change, ...] = ()
    workspace_id: str | None = None  # whose `bases` moved
    bases: tuple[BaseMove, ...] = ()
    rewound_turn_ids: tuple[str, ...] = ()  # all that these changed in the files was taken back
    undoes: str | None = None
    summary: SummaryTurn | None = None  # that a merge adds; the log keeps only its id
    merged_turn_ids: tuple[str, ...] = ()  # the fork's turns that the summary covers
    files_apart: bool = False  # the summary's thread does not work in the folder that was changed
    id: str = field(default_factory=new_id)
    created_at_ms: int = field(default_factory=now_ms)

    @property
    def thread_id(self) -> str:
        """The thread whose history it moves, and which works in the folder that it changes."""
        return self.thread_ids[-1]


def summary_records(merge: Operation, before: Totals) -> list[NewRecord]:
    """The turn that a merge adds. It names the merged files, and has their snapshots."""
    assert merge.summary
    if not (files := merge.files):
        return merge.summary.records(before)
    listed = listing(f"Its work was merged into {files.root}, without a commit:", merge.changes)
    turn = replace(merge.summary, heading=f"{merge.summary.heading}\n\n{listed}")
    if merge.files_apart:
        return turn.records(before)
    start = FilesSeen(
        "start", files.root, files.before, store=files.store, merged_from=merge.workspace_id
    )
    return turn.records(before, start, replace(start, moment="end", tree=files.after))


def listing(head: str, files: Sequence[Change]) -> str:
    """Changed files under a heading, as a model is told of them."""
    lines = [
        f"- {change.status}: {change.path}"
        + (f" (was {change.old_path})" if change.old_path else "")
        for change in files[: limits.MERGED_FILES_LISTED]
    ]
    if more := len(files) - len(lines):
        lines.append(f"- and {more} more")
    return "\n".join([head, *lines])


def undone(newest_first: Sequence[Operation]) -> set[str]:
    """Return the ids of the operations whose undo has not been undone itself."""
    found: set[str] = set()
    for operation in newest_first:
        if operation.undoes and operation.id not in found:
            found.add(operation.undoes)
    return found
