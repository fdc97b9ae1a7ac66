"""What turns changed, rewinds, and the log of operations that can be undone."""

from typing import Literal

from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.threads import ThreadScoped
from threadfork_protocol.workspaces import ChangedFile, ConflictDetail, DiffOptions, DiffResponse


class ThreadDiffParams(DiffOptions):
    """One turn's changes, those from this thread's files to another's, or all its own turns'."""

    turn_id: str | None = None
    other_thread_id: str | None = None
    contents: bool | None = None


class FileContents(WireModel):
    """Both versions of a changed file. One is null where the file is absent."""

    path: str
    before_base64: str | None
    after_base64: str | None


class ThreadDiffResponse(DiffResponse):
    """`commonTurnId` is the last turn that two threads share. `contents` comes on request."""

    common_turn_id: str | None = None
    contents: list[FileContents] | None = None


class GoBackOptions(ThreadScoped):
    """With `onConflict: "keep"`, conflicting files stay as they are and the rest goes back.

    With a dry run's `token` as `expected`, exactly what that run listed is changed, or nothing.
    """

    dry_run: bool | None = None
    on_conflict: Literal["refuse", "keep"] | None = None
    expected: str | None = None


class GoBackResponse(WireModel):
    """`operationId` is null if nothing was done. `root` is the folder that the paths start from."""

    files: list[ChangedFile]
    conflicts: list[str]
    conflict_details: list[ConflictDetail]
    operation_id: str | None
    warnings: list[str]
    token: str
    root: str | None
    turns_dropped: int
    turns_restored: int


class ThreadRewindParams(GoBackOptions):
    before_turn_id: str
    scope: Literal["both", "files", "conversation"] | None = None


class ThreadRewindResponse(GoBackResponse):
    status: Literal["rewound", "conflict"]


class Operation(WireModel):
    """`undoes` names the operation that an `undo` took back."""

    id: str
    kind: Literal["rewind", "revert", "restore", "merge", "update", "undo"]
    created_at: int
    files: list[ChangedFile]
    undone: bool
    undoes: str | None


class ThreadOperationListParams(ThreadScoped, PageParams):
    pass


class ThreadOperationListResponse(WireModel):
    data: list[Operation]
    next_cursor: str | None = None


class ThreadOperationUndoParams(GoBackOptions):
    operation_id: str


class ThreadOperationUndoResponse(GoBackResponse):
    """`keptThreadId` is the fork that keeps the turns which came after the operation."""

    status: Literal["undone", "conflict"]
    kept_thread_id: str | None
