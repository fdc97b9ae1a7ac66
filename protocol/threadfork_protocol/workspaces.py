"""Forks that have their own files."""

from typing import Literal

from threadfork_protocol.base import JsonObject, PageParams, WireModel
from threadfork_protocol.threads import ThreadScoped, WorkspaceFork


class WorkspaceParams(WireModel):
    """How to make a fork's own copy of the files."""

    provider: str | None = None
    """An `id` from `workspace/providers/list`. The default is `git-worktree` in a repository, and
    `copy` in any other folder."""
    files: Literal["turn", "current", "head"] | None = None
    """What it starts with: the files at the fork point (`turn`), as they are now (`current`), or
    the last commit (`head`). The default is `turn` if you name a fork point, and else `current`."""
    config: JsonObject | None = None
    """Options for the provider, which are never stored. `copy` takes `{"ignored": true}` to copy
    ignored files too."""


class WorkspaceProvider(WireModel):
    id: str
    """The value to pass as `workspace.provider` in `thread/fork`."""
    description: str
    """What kind of copy it makes, or why its plugin could not be loaded."""
    available: bool
    """False if it cannot work on this machine, as when git is missing. It may still refuse a given
    folder."""


class WorkspaceProvidersListResponse(WireModel):
    data: list[WorkspaceProvider]
    """The built-in providers and those of installed plugins, usable or not."""
    next_cursor: str | None = None
    """Always null: one reply holds every provider."""


class WorkspaceListParams(PageParams):
    source_path: str | None = None
    """Only the workspaces that were copied from this folder, or from the nearest source above it.
    """
    details: bool | None = None
    """Give each row its `details`. That reads the workspace and its source, so it is slower."""


class WorkspaceDetails(WireModel):
    """What helps to decide whether a workspace can go."""

    created_at: int
    """When the workspace was made, in Unix seconds."""
    size_bytes: int
    """The sum of its files' sizes, with ignored ones. Files that share disk space count in full."""
    work: Literal["merged", "unmerged", "unchanged"] | None
    """`merged` if the source has all of the fork's work now, and `unchanged` if the fork has done
    none. Null if they cannot be compared, as when either folder is gone."""


class ThreadWorkspace(ThreadScoped):
    thread_id: str
    """The fork that the workspace was made for. It may be archived or deleted by now."""
    workspace_fork: WorkspaceFork
    """Where the files are, where they came from, and whether they still exist."""
    details: WorkspaceDetails | None = None
    """Its age, size and whether it is merged. Only present if the request set `details`."""


class WorkspaceListResponse(WireModel):
    data: list[ThreadWorkspace]
    """The workspaces, oldest first, with those that are removed or missing."""
    next_cursor: str | None = None
    """Pass it as `cursor` for newer workspaces. Null on the last page."""


class ChangedFile(WireModel):
    """One file in a diff or an operation."""

    path: str
    """The file, relative to the root of the project or its workspace. For a rename, the new path.
    """
    status: Literal["added", "modified", "deleted", "renamed"]
    """What the change does to the file. A `renamed` one may be edited too."""
    old_path: str | None = None
    """Where a `renamed` file was before. Absent otherwise."""
    binary: bool | None = None
    """In a diff, true if the file is binary or too large to show as lines. Absent otherwise."""


class ConflictDetail(WireModel):
    """Why one file conflicts."""

    path: str
    """The file, as the reply's `conflicts` names it."""
    hunks: str
    """Its clashing lines with git's markers, for reading. If it has none to show, as with a binary
    file, a sentence says why."""
    marked_text: str | None
    """The whole file with those markers, for a merge editor. Null if it is large or is not UTF-8
    text."""


class DiffOptions(ThreadScoped):
    """What every diff takes."""

    patch: bool | None = None
    """Also return `patchBase64`, an exact patch of up to 32 MiB."""
    paths: list[str] | None = None
    """Show only the files that match these git pathspecs, from the project's root."""


class DiffResponse(WireModel):
    """A change to files, as a list and as a diff."""

    files: list[ChangedFile]
    """Each file that differs, up to 10,000."""
    diff: str
    """A unified diff for reading, cut off at 4 MiB. To apply the change, ask for `patchBase64`."""
    warnings: list[str]
    """What the diff lacks, as when it was cut short or a file could not be read."""
    patch_base64: str | None = None
    """The whole patch for `git apply`, in base64 and exact in every byte. Null unless the request
    set `patch`."""


class ThreadWorkspaceDiffParams(DiffOptions):
    thread_id: str
    """The fork whose unmerged work to show. One that works in no workspace is refused with
    `not-a-workspace-fork`."""


class ThreadWorkspaceDiffResponse(DiffResponse):
    pass


class ThreadWorkspaceBaseParams(ThreadScoped):
    thread_id: str
    """The fork whose workspace has the file."""
    path: str
    """The file, relative to the workspace's root. For one that was renamed, pass its `oldPath`."""


class ThreadWorkspaceBaseResponse(WireModel):
    """The old side of one file in a workspace's diff."""

    data_base64: str | None
    """The file's bytes when the fork was made, or last merged or updated, in base64. Null if it was
    not there."""


class ThreadWorkspaceMergeParams(ThreadScoped):
    """Brings a fork's work into its source's files."""

    thread_id: str
    """The fork whose work to merge, committed or not. It goes to the workspace's `sourcePath`."""
    dry_run: bool | None = None
    """Give the same answer and a `token`, and leave the source as it is."""
    expected: str | None = None
    """A dry run's `token`. If the merge would now differ from what that listed, it is refused with
    `workspace-changed`."""
    again: bool | None = None
    """Also bring back work that was merged earlier, and that the source has since dropped."""


