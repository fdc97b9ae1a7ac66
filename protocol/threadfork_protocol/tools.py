"""Approvals, the client's own tools, terminals, plans and reviews."""

from typing import Annotated, Any, Literal

from pydantic import Field

from threadfork_protocol.actions import CommandAction, DynamicToolImage, DynamicToolText
from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.items import TurnScoped
from threadfork_protocol.threads import ThreadScoped
from threadfork_protocol.turns import TurnStartResponse

ApprovalDecision = Literal["accept", "acceptForSession", "decline", "cancel"]


class FileChangeRequestApprovalParams(TurnScoped):
    item_id: str
    started_at_ms: int
    reason: str | None = None


class CommandExecutionRequestApprovalParams(FileChangeRequestApprovalParams):
    command: str
    cwd: str
    command_actions: list[CommandAction]
    available_decisions: list[ApprovalDecision]


class ApprovalResponse(WireModel):
    """`cancel` also interrupts the turn. An error, or any other decision, declines."""

    decision: ApprovalDecision


class DynamicToolCallParams(TurnScoped):
    call_id: str
    namespace: str | None = None
    tool: str
    arguments: Any


class DynamicToolCallResponse(WireModel):
    """Give one of `contentItems`, `structuredContent` and `errorMessage`."""

    success: bool
    content_items: list[DynamicToolText | DynamicToolImage] | None = None
    structured_content: Any = None
    error_message: str | None = None


class ServerRequestResolvedNotification(ThreadScoped):
    request_id: int | str


class CommandExecutionOutputDeltaNotification(TurnScoped):
    item_id: str
    delta: str


class TerminalInteractionNotification(TurnScoped):
    item_id: str
    process_id: str
    stdin: str


class TurnDiffUpdatedNotification(TurnScoped):
    diff: str


class TurnPlanStep(WireModel):
    step: str
    status: Literal["pending", "inProgress", "completed"]


class TurnPlanUpdatedNotification(TurnScoped):
    plan: list[TurnPlanStep]
    explanation: str | None = None


class ThreadBackgroundTerminal(WireModel):
    process_id: str
    item_id: str
    command: str
    cwd: str
    os_pid: int | None = None


class ThreadBackgroundTerminalsListParams(PageParams):
    thread_id: str


class ThreadBackgroundTerminalsListResponse(WireModel):
    data: list[ThreadBackgroundTerminal]
    next_cursor: str | None = None


class ThreadBackgroundTerminalsTerminateParams(ThreadScoped):
    process_id: str


class ThreadBackgroundTerminalsTerminateResponse(WireModel):
    terminated: bool


class ThreadShellCommandParams(ThreadScoped):
    command: str
    timeout_ms: Annotated[int, Field(ge=0, lt=2**53)] | None = None


class UncommittedChangesTarget(WireModel):
    type: Literal["uncommittedChanges"] = "uncommittedChanges"


class BaseBranchTarget(WireModel):
    type: Literal["baseBranch"] = "baseBranch"
    branch: str


class CommitTarget(WireModel):
    type: Literal["commit"] = "commit"
    sha: str
    title: str | None = None


class CustomTarget(WireModel):
    type: Literal["custom"] = "custom"
    instructions: str


ReviewTarget = Annotated[
    UncommittedChangesTarget | BaseBranchTarget | CommitTarget | CustomTarget,
    Field(discriminator="type"),
]


class ReviewStartParams(ThreadScoped):
    target: ReviewTarget
    delivery: Literal["inline"] | None = None


class ReviewStartResponse(TurnStartResponse):
    review_thread_id: str
