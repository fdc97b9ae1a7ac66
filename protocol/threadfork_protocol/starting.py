"""What starts a thread or a turn. It imports no result, so a server's first turn loads little."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.inputs import UserInput
from threadfork_protocol.policies import SandboxMode, SandboxPolicy, SettingsParams

HistoryMode = Literal["legacy", "paginated"]
ReasoningSummary = Literal["auto", "concise", "detailed", "none"]
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


class DynamicToolFunction(WireModel):
    """With `deferLoading`, the model is offered it only once it has searched for it."""

    name: ToolName
    description: str
    input_schema: JsonObject | None = None
    defer_loading: bool | None = None


class DynamicToolSpec(DynamicToolFunction):
    """A function, or a namespace of `tools`, which the model sees as `<namespace>__<name>`."""

    type: Literal["function", "namespace"] | None = None
    tools: list[DynamicToolFunction] | None = None


class ThreadSettingsParams(SettingsParams):
    """`config` overrides `config.toml` for this thread; its keys may be dotted."""

    model_provider: str | None = None
    sandbox: SandboxMode | None = None
    base_instructions: str | None = None
    developer_instructions: str | None = None
    tool_allowlist: list[str] | None = None
    config: JsonObject | None = None


class ThreadStartParams(ThreadSettingsParams):
    ephemeral: bool | None = None
    dynamic_tools: list[DynamicToolSpec] | None = None
    history_mode: HistoryMode | None = None
    thread_source: str | None = None


class AdditionalContextEntry(WireModel):
    kind: Literal["untrusted", "application"]
    value: str


class InputParams(WireModel):
    thread_id: str
    input: list[UserInput]
    client_user_message_id: str | None = None
    additional_context: dict[str, AdditionalContextEntry] | None = None


class CollaborationSettings(WireModel):
    model_config = ConfigDict(alias_generator=None)

    model: str
    reasoning_effort: str | None = None
    developer_instructions: str | None = None


class CollaborationMode(WireModel):
    """Its settings take precedence over the turn's `model` and `effort`."""

    mode: Literal["plan", "default"]
    settings: CollaborationSettings


class TurnSettingsParams(SettingsParams):
    thread_id: str
    collaboration_mode: CollaborationMode | None = None
    effort: str | None = None
    summary: ReasoningSummary | None = None
    sandbox_policy: SandboxPolicy | None = None


class TurnLimits(WireModel):
    """A turn that reaches one of these is stopped. It ends as `failed`, and says why."""

    max_steps: Annotated[int, Field(gt=0)] | None = None
    """How many responses the model may make. It defaults to the config's `max_turn_steps`."""
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    """No response is asked for once the turn's input and output tokens have reached this."""
    max_cost_usd: Annotated[float, Field(gt=0)] | None = None
    """Likewise for its cost, in US dollars. A model of unknown price stops the turn at once."""
    max_seconds: Annotated[float, Field(gt=0)] | None = None
    """How long it may run. Then its response or its command is cut off."""


class TurnStartParams(InputParams, TurnSettingsParams):
    """During a turn, the input steers that turn, and is answered under these settings."""

    output_schema: JsonObject | None = None
    service_tier_for_turn: str | None = None
    tool_output: JsonObject | None = None
    limits: TurnLimits | None = None
    """Bounds for this turn alone. With them, input never joins a running turn. An extension."""
