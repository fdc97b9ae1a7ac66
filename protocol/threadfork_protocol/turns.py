"""Turns: one request of the user's, and all that the agent does about it."""

from typing import Literal

from pydantic import Field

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
    """What went wrong, to show to the user. It may quote the provider."""
    codex_error_info: str | JsonObject | None = None
    """The kind of failure, to branch on: a name such as `contextWindowExceeded`, `unauthorized` or
    `other`, or an object such as `{"httpConnectionFailed": {"httpStatusCode": 404}}`."""
    additional_details: str | None = None
    """Always null: `message` holds all that is known."""
    missing_env_var: str | None = None
    """The environment variable that should hold the provider's API key, if the turn failed for want
    of it. A threadfork extension."""


class TokenUsageBreakdown(WireModel):
    total_tokens: int
    """Input and output together. For one response, that is about the size of the model's context
    after it."""
    input_tokens: int
    """All that the model was sent, including what was read from or written to the cache."""
    cached_input_tokens: int
    """The part of `inputTokens` that the provider read from its prompt cache."""
    cache_write_input_tokens: int = 0
    """The part of `inputTokens` that the provider wrote to its prompt cache; 0 if it does not say.
    """
    output_tokens: int
    """All that the model wrote, including its thinking and its tool calls."""
    reasoning_output_tokens: int
    """The part of `outputTokens` that was thinking; 0 if the provider does not say."""


class TurnUsage(TokenUsageBreakdown):
    """What one turn's own responses used, summed."""

    total_tokens: int
    """Input and output together, over all the turn's responses. Each of them counts the context
    again."""
    cost_usd: float | None = None
    """The cost in US dollars of the responses whose price is known. Absent if none is."""


class Turn(WireModel):
    """One request of the user's, and all that the agent did about it."""

    id: str
    """Names the turn in notifications, and as a point to fork at or go back to. Forks that inherit
    it keep the id."""
    status: Literal["completed", "interrupted", "failed", "inProgress"]
    """`interrupted` if it was stopped, the server was killed, or a fork inherited only part of it.
    With `failed`, see `error`."""
    items: list[ThreadItem]
    """Its messages and actions, oldest first, as far as `itemsView` says."""
    items_view: TurnItemsView
    """How much `items` holds: nothing (`notLoaded`), the first prompt and last answer (`summary`),
    or all (`full`). In `turn/completed`, a summary is the answer alone."""
    error: TurnError | None = None
    """Why the turn failed, or that the server ended during it. Otherwise null."""
    interrupted_by: Literal["client", "server", "fork"] | None = None
    """For an `interrupted` turn: a `client` stopped it, the `server` exited or was killed, or a
    `fork` or a restore kept only its first part. A threadfork extension."""
    root_turn_id: str | None = None
    """Always the same as `id`: no turn here runs on behalf of another."""
    started_at: int | None = None
    """When the turn began, in Unix seconds."""
    completed_at: int | None = None
    """When it ended, in Unix seconds. Null while it runs, or if its end was never stored."""
    duration_ms: int | None = None
    """The time from its start to its end, with waits for approval. Null if `completedAt` is."""
    usage: TurnUsage | None = None
    """Its own tokens and cost, or null if it asked no model. An extension."""


class ThreadSettings(WireModel):
    model: str
    """The model that later turns will ask."""
    model_provider: str
    """The id of the provider that later turns will use. Only a resume or a fork takes another."""
    cwd: str
    """The absolute path of the folder that later turns will work in."""
    approval_policy: AskForApproval
    """When later turns will ask the user before they act."""
    approvals_reviewer: ApprovalsReviewer
    """The reviewer as it was last set. It has no effect, as approvals always go to clients."""
    sandbox_policy: SandboxPolicy
    """What the commands and patches of later turns may do. For a profile of the config's, only a
    summary."""
    active_permission_profile: ActivePermissionProfile | None = None
    """The profile that confines later turns, or the built-in one that equals their sandbox.
    Otherwise null."""
    collaboration_mode: CollaborationMode
    """Whether later turns are in plan mode. Its settings repeat `model` and `effort`."""
    effort: str | None = None
    """How hard the model will be asked to think. Null leaves that to the provider."""
    summary: ReasoningSummary | None = None
    """How much of its thinking the provider will be asked to sum up. Null if that was never set."""
    service_tier: str | None = None
    """The tier of speed and price that later turns will ask for. Null for the provider's default.
    """


class ThreadSettingsUpdatedNotification(WireModel):
    thread_id: str
    """The thread whose settings were set, perhaps by another of its subscribers."""
    thread_settings: ThreadSettings
    """The settings that hold now, changed or not."""


