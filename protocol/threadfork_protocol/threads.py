"""Threads: reading, listing and changing them."""

from typing import Any, Literal

from pydantic import Field

from threadfork_protocol.base import PageParams, SortDirection, WireModel
from threadfork_protocol.history import HistoryGap
from threadfork_protocol.starting import HistoryMode
from threadfork_protocol.turns import Turn


class ThreadStatus(WireModel):
    """What a thread is doing."""

    type: Literal["notLoaded", "idle", "active", "systemError"]
    """`notLoaded` until it is resumed here, `idle` between turns, and `active` during one.
    `systemError` means that the last turn failed; it takes new ones."""
    active_flags: list[str] | None = None
    """Comes only with `active`. It holds `waitingOnApproval` while an approval is open, or
    `waitingOnUserInput` while the model's question is, and is otherwise empty."""


class WorkspaceFork(WireModel):
    """A fork's own copy of the files."""

    id: str
    """The id of the fork that the workspace was made for."""
    provider: str
    """What made the copy: `git-worktree`, `copy` or a plugin's id."""
    name: str | None
    """The workspace's short name, made from the fork's: `Try: A/B` becomes `try-a-b`."""
    path: str
    """The absolute path of the copy's root. `thread/workspace/remove` takes it as `confirmPath`."""
    source_path: str
    """The folder that a merge writes to: the one that it was copied from, or the next source up if
    that was a workspace and is removed."""
    branch: str | None
    """The git branch that was made for it, such as `threadfork/cache`. Null if its provider makes
    none."""
    status: Literal["active", "removed", "missing"]
    """`active` while the files are there, `removed` after a removal, and `missing` if they were
    deleted by hand. Only an active one takes turns."""


class GitInfo(WireModel):
    sha: str | None = None
    """The commit that a client has noted for the thread. It is not checked against the repository.
    """
    branch: str | None = None
    """The branch that a client has noted. It does not follow a checkout."""
    origin_url: str | None = None
    """The remote's address that a client has noted. Credentials in it are removed before it is
    stored."""


class Thread(WireModel):
    """A conversation, with its settings in brief."""

    id: str
    """A UUID that never changes. Other methods take it as `threadId`."""
    session_id: str
    """Always the same as `id`, also in a fork."""
    name: str | None = None
    """The title from `thread/name/set`, a fork or an import. If it is null, show `preview`."""
    preview: str
    """The first 1,000 characters of the first prompt, which a fork may have inherited. Empty before
    there is one."""
    status: ThreadStatus
    """Whether the thread is loaded, and whether a turn is running."""
    ephemeral: bool
    """True if the thread lives only in this server's memory."""
    path: str | None = None
    """Its rollout file, which moves when it is archived. A new thread has no file there until its
    first turn or name. Null if ephemeral."""
    cwd: str
    """The absolute path of the folder that its commands and patches start from."""
    model: str | None = None
    """The model in its latest settings. Null if those were lost to damage."""
    model_provider: str
    """The id of the provider in its latest settings."""
    reasoning_effort: str | None = None
    """The `effort` in its latest settings. Null if the provider decides."""
    created_at: int
    """When it was started or forked, in Unix seconds. An imported thread keeps its original time.
    """
    updated_at: int
    """When its turns last changed, in Unix seconds. A new name does not count."""
    recency_at: int | None = None
    """When its own latest turn began, or else when it was created, in Unix seconds."""
    history_mode: HistoryMode
    """What `thread/start` was given, for it or its first ancestor. It changes nothing here."""
    cli_version: str
    """The version of Codex's protocol that this server speaks. It is not threadfork's version."""
    source: str | dict[str, Any]
    """`vscode`, because Codex's clients list only such threads; see `originator` for the real
    client. A sub-agent has `{subAgent: {thread_spawn: {parent_thread_id, depth, agent_nickname}}}`.
    """
    parent_thread_id: str | None = None
    """The thread whose model started this one. Null unless it is a sub-agent."""
    agent_nickname: str | None = None
    """The name that a sub-agent was started with. Null for any other thread."""
    originator: str | None = None
    """The `clientInfo.name` of the client that started or forked it, if that is known."""
    thread_source: str | None = None
    """The label that was passed as `threadSource` when it was made, or null."""
    git_info: GitInfo | None = None
    """The repository's state when the thread was started or forked, unless
    `thread/metadata/update` has changed it. Null outside git, and for an ephemeral thread."""
    project_id: str | None
    """Always null: the server has no projects. Group threads by `cwd`."""
    forked_from_id: str | None = None
    """Its parent, which may be archived or deleted by now. Null if it is no fork."""
    forked_at_turn_id: str | None = None
    """The last turn that it inherited. Null if it is no fork, or inherited none. A threadfork
    extension."""
    workspace_fork: WorkspaceFork | None = None
    """The workspace that was made for it. Null if it has none of its own, or has left it. A
    threadfork extension."""
    shared_workspace: WorkspaceFork | None = None
    """The workspace that it works in, if that was made for an ancestor. A threadfork extension."""
    unconfined: bool = False
    """True if its commands run outside threadfork's sandbox, which is worth showing. A threadfork
    extension."""
    turns: list[Turn]
    """The whole history, oldest first, with inherited turns. It is empty unless a read, a resume or
    a fork asks for it."""
    history_gaps: list[HistoryGap] = Field(default_factory=list)
    """History that this request needed and could not read. A request that reads no turns finds
    none. A threadfork extension."""


