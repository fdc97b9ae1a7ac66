"""Turns: one request of the user's, and all that the agent does about it."""

from typing import Literal

from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.items import ThreadItem, TurnScoped
from threadfork_protocol.policies import (
    ActivePermissionProfile,
    ApprovalsReviewer,
    AskForApproval,
    SandboxPolicy,
)
from threadfork_protocol.starting import CollaborationMode, InputParams, ReasoningSummary

TurnItemsView = Literal["notLoaded", "summary", "full"]


class TurnError(WireModel):
    message: str
    codex_error_info: str | JsonObject | None = None
    additional_details: str | None = None


class TokenUsageBreakdown(WireModel):
    total_tokens: int
    input_tokens: int
    cached_input_tokens: int
    cache_write_input_tokens: int = 0
    output_tokens: int
    reasoning_output_tokens: int


class TurnUsage(TokenUsageBreakdown):
    """What one turn's own responses used, summed."""

    cost_usd: float | None = None
    """The cost in US dollars of those whose price is known. Absent if none is."""


class Turn(WireModel):
    id: str
    status: Literal["completed", "interrupted", "failed", "inProgress"]
    items: list[ThreadItem]
    items_view: TurnItemsView
    error: TurnError | None = None
    root_turn_id: str | None = None
    started_at: int | None = None
    completed_at: int | None = None
    duration_ms: int | None = None
    usage: TurnUsage | None = None
    """Its own tokens and cost, or null if it asked no model. An extension."""


class ThreadSettings(WireModel):
    model: str
    model_provider: str
    cwd: str
    approval_policy: AskForApproval
    approvals_reviewer: ApprovalsReviewer
    sandbox_policy: SandboxPolicy
    active_permission_profile: ActivePermissionProfile | None = None
    collaboration_mode: CollaborationMode
    effort: str | None = None
    summary: ReasoningSummary | None = None
    service_tier: str | None = None


class ThreadSettingsUpdatedNotification(WireModel):
    thread_id: str
    thread_settings: ThreadSettings


class CollaborationModeMask(WireModel):
    name: str
    mode: Literal["plan", "default"]


class CollaborationModeListResponse(WireModel):
    data: list[CollaborationModeMask]


class TurnStartResponse(WireModel):
    turn: Turn


class TurnSteerParams(InputParams):
    expected_turn_id: str


class TurnSteerResponse(WireModel):
    turn_id: str


class ThreadInjectItemsParams(WireModel):
    """`items` are in the shape of the Responses API."""

    thread_id: str
    items: list[JsonObject]


class TurnInterruptParams(TurnScoped):
    """An empty `turnId` stops whichever turn is running."""


class TurnNotification(WireModel):
    thread_id: str
    turn: Turn


class ErrorNotification(TurnScoped):
    error: TurnError
    will_retry: bool


class ThreadTokenUsage(WireModel):
    total: TokenUsageBreakdown
    last: TokenUsageBreakdown
    model_context_window: int | None = None
    cost_usd: float | None = None  # of `total`, as far as prices are known; an extension


class ThreadTokenUsageUpdatedNotification(TurnScoped):
    token_usage: ThreadTokenUsage
