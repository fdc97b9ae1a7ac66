"""Threads: reading, listing and changing them."""

from typing import Literal

from pydantic import Field

from threadfork_protocol.base import PageParams, SortDirection, WireModel
from threadfork_protocol.history import HistoryGap
from threadfork_protocol.starting import HistoryMode
from threadfork_protocol.turns import Turn


class ThreadStatus(WireModel):
    """`activeFlags` comes only with `active`."""

    type: Literal["notLoaded", "idle", "active", "systemError"]
    active_flags: list[str] | None = None


class WorkspaceFork(WireModel):
    id: str
    provider: str
    name: str | None
    path: str
    source_path: str
    branch: str | None
    status: Literal["active", "removed", "missing"]


class GitInfo(WireModel):
    sha: str | None = None
    branch: str | None = None
    origin_url: str | None = None


class Thread(WireModel):
    """`turns` is filled only by a read, resume or fork that asks for it. Times are Unix seconds."""

    id: str
    session_id: str
    name: str | None = None
    preview: str
    status: ThreadStatus
    ephemeral: bool
    path: str | None = None
    cwd: str
    model: str | None = None
    model_provider: str
    reasoning_effort: str | None = None
    created_at: int
    updated_at: int
    recency_at: int | None = None
    history_mode: HistoryMode
    cli_version: str
    source: str
    originator: str | None = None
    thread_source: str | None = None
    git_info: GitInfo | None = None
    project_id: str | None
    forked_from_id: str | None = None
    forked_at_turn_id: str | None = None
    workspace_fork: WorkspaceFork | None = None
    unconfined: bool = False
    turns: list[Turn]
    history_gaps: list[HistoryGap] = Field(default_factory=list)


class ThreadScoped(WireModel):
    thread_id: str


class ThreadHolder(WireModel):
    thread: Thread


class ThreadReadParams(ThreadScoped):
    include_turns: bool | None = None


class ThreadListParams(PageParams):
    archived: bool | None = None
    cwd: str | list[str] | None = None
    search_term: str | None = None
    sort_key: Literal["created_at", "updated_at", "recency_at", "section_position"] | None = None
    sort_direction: SortDirection | None = None
    model_providers: list[str] | None = None
    source_kinds: list[str] | None = None
    included_thread_ids: list[str] | None = None
    excluded_thread_ids: list[str] | None = None
    parent_thread_id: str | None = None
    ancestor_thread_id: str | None = None
    attached_to_thread_id: str | None = None
    project_id: str | None = None
    section_id: str | None = None
    originators: list[str] | None = None


class ThreadListResponse(WireModel):
    data: list[Thread]
    next_cursor: str | None = None
    backwards_cursor: str | None = None


class ThreadLoadedListResponse(WireModel):
    data: list[str]
    next_cursor: str | None = None


class ThreadSetNameParams(ThreadScoped):
    name: str


class ThreadMetadataUpdateParams(ThreadScoped):
    """In `gitInfo`, a field that is left out stays as it is, and a null clears it."""

    git_info: GitInfo | None = None
    project_id: str | None = None


class ThreadDeleteParams(ThreadScoped):
    saved_side_chat_ids: list[str] | None = None


class ThreadUnsubscribeResponse(WireModel):
    status: Literal["unsubscribed", "notSubscribed", "notLoaded"]


class ThreadRevertParams(ThreadScoped):
    before_turn_id: str


class ThreadRevertResponse(ThreadHolder):
    turns_backwards_cursor: str | None = None
    items_backwards_cursor: str | None = None


class ThreadTreeNode(WireModel):
    id: str
    forked_from_id: str | None
    forked_at_turn_id: str | None
    name: str | None
    preview: str
    archived: bool
    deleted: bool
    turn_count: int
    workspace_fork: WorkspaceFork | None


class ThreadTreeResponse(WireModel):
    data: list[ThreadTreeNode]
    next_cursor: str | None = None


class ThreadStatusChangedNotification(ThreadScoped):
    status: ThreadStatus


class ThreadNameUpdatedNotification(ThreadScoped):
    thread_name: str | None = None