class ThreadWorkspaceMergeResponse(WireModel):
    """What a merge has done, or would do."""

    status: Literal["merged", "conflict"]
    """`conflict` means that no file has changed. `merged` comes also from a clean dry run, and when
    there is nothing to merge."""
    files: list[ChangedFile]
    """What changes in the source, up to 10,000 files. On a conflict, all that the fork has changed.
    """
    conflicts: list[str]
    """The paths that block the merge. Resolve them in the fork, after a `thread/workspace/update`.
    """
    warnings: list[str]
    """What the merge leaves behind, such as ignored files, and what it discards of the user's."""
    token: str
    """Stands for exactly this merge. Pass a dry run's as `expected`, once the user has approved it.
    """
    dropped: list[str]
    """The paths that only a merge with `again` would bring back."""
    conflict_details: list[ConflictDetail]
    """How the source and the fork clash, for the first 100 conflicts."""
    operation_id: str | None
    """Pass it to `thread/operation/undo` to take the merge back. Null if no file was changed."""


class ThreadMergeParams(ThreadWorkspaceMergeParams):
    """Brings a fork home: a summary of its turns, and its files if it has a workspace."""

    thread_id: str
    """The fork. The summary covers its own turns that no earlier merge has covered."""
    into_thread_id: str | None = None
    """The thread that gets the summary, by default the fork's parent. Any other gets no files."""
    summary: str | None = None
    """The summary, up to 256 KiB. By default the fork's model writes it. An empty one merges only
    the files."""
    files: bool | None = None
    """False leaves the fork's files unmerged. True also merges a workspace that it only shares."""
    dry_run: bool | None = None
    """Change nothing, and return a `token` and a draft of the `summary` for the user to edit."""


class ThreadMergeResponse(ThreadWorkspaceMergeResponse):
    """What a fork has brought home, or would bring."""

    status: Literal["merged", "conflict"]
    """`conflict` means that neither the files nor the summary were merged."""
    summary: str | None
    """The summary, which is one new turn of `intoThreadId`. Null on a conflict, or if the fork has
    no new turns. If no model answers, it quotes the fork's answers, and a warning says so."""
    into_thread_id: str | None
    """The thread to go on in. Null if there is no parent, or it is deleted."""
    operation_id: str | None
    """Pass it to `thread/operation/undo` to take the summary and the files back. Null if there was
    neither."""


class ThreadWorkspaceUpdateParams(ThreadScoped):
    thread_id: str
    """The fork that gets its source's present files. No turn may be running in it."""
    dry_run: bool | None = None
    """Say what would change and conflict, and leave the fork as it is."""
    expected: str | None = None
    """A dry run's `token`. If the update would now differ from what that listed, it is refused with
    `workspace-changed`."""


class ThreadWorkspaceUpdateResponse(WireModel):
    """What an update has done, or would do."""

    status: Literal["updated", "conflict"]
    """On a `conflict` the update is made all the same, unlike a merge."""
    files: list[ChangedFile]
    """What changes in the fork, up to 10,000 files. The source never changes."""
    conflicts: list[str]
    """The paths to resolve in the fork. While git's markers are in them, a merge is refused with
    `unresolved-conflicts`."""
    conflict_details: list[ConflictDetail]
    """How the fork and the source clash, for the first 100 conflicts."""
    operation_id: str | None
    """Pass it to `thread/operation/undo` to take the update back. Null if there is nothing to undo,
    as after a dry run."""
    warnings: list[str]
    """Which files stayed in the source, and which were put beside the fork's as `NAME~source`."""
    token: str
    """Stands for exactly this update. Pass a dry run's as `expected`."""


class ThreadWorkspaceMergedNotification(ThreadScoped):
    thread_id: str
    """The fork whose work was merged, not its parent."""
    files: list[ChangedFile]
    """What the merge changed in the source, so that an editor can reload those files."""


class ThreadWorkspaceStatusResponse(WireModel):
    """What a user should know before they remove a workspace, or delete its thread."""

    workspace_fork: WorkspaceFork
    """The workspace that the thread owns or shares."""
    unmerged: list[str] | None
    """The paths whose work the source lacks, up to 10,000. Null if the two cannot be compared. If
    it is not empty, a removal needs `force`."""
    ignored: list[str]
    """The ignored files that the source lacks, up to 10,000. No merge brings them, and a removal
    sets them aside."""
    shared_by: list[str]
    """The ids of the other threads that work in it. After a removal they have to leave it."""
    forks: list[WorkspaceFork]
    """The workspaces that were forked from it. After a removal they merge into its source."""
    busy: str | None
    """Why a removal would now be refused with `workspace-busy`, or null."""


class ThreadWorkspaceRemoveParams(ThreadScoped):
    thread_id: str
    """The fork whose files to remove. It takes turns again after `thread/workspace/leave`."""
    confirm_path: str
    """The workspace's `path`, as a guard against removing the wrong one. Any other is refused with
    `path-mismatch`."""
    force: bool | None = None
    """Go ahead despite unmerged work, which is then kept, a locked worktree or background commands.
    A running turn still refuses it."""
    discard: bool | None = None
    """Erase for good what the removal keeps. The workspace may have been removed before."""


class ThreadWorkspaceRemoveResponse(WireModel):
    """What is left of a removed workspace."""

    workspace_fork: WorkspaceFork
    """The workspace's record, whose `status` is now `removed`."""
    recovery: str | None = None
    """Tells the user where unmerged work and ignored files were kept. Null if there were none."""