class ThreadScoped(WireModel):
    thread_id: str
    """The thread that the message is about, by the `id` that a start, a fork or a list gave."""


class ThreadHolder(WireModel):
    thread: Thread
    """The thread as it is now. Its `turns` are empty, except after `thread/read` with
    `includeTurns`."""


class ThreadReadParams(ThreadScoped):
    thread_id: str
    """The thread to read, which may be archived or loaded by another server. Reading does not
    subscribe you."""
    include_turns: bool | None = None
    """Fill `thread.turns` with the whole history. For a long one, page with `thread/turns/list`
    instead."""


class ThreadListParams(PageParams):
    archived: bool | None = None
    """List the archived threads instead of the others."""
    cwd: str | list[str] | None = None
    """Only threads that work in exactly this folder, or in one of these."""
    subfolders: bool | None = None
    """Let `cwd` also match the folders below it. A threadfork extension."""
    search_term: str | None = None
    """Only threads with this text in their name or preview, in any case. `thread/search` looks in
    the messages."""
    sort_key: Literal["created_at", "updated_at", "recency_at", "section_position"] | None = None
    """Order by a thread's `createdAt` (the default), `updatedAt` or `recencyAt`. `section_position`
    is read as `created_at`."""
    sort_direction: SortDirection | None = None
    """`desc`, the default, puts the newest thread first."""
    model_providers: list[str] | None = None
    """Only threads on one of these providers. Null or `[]` lists those of all."""
    source_kinds: list[str] | None = None
    """`subAgent` or `subAgentThreadSpawn` matches sub-agents, and `vscode` all other threads. With
    none, sub-agents are listed only by `parentThreadId` or `ancestorThreadId`."""
    included_thread_ids: list[str] | None = None
    """Only threads with these ids, if they pass the other filters too."""
    excluded_thread_ids: list[str] | None = None
    """Leave out the threads with these ids, such as those that you show already."""
    parent_thread_id: str | None = None
    """Only the sub-agents that this thread started. `thread/tree` lists forks too."""
    ancestor_thread_id: str | None = None
    """Only the sub-agents below this thread, at any depth. It excludes `parentThreadId`."""
    attached_to_thread_id: str | None = None
    """Matches nothing: no thread here is attached to another."""
    project_id: str | None = None
    """Matches nothing, as the server has no projects. Filter by `cwd`."""
    section_id: str | None = None
    """Matches nothing: threads here are not sorted into sections."""
    originators: list[str] | None = None
    """Refused with `not-supported` unless it is empty. Filter by each thread's `originator`
    yourself."""


