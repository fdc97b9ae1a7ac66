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
    """A tool that the client runs when the server sends `item/tool/call`."""

    name: ToolName
    """What the model calls it: letters, digits, `_` and `-`. With its namespace and `__` before it,
    at most 64 characters."""
    description: str
    """Tells the model what the tool does and when to use it."""
    input_schema: JsonObject | None = None
    """The JSON Schema of an object that holds the arguments; by default, none. The server does not
    check calls against it."""
    defer_loading: bool | None = None
    """Offer the tool only once the model has found it with `tool_search`, which keeps a long list
    out of its context."""


class DynamicToolSpec(DynamicToolFunction):
    """A function, or a namespace of `tools`, which the model sees as `<namespace>__<name>`."""

    name: ToolName
    """The tool's or the namespace's name: up to 64 letters, digits, `_` and `-`. A tool replaces a
    built-in one of the same name."""
    description: str
    """Tells the model what the tool does and when to use it. A namespace's is required, and
    ignored."""
    type: Literal["function", "namespace"] | None = None
    """Accepted and ignored: an entry is a namespace if it has `tools`."""
    tools: list[DynamicToolFunction] | None = None
    """The functions of a namespace. Its own `inputSchema` and `deferLoading` are then ignored."""


class ThreadSettingsParams(SettingsParams):
    """What a start, a resume and a fork can all set."""

    model_provider: str | None = None
    """The provider that serves the model, by an `id` from `modelProvider/list`. An unknown one is
    refused with `invalid-config`."""
    sandbox: SandboxMode | None = None
    """What commands and patches may change, with the details from the config. A new thread gets the
    config's mode, or else `read-only`."""
    base_instructions: str | None = None
    """Replaces threadfork's own system prompt. To add to it, use `developerInstructions`."""
    developer_instructions: str | None = None
    """Standing instructions that the model gets besides the system prompt. Forks inherit them."""
    dynamic_tools: list[DynamicToolSpec] | None = None
    """Tools that the client runs itself. They are stored, and forks inherit them. On a resume or a
    fork, a list replaces the thread's, and `[]` removes them."""
    tool_allowlist: list[str] | None = None
    """The only tools that the model may use, built-in, MCP or the client's, by the names that it
    sees. `[]` allows none. Forks inherit it."""
    config: JsonObject | None = None
    """Overrides of `config.toml` for this thread; keys may be dotted. Only the settings and limits
    that they lead to are stored, so send the rest again after a restart."""


class ThreadStartParams(ThreadSettingsParams):
    ephemeral: bool | None = None
    """Keep the thread in memory only. It is never listed, takes no snapshots, and is gone once it
    is unloaded."""
    history_mode: HistoryMode | None = None
    """Stored and reported, with no other effect: every thread can be read whole or in pages.
    `paginated` by default."""
    thread_source: str | None = None
    """A label of your own for what started the thread. Up to 64 characters come back in
    `thread.threadSource`."""
    experimental_raw_events: bool | None = None
    """Also send `rawResponseItem/completed` and `rawResponse/completed`, for as long as the thread
    stays loaded."""


class AdditionalContextEntry(WireModel):
    kind: Literal["untrusted", "application"]
    """`application` text goes to the model as a developer's message. `untrusted` text goes as the
    user's, labelled as not being instructions."""
    value: str
    """The text for the model, such as what is selected in the editor."""


class InputParams(WireModel):
    thread_id: str
    """The thread that gets the input. This server must have it loaded, by a start, a resume or a
    fork."""
    input: list[UserInput]
    """The parts of one message from the user, in order: text, images, mentions and skills."""
    client_user_message_id: str | None = None
    """An id of your own, which comes back as the `userMessage` item's `clientId`. Sending it twice
    does not prevent a second message."""
    additional_context: dict[str, AdditionalContextEntry] | None = None
    """Background for the model, by topics that you name. It makes no item, and a topic is told
    again only when it changes."""


class CollaborationSettings(WireModel):
    model_config = ConfigDict(alias_generator=None)

    model: str
    """The model to use in this mode. In a request it wins over the `model` beside the mode."""
    reasoning_effort: str | None = None
    """The effort to use in this mode. In a request it wins over `effort`, and a null clears the
    thread's."""
    developer_instructions: str | None = None
    """What the model is told about the mode. Null gives threadfork's own words for `plan`, and none
    for `default`."""


class CollaborationMode(WireModel):
    """Whether the agent plans or acts, with the settings for that."""

    mode: Literal["plan", "default"]
    """`plan` tells the model to ask what it needs to know, propose a `plan` item and change
    nothing. That is only an instruction: the sandbox stays as it is."""
    settings: CollaborationSettings
    """The model, effort and instructions that go with the mode."""


class TurnSettingsParams(SettingsParams):
    thread_id: str
    """The loaded thread whose settings change. They last through a restart."""
    collaboration_mode: CollaborationMode | None = None
    """Enter or leave plan mode, for this and later turns. Its settings win over `model` and
    `effort`."""
    effort: str | None = None
    """How hard the model thinks in this and later turns, such as `low` or `high`. `model/list` has
    each model's choices."""
    summary: ReasoningSummary | None = None
    """How much of its thinking the provider should sum up in `reasoning` items, in this and later
    turns. Chat Completions has no such setting."""
    sandbox_policy: SandboxPolicy | None = None
    """The sandbox for this and later turns, in full: nothing is filled in from the config. It
    cannot be combined with `permissions`."""


class TurnLimits(WireModel):
    """A turn that reaches one of these is stopped. It ends as `failed`, and says why."""

    max_steps: Annotated[int, Field(gt=0)] | None = None
    """How many responses the model may make. It defaults to the config's `max_turn_steps`."""
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    """No response is asked for once the turn's input and output tokens have reached this."""
    max_cost_usd: Annotated[float, Field(gt=0)] | None = None
    """No response is asked for once the turn has cost this many US dollars. A model of unknown
    price stops the turn at once."""
    max_seconds: Annotated[float, Field(gt=0)] | None = None
    """How long the turn may run. Then its response or its command is cut off."""


class TurnStartParams(InputParams, TurnSettingsParams):
    """During a turn, the input steers that turn, and is answered under these settings."""

    output_schema: JsonObject | None = None
    """A JSON Schema that the provider is asked to hold the answer to, in this turn only. The answer
    is still text, so parse it yourself."""
    service_tier_for_turn: str | None = None
    """A `serviceTier` for this turn alone. It is ignored if the input steers a running turn."""
    tool_output: JsonObject | None = None
    """Refused with `not-supported` unless it is null. Use `thread/inject_items`."""
    limits: TurnLimits | None = None
    """Bounds for this turn alone. With them, input never joins a running turn. An extension."""
