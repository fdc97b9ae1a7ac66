"""Forks that have their own files."""

from typing import Literal

from threadfork_protocol.base import JsonObject, PageParams, WireModel
from threadfork_protocol.threads import ThreadScoped, WorkspaceFork


class WorkspaceParams(WireModel):
    """`files` defaults to `turn` when the fork has a cut, and to `current` otherwise."""

    provider: str | None = None
    files: Literal["turn", "current", "head"] | None = None
    config: JsonObject | None = None


class WorkspaceProvider(WireModel):
    id: str
    description: str
    available: bool


class WorkspaceProvidersListResponse(WireModel):
    data: list[WorkspaceProvider]
    next_cursor: str | None = None


class WorkspaceListParams(PageParams):
    source_path: str | None = None


class ThreadWorkspace(ThreadScoped):
    workspace_fork: WorkspaceFork


class WorkspaceListResponse(WireModel):
    data: list[ThreadWorkspace]
    next_cursor: str | None = None


class ChangedFile(WireModel):
    """`oldPath` comes with `renamed`. Paths are relative to the workspace's root."""

    path: str
    status: Literal["added", "modified", "deleted", "renamed"]
    old_path: str | None = None


class ConflictDetail(WireModel):
    """Why one file conflicts. `hunks` is for reading: its conflicting lines, with git's markers.

    `markedText` is the whole file with those markers, unless it is large or is not UTF-8 text.
    """

    path: str
    hunks: str
    marked_text: str | None


class DiffOptions(ThreadScoped):
    """`patch` asks for `patchBase64` too. `paths` are git's pathspecs, from the project's root."""

    patch: bool | None = None
    paths: list[str] | None = None


class DiffResponse(WireModel):
    """`diff` is for reading. `patchBase64` is for `git apply`: whole, and exact in every byte."""

    files: list[ChangedFile]
    diff: str
    warnings: list[str]
    patch_base64: str | None = None


class ThreadWorkspaceDiffParams(DiffOptions):
    pass


class ThreadWorkspaceDiffResponse(DiffResponse):
    pass


class ThreadWorkspaceBaseParams(ThreadScoped):
    path: str


class ThreadWorkspaceBaseResponse(WireModel):
    """Null if the file was not there."""

    data_base64: str | None


class ThreadWorkspaceMergeParams(ThreadScoped):
    """With a dry run's `token` as `expected`, exactly what that run listed is merged, or nothing.

    `again` also brings back work that was merged earlier, and that the source has since dropped.
    """

    dry_run: bool | None = None
    expected: str | None = None
    again: bool | None = None


class ThreadWorkspaceMergeResponse(WireModel):
    """`dropped` are the paths that only a merge with `again` would bring back."""

    status: Literal["merged", "conflict"]
    files: list[ChangedFile]
    conflicts: list[str]
    warnings: list[str]
    token: str
    dropped: list[str]
    conflict_details: list[ConflictDetail]
    operation_id: str | None


class ThreadWorkspaceUpdateParams(ThreadScoped):
    dry_run: bool | None = None


class ThreadWorkspaceUpdateResponse(WireModel):
    """On a `conflict` the update is made all the same, and git's markers are in those files."""

    status: Literal["updated", "conflict"]
    files: list[ChangedFile]
    conflicts: list[str]
    conflict_details: list[ConflictDetail]
    operation_id: str | None
    warnings: list[str]


class ThreadWorkspaceMergedNotification(ThreadScoped):
    files: list[ChangedFile]


class ThreadWorkspaceRemoveParams(ThreadScoped):
    confirm_path: str
    force: bool | None = None


class ThreadWorkspaceRemoveResponse(WireModel):
    """`recovery` says where unmerged work was kept, if there was any."""

    workspace_fork: WorkspaceFork
    recovery: str | None = None