class ThreadListResponse(WireModel):
    data: list[Thread]
    """The threads, without their turns. Ephemeral ones, and new ones with no turn or name, are not
    listed."""
    next_cursor: str | None = None
    """Pass it as `cursor`, with the same `sortKey`, for more threads. Null on the last page."""
    backwards_cursor: str | None = None
    """Pass it as `cursor` with the opposite `sortDirection` to go the other way, from this page's
    first thread on. Null if there is none."""


class ThreadLoadedListResponse(WireModel):
    data: list[str]
    """The sorted ids of the threads that this server holds in memory, for any client."""
    next_cursor: str | None = None
    """Pass it as `cursor` for more ids. Null on the last page."""


class ThreadSetNameParams(ThreadScoped):
    name: str
    """The new title, of up to 1,024 bytes. It must not be blank, and need not be unique."""


class ThreadMetadataUpdateParams(ThreadScoped):
    """Notes to keep with a thread."""

    git_info: GitInfo | None = None
    """The fields to change. One that is left out stays as it is, and a null clears it."""
    project_id: str | None = None
    """Refused with `not-supported` unless it is empty: the server has no projects."""


class ThreadDeleteParams(ThreadScoped):
    thread_id: str
    """The thread to erase. This cannot be undone."""
    saved_side_chat_ids: list[str] | None = None
    """Refused with `not-supported` unless it is empty. Delete each thread by its own id."""


class ThreadUnsubscribeResponse(WireModel):
    status: Literal["unsubscribed", "notSubscribed", "notLoaded"]
    """`unsubscribed` if you were a subscriber, `notSubscribed` if only others were, and `notLoaded`
    if this server has not loaded the thread."""


class ThreadRevertParams(ThreadScoped):
    before_turn_id: str
    """The first turn to drop; all later ones go too. Files stay as they are, unlike with
    `thread/rewind`."""


class ThreadRevertResponse(ThreadHolder):
    thread: Thread
    """The thread after the revert, without its turns."""
    turns_backwards_cursor: str | None = None
    """A `cursor` for `thread/turns/list` that starts at the last turn which is left. Null if none
    is."""
    items_backwards_cursor: str | None = None
    """A `cursor` for `thread/items/list`, with `desc`, that starts at the last item which is left.
    Null if no turn is."""


class ThreadTreeNode(WireModel):
    id: str
    """The member's thread id, for `thread/read` or `thread/resume`."""
    forked_from_id: str | None
    """The node to draw this one under. Null for the family's root, and for a sub-agent that
    inherited no turns."""
    parent_thread_id: str | None = None
    """For a sub-agent, the node whose model started it, and to draw it under."""
    forked_at_turn_id: str | None
    """The last turn that it shares with its parent. Null for the root, and for a fork that began
    empty."""
    name: str | None
    """The member's title, or null if it has none."""
    preview: str
    """The start of its first prompt, which forks mostly share with their parent."""
    archived: bool
    """True if it must be unarchived before it can be resumed. It can still be read and forked."""
    deleted: bool
    """True if it was deleted, and is listed only to hold its forks' place in the tree."""
    turn_count: int
    """How many turns its history has, with inherited ones. It is 0 for a deleted thread."""
    workspace_fork: WorkspaceFork | None
    """The workspace that was made for this member, or null."""


class ThreadTreeResponse(WireModel):
    data: list[ThreadTreeNode]
    """The root and all forks of the family, each after its parent."""
    next_cursor: str | None = None
    """Always null: one reply holds the whole family."""


class ThreadStatusChangedNotification(ThreadScoped):
    status: ThreadStatus
    """What the thread is doing from now on. Every client is told, not only subscribers."""


class ThreadNameUpdatedNotification(ThreadScoped):
    thread_name: str | None = None
    """The title to show for the thread from now on."""
