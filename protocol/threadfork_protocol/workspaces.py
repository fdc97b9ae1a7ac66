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


class ThreadWorkspaceDiffResponse(WireModel):
    files: list[ChangedFile]
    diff: str
    warnings: list[str]


class ThreadWorkspaceBaseParams(ThreadScoped):
    path: str


class ThreadWorkspaceBaseResponse(WireModel):
    """Null if the file was not there."""

    data_base64: str | None


class ThreadWorkspaceMergeParams(ThreadScoped):
    dry_run: bool | None = None


class ThreadWorkspaceMergeResponse(WireModel):
    status: Literal["merged", "conflict"]
    files: list[ChangedFile]
    conflicts: list[str]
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
