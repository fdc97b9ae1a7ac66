"""What turns changed, rewinds, and the log of operations that can be undone."""

from typing import Literal

from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.threads import ThreadScoped
from threadfork_protocol.workspaces import ChangedFile, ConflictDetail, DiffOptions, DiffResponse


class ThreadDiffParams(DiffOptions):
    """One turn's changes, those from this thread's files to another's, or all its own turns'."""

    thread_id: str
    """The thread to look at. With no `turnId` or `otherThreadId`, the diff holds what all its own
    turns changed."""
    turn_id: str | None = None
    """Show only what this turn's patches and commands changed. It cannot be combined with
    `otherThreadId`."""
    other_thread_id: str | None = None
    """Compare files instead, with `threadId`'s as the old side and this thread's as the new."""
    contents: bool | None = None
    """Also return both versions of each changed file, for a side-by-side view."""


class FileContents(WireModel):
    """Both versions of a changed file."""

    path: str
    """The file, as the reply's `files` names it."""
    before_base64: str | None
    """Its bytes on the old side, in base64. Null if it was not there."""
    after_base64: str | None
    """Its bytes on the new side, in base64. Null if it was deleted."""


class ThreadDiffResponse(DiffResponse):
    """What a turn or a thread changed, or how two threads' files differ."""

    root: str | None = None
    """The absolute path of the folder that the paths start from, which may lie above the thread's
    `cwd`. Null if the thread has no turn to compare."""
    common_turn_id: str | None = None
    """With `otherThreadId`, the last turn that both threads have. Otherwise, or if they share none,
    null."""
    contents: list[FileContents] | None = None
    """The old and new bytes of the changed files. Null unless the request set `contents`."""


class GoBackOptions(ThreadScoped):
    """What a rewind and an undo both take."""

    thread_id: str
    """The thread to take back. It must not be archived or have a running turn."""
    dry_run: bool | None = None
    """Give the same answer and a `token`, and change nothing."""
    on_conflict: Literal["refuse", "keep"] | None = None
    """With `refuse`, the default, a conflict changes nothing. With `keep`, those files stay as they
    are and the rest goes back."""
    expected: str | None = None
    """A dry run's `token`. If the files would now change in another way, the request is refused
    with `workspace-changed`."""


class GoBackResponse(WireModel):
    """What a rewind or an undo has done, or would do."""

    files: list[ChangedFile]
    """What going back does to each file, so one that the agent added is `deleted` here. At most
    10,000."""
    conflicts: list[str]
    """The paths that cannot be taken back cleanly, mostly because they were edited since."""
    conflict_details: list[ConflictDetail]
    """The clashing lines of the first 100 conflicts."""
    operation_id: str | None
    """Pass it to `thread/operation/undo` to take this back. Null after a dry run or a refusal for
    conflicts."""
    warnings: list[str]
    """What the user should know, such as which ignored files cannot be taken back."""
    token: str
    """Stands for this change to the files. Pass a dry run's as `expected`. Empty if no files are
    involved."""
    root: str | None
    """The absolute path of the folder that the paths start from. Null if no files are involved."""
    turns_dropped: int
    """How many turns leave the conversation. An undo can bring them back."""
    turns_restored: int
    """How many turns return to the conversation, as when a rewind is undone."""


class ThreadRewindParams(GoBackOptions):
    before_turn_id: str
    """The first turn to take back. All later ones go with it."""
    scope: Literal["both", "files", "conversation"] | None = None
    """`both` by default. `files` leaves the turns in the history, and `conversation` leaves the
    files as they are."""


class ThreadRewindResponse(GoBackResponse):
    status: Literal["rewound", "conflict"]
    """`conflict` means that nothing has changed, not even the conversation. A dry run gives the
    status that a real one would."""


class Operation(WireModel):
    """An entry in a thread's log of what can be undone."""

    id: str
    """Pass it as `operationId` to `thread/operation/undo`."""
    kind: Literal["rewind", "revert", "restore", "merge", "update", "undo"]
    """Which request made the entry. A `restore` went back to a checkpoint, and an `update` brought
    a source's files into a workspace."""
    created_at: int
    """When it was carried out, in Unix seconds."""
    files: list[ChangedFile]
    """What it did to the files. Empty if it only moved the conversation."""
    undone: bool
    """Whether an undo of it holds now. To redo it, undo that undo."""
    undoes: str | None
    """For an `undo`, the id of the operation that it took back. Otherwise null."""


class ThreadOperationListParams(ThreadScoped, PageParams):
    pass


class ThreadOperationListResponse(WireModel):
    data: list[Operation]
    """The log, newest first. A merge is in both the fork's log and its parent's."""
    next_cursor: str | None = None
    """Pass it as `cursor` for older operations. Null on the last page."""


class ThreadOperationUndoParams(GoBackOptions):
    operation_id: str
    """Any entry of `thread/operation/list` that is not undone; it need not be the latest."""


class ThreadOperationUndoResponse(GoBackResponse):
    """What an undo has done, or would do."""

    status: Literal["undone", "conflict"]
    """`conflict` means that later edits are in the way, and nothing has changed. A dry run gives
    the status that a real one would."""
    kept_thread_id: str | None
    """A new fork that keeps the turns which came after the operation. Null if none had to be
    dropped."""
