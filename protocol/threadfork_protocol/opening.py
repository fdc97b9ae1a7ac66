"""Resuming and forking a thread, and the result of opening one."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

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
from threadfork_protocol.threads import ThreadHolder, ThreadScoped, WorkspaceFork
from threadfork_protocol.workspaces import WorkspaceParams


class StoredThreadParams(ThreadSettingsParams):
    """A `path` names the thread in place of `threadId`."""

    thread_id: str
    path: str | None = None
    exclude_turns: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _path_needs_no_id(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("path") and not values.get("threadId"):
            return {**values, "threadId": ""}
        return values


class ThreadResumeParams(StoredThreadParams):
    initial_turns_page: TurnsPageParams | None = None
    history: list[JsonObject] | None = None


class ThreadForkParams(StoredThreadParams):
    """At most one cut: `lastTurnId` (or `fromTurnId`), `beforeTurnId` or `checkpointId`."""

    last_turn_id: str | None = None
    from_turn_id: str | None = None
    before_turn_id: str | None = None
    name: str | None = None
    ephemeral: bool | None = None
    thread_source: str | None = None
    attach_to_source: bool | None = None
    experimental_disable_prediction_mcp: bool | None = None
    checkpoint_id: str | None = None
    workspace: WorkspaceParams | None = None
    max_tokens: Annotated[int, Field(ge=0, lt=2**53)] | None = None
    on_too_large: Literal["compact", "isolate", "refuse"] | None = None


class ThreadStartResponse(ThreadHolder):
    model: str
    model_provider: str
    cwd: str
    approval_policy: AskForApproval
    approvals_reviewer: ApprovalsReviewer
    sandbox: SandboxPolicy
    active_permission_profile: ActivePermissionProfile | None = None
    instruction_sources: list[str]
    reasoning_effort: str | None = None
    service_tier: str | None = None


class ThreadResumeResponse(ThreadStartResponse):
    collaboration_mode: CollaborationMode
    initial_turns_page: ThreadTurnsListResponse | None = None
    turns_backwards_cursor: str | None = None
    items_backwards_cursor: str | None = None


class ForkDecision(WireModel):
    """What the size guard did. `parentTokens` is null if no provider has counted."""

    status: Literal["fork", "compact", "skip"]
    max_tokens: int
    parent_tokens: int | None
    reason: Literal["parent-too-large"] | None = None
    message: str | None = None


class ThreadForkResponse(ThreadStartResponse):
    decision: ForkDecision
    warnings: list[str]


class ThreadForkRequestedNotification(ThreadScoped):
    name: str | None


class ThreadForkedNotification(ThreadScoped):
    child_thread_id: str
    workspace_fork: WorkspaceFork | None


class ThreadForkFailedNotification(ThreadScoped):
    name: str | None
    message: str
