"""Resuming and forking a thread, and the result of opening one."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.history import ThreadTurnsListResponse, TurnsPageParams
from threadfork_protocol.policies import (
    ActivePermissionProfile,
    ApprovalsReviewer,
    AskForApproval,
    SandboxPolicy,
)
from threadfork_protocol.starting import (
    CollaborationMode,
    ThreadSettingsParams,
)
from threadfork_protocol.threads import Thread, ThreadHolder, ThreadScoped, WorkspaceFork
from threadfork_protocol.workspaces import WorkspaceParams


class StoredThreadParams(ThreadSettingsParams):
    """Names a stored thread, by `threadId` or by `path`."""

    model_config = ConfigDict(
        json_schema_extra={"anyOf": [{"required": ["threadId"]}, {"required": ["path"]}]}
    )

    thread_id: str | None = None
    """The stored thread, loaded or not. It is required unless `path` is given."""
    path: str | None = None
    """A rollout file that names the thread, and wins over `threadId`. A path in the home may be
    stale, and a file elsewhere is imported first."""
    exclude_turns: bool | None = None
    """Leave `thread.turns` empty in the reply. Only then is the cost independent of the history's
    length."""

    @model_validator(mode="after")
    def _names_a_thread(self) -> Self:
        if self.thread_id is None and not self.path:
            raise ValueError("`threadId` or `path` is required")
        return self


class ThreadResumeParams(StoredThreadParams):
    """Loads a stored thread, which `threadId` or `path` names. Settings hold from its next turn."""

    initial_turns_page: TurnsPageParams | None = None
    """Also return a first page of turns, which saves a `thread/turns/list`. Use it with
    `excludeTurns`."""
    history: list[JsonObject] | None = None
    """Refused with `not-supported` unless it is null. To give the model items, use
    `thread/inject_items`."""


class ThreadForkParams(StoredThreadParams):
    """Branches the thread that `threadId` or `path` names, at its end or at one fork point."""

    thread_id: str | None = None
    """The parent, which may be unloaded, archived or in mid-turn. It is required unless `path` is
    given."""
    last_turn_id: str | None = None
    """The last turn to inherit, which the parent may have inherited itself. Give at most one fork
    point."""
    defer_goal_continuation: bool | None = None
    """Give the fork the parent's goal, which it pursues after its first turn. By default it has
    none."""
    from_turn_id: str | None = None
    """Another name for `lastTurnId`. A threadfork extension."""
    before_turn_id: str | None = None
    """The first turn not to inherit, as when a prompt is to be asked in another way."""
    name: str | None = None
    """Calls the fork `<parent's name> (fork: <name>)`, and names its workspace. Without it, the
    fork has its parent's name."""
    ephemeral: bool | None = None
    """Keep the fork in memory only, and out of every list. It cannot be combined with `workspace`.
    """
    thread_source: str | None = None
    """A label of your own for what made the fork. Up to 64 characters come back in
    `thread.threadSource`."""
    attach_to_source: bool | None = None
    """Refused with `not-supported` if true: a fork is always a thread of its own."""
    experimental_disable_prediction_mcp: bool | None = None
    """Refused with `not-supported` if true. Limit a fork's tools with `toolAllowlist`."""
    checkpoint_id: str | None = None
    """Fork just before this compaction, with the context that the model had then. A threadfork
    extension."""
    workspace: WorkspaceParams | None = None
    """Give the fork its own copy of the files; `{}` makes a git worktree. Otherwise it shares its
    parent's folder. A threadfork extension."""
    max_tokens: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    """The largest context that the fork takes over as it is. By default, the config's
    `fork.max_parent_tokens`, else 80% of the model's window, else 100,000."""
    on_too_large: Literal["compact", "isolate", "refuse"] | None = None
    """What to do past `maxTokens`: `compact` before the first answer, `isolate` and start empty, or
    `refuse`. By default, the config's choice or `compact`."""


class ThreadStartResponse(ThreadHolder):
    thread: Thread
    """The thread that you are now subscribed to. A resume or a fork fills its `turns`, unless
    `excludeTurns` is set."""
    model: str
    """The model that the next turn will ask. It is `echo`, an offline stand-in, if none is
    configured."""
    model_provider: str
    """The id of the provider that serves that model."""
    cwd: str
    """The absolute path of the folder that the agent works in. For a fork with a workspace, it lies
    in there."""
    approval_policy: AskForApproval
    """When the user will be asked. It differs from the request's if the administrator bars that."""
    approvals_reviewer: ApprovalsReviewer
    """The reviewer that the thread has stored. Approvals go to the client whatever it is."""
    sandbox: SandboxPolicy
    """What commands and patches may do. For a permission profile of the config's, this is only a
    summary."""
    active_permission_profile: ActivePermissionProfile | None = None
    """The profile in force, or the built-in one that equals the sandbox. Null if there is neither.
    """
    instruction_sources: list[str]
    """The paths of the `AGENTS.md` files and their kin that the model is given."""
    reasoning_effort: str | None = None
    """How hard the model is asked to think. Null leaves that to the provider."""
    service_tier: str | None = None
    """The provider's tier of speed and price that the thread asks for. Null for the default."""


class ThreadResumeResponse(ThreadStartResponse):
    collaboration_mode: CollaborationMode
    """Whether the thread was left in plan mode, with its model and effort."""
    initial_turns_page: ThreadTurnsListResponse | None = None
    """The page that the request's `initialTurnsPage` asked for, or null."""
    turns_backwards_cursor: str | None = None
    """A `cursor` for `thread/turns/list` that starts at the turn which is newest now. Null if there
    are no turns."""
    items_backwards_cursor: str | None = None
    """A `cursor` for `thread/items/list`, with `desc`, that starts at the end of that turn. Null if
    there are no turns."""


class ForkDecision(WireModel):
    """What the size guard did about the context that a fork inherits."""

    status: Literal["fork", "compact", "skip"]
    """`fork` if the context fits, `compact` if it will be summed up before the first answer, and
    `skip` if the fork starts empty."""
    max_tokens: int
    """The limit that was applied, from the request, the config or the model's window."""
    parent_tokens: int | None
    """The context's size at the fork point; an estimate where no provider has counted. Null for an
    empty thread."""
    reason: Literal["parent-too-large"] | None = None
    """A stable code for why the guard stepped in. Absent if the context fits."""
    message: str | None = None
    """The sizes and the outcome in a sentence, which `warnings` has too. Absent if the context
    fits."""


class ThreadForkResponse(ThreadStartResponse):
    decision: ForkDecision
    """Whether the inherited context fitted the fork's limit, and what was done if not. A threadfork
    extension."""
    warnings: list[str]
    """What the user should know, such as which files stayed behind. Each also comes as a `warning`
    notification."""


class ThreadForkRequestedNotification(ThreadScoped):
    thread_id: str
    """The parent that this connection asked to fork. No other client is told."""
    name: str | None
    """The `name` in the request, or null if it had none."""


class ThreadForkedNotification(ThreadScoped):
    thread_id: str
    """The parent, which has gained a fork."""
    child_thread_id: str
    """The new fork, which `thread/started` has described."""
    workspace_fork: WorkspaceFork | None
    """The workspace that was made for the fork. Null if it shares its parent's files."""


class ThreadForkFailedNotification(ThreadScoped):
    thread_id: str
    """The parent that could not be forked."""
    name: str | None
    """The `name` in the request that failed, or null if it had none."""
    message: str
    """Why there is no fork, in the words of the request's error."""