class CollaborationModeMask(WireModel):
    name: str
    """A label for a picker: `Plan` or `Default`."""
    mode: Literal["plan", "default"]
    """The value to pass as `collaborationMode.mode` to choose it."""
    model: None = None
    """Always null: no mode has a model of its own, so keep the thread's."""
    reasoning_effort: None = Field(None, alias="reasoning_effort")
    """Always null: no mode has an effort of its own, since not every model takes one."""


class CollaborationModeListResponse(WireModel):
    data: list[CollaborationModeMask]
    """The modes to offer; always plan mode and then the default one."""


class TurnStartResponse(WireModel):
    turn: Turn
    """The new turn, or the running one that the input joined. Its items follow as notifications, up
    to `turn/completed`."""


class TurnSteerParams(InputParams):
    expected_turn_id: str
    """The turn that you believe is running. If another is, or none, the input is refused and not
    stored."""


class TurnSteerResponse(WireModel):
    turn_id: str
    """The turn that took the input. The model gets it after its present response."""


class ThreadInjectItemsParams(WireModel):
    """Context for the model that no reader of the thread is shown."""

    thread_id: str
    """The loaded thread whose model is to be told. No turn is started."""
    items: list[JsonObject]
    """At least one input item in the shape of the Responses API, whatever the provider. If one is
    of an unknown type, none is stored."""


class TurnInterruptParams(TurnScoped):
    """Names the turn to stop."""

    thread_id: str
    """The loaded thread whose turn to stop. Any client may stop it."""
    turn_id: str
    """The running turn; any other id is refused. An empty string stops whichever turn is running,
    if one is."""


class TurnNotification(WireModel):
    thread_id: str
    """The thread that the turn belongs to. Only its subscribers are told."""
    turn: Turn
    """The turn, with no items when it starts, and with only its last answer when it ends. Collect
    the rest from `item/completed`."""


class ErrorNotification(TurnScoped):
    error: TurnError
    """What failed, mostly a request to the model."""
    will_retry: bool
    """True if the server tries again by itself. Otherwise wait for `turn/completed`, which has the
    outcome."""


class ThreadTokenUsage(WireModel):
    total: TokenUsageBreakdown
    """The sum over all responses in the thread's history, including those that a fork inherited,
    and over those of its sub-agents."""
    last: TokenUsageBreakdown
    """The count of the latest response alone. Set it against `modelContextWindow` to show how full
    the context is."""
    model_context_window: int | None = None
    """How many tokens the model can take at once. Null if that is not known."""
    cost_usd: float | None = None
    """An estimate of what `total` cost, in US dollars, over the responses whose price is known.
    Absent if none is. A threadfork extension."""
    sub_agents: TurnUsage | None = None
    """The part of `total` and `costUsd` that its sub-agents used, at any depth. Absent if they used
    nothing. A threadfork extension."""


class ThreadTokenUsageUpdatedNotification(TurnScoped):
    turn_id: str
    """The turn that got the response. After a resume or a fork, the last turn of the history."""
    token_usage: ThreadTokenUsage
    """The thread's counts so far, which replace earlier ones."""


class ThreadSampleParams(WireModel):
    thread_id: str
    """A loaded thread that is idle."""
    expected_turn_id: str
    """The thread's last turn, which must have ended."""
    prompt: str
    """What to ask the model, after the whole conversation."""
    model: str | None = None
    """Another model of the thread's provider, for this question alone."""
    stream: bool | None = None
    """Refused with `not-supported` if it is true."""
    allow_in_progress_turn: bool | None = None
    """Refused with `not-supported` if it is true."""


class ThreadSampleResponse(WireModel):
    source_turn_id: str
    """The turn that the answer follows."""
    response_id: str
    """An id for this answer. It is the server's own, not the provider's."""
    text: str | None = None
    """The answer. Null if the model said nothing, or tried to call a tool."""
    input_tokens: int | None = None
    """The size of the request, if the provider says."""
    cached_input_tokens: int | None = None
    """The part of it that the provider's cache served."""
    output_tokens: int | None = None
    """The size of the answer, if the provider says."""


class RawResponseItemCompletedNotification(TurnScoped):
    item: JsonObject
    """Something that the model is told or has said, as an item of the Responses API, whatever the
    provider."""


class RawResponseCompletedNotification(TurnScoped):
    response_id: str
    """The provider's id for the response, or a new one if it gave none."""
    usage: TokenUsageBreakdown | None = None
    """The tokens of this response alone. They are estimated if the provider did not count them."""
