"""The items of a turn."""

from typing import Annotated, Literal

from pydantic import Field

from threadfork_protocol import actions
from threadfork_protocol.actions import TimedItem
from threadfork_protocol.base import WireModel
from threadfork_protocol.inputs import ImageInput as ImageInput
from threadfork_protocol.inputs import LocalImageInput as LocalImageInput
from threadfork_protocol.inputs import MentionInput as MentionInput
from threadfork_protocol.inputs import SkillInput as SkillInput
from threadfork_protocol.inputs import TextInput as TextInput
from threadfork_protocol.inputs import UserInput as UserInput


class UserMessageItem(TimedItem):
    type: Literal["userMessage"] = "userMessage"
    """Marks an item as a prompt, or as input that steered a running turn."""
    content: list[UserInput]
    """The `input` that was sent, in its order."""
    client_id: str | None = None
    """The `clientUserMessageId` that came with the input, or null."""


class AgentMessageItem(TimedItem):
    type: Literal["agentMessage"] = "agentMessage"
    """Marks an item as the model's words to the user. A turn may have several."""
    text: str
    """The whole message, usually Markdown. It is empty in `item/started`, and grows by
    `item/agentMessage/delta`."""
    phase: Literal["commentary", "partial_answer", "final_answer"] | None = None
    """Whether the model meant this as a remark along the way or as its answer. Null unless a
    Responses API says which."""


class PlanItem(TimedItem):
    type: Literal["plan"] = "plan"
    """Marks an item as the plan that the model proposes in plan mode."""
    text: str
    """The whole plan, in Markdown. It is empty in `item/started`, and grows by `item/plan/delta`.
    """


class HookPromptFragment(WireModel):
    text: str
    """The reason that the hook gave, which the model gets as a prompt."""
    hook_run_id: str
    """The `id` of that run, as in `hook/completed`."""


class HookPromptItem(TimedItem):
    type: Literal["hookPrompt"] = "hookPrompt"
    """Marks an item as what a `Stop` hook said to keep the turn going."""
    fragments: list[HookPromptFragment]
    """Always one: each hook gets an item of its own."""


class WebSearchAction(WireModel):
    type: Literal["search", "openPage", "findInPage", "other"]
    """What the provider did. `other` if it did not say."""
    query: str | None = None
    """The first of `queries`, for clients that show only one."""
    queries: list[str] | None = None
    """For `search`: what it searched for."""
    url: str | None = None
    """The page that it opened or looked in."""
    pattern: str | None = None
    """For `findInPage`: what it looked for."""


class WebSearchItem(TimedItem):
    type: Literal["webSearch"] = "webSearch"
    """Marks an item as a step of the provider's own web search."""
    query: str
    """The queries or the page, as one line to show."""
    action: WebSearchAction | None = None
    """The same in parts. What was found goes only to the model."""


class ReasoningItem(TimedItem):
    type: Literal["reasoning"] = "reasoning"
    """Marks an item as the model's thinking, as far as its provider shows it."""
    summary: list[str]
    """The provider's summary of the thinking, one string for each part. It may be empty."""
    content: list[str]
    """The raw thinking, one string for each part. Empty if the provider withholds it."""


ThreadItem = Annotated[
    UserMessageItem
    | AgentMessageItem
    | PlanItem
    | HookPromptItem
    | WebSearchItem
    | ReasoningItem
    | actions.CommandExecutionItem
    | actions.FileChangeItem
    | actions.McpToolCallItem
    | actions.DynamicToolCallItem
    | actions.CollabAgentToolCallItem
    | actions.ImageViewItem
    | actions.ContextCompactionItem
    | actions.EnteredReviewModeItem
    | actions.ExitedReviewModeItem,
    Field(discriminator="type"),
]


class TurnScoped(WireModel):
    thread_id: str
    """The thread that the turn runs in. One connection may hear many threads."""
    turn_id: str
    """The turn that this belongs to, as in `turn/started`."""


class ItemStartedNotification(TurnScoped):
    item: ThreadItem
    """The item as it begins. Deltas add to it, and `item/completed` replaces it."""
    started_at_ms: int
    """When it began, in Unix milliseconds; the same as in the item."""


class ItemCompletedNotification(TurnScoped):
    item: ThreadItem
    """The item as it is stored. Use it in place of what you built from deltas."""
    completed_at_ms: int
    """When it ended, in Unix milliseconds; the same as in the item."""


class AgentMessageDeltaNotification(TurnScoped):
    item_id: str
    """The `agentMessage` item that is being written."""
    delta: str
    """Text to append to that item's `text`."""


class PlanDeltaNotification(TurnScoped):
    item_id: str
    """The `plan` item that is being written."""
    delta: str
    """Text to append to that item's `text`."""


class ReasoningSummaryPartAddedNotification(TurnScoped):
    item_id: str
    """The `reasoning` item whose summary gains a part."""
    summary_index: int
    """The new part's position in the item's `summary`, from 0."""


class ReasoningSummaryTextDeltaNotification(TurnScoped):
    item_id: str
    """The `reasoning` item whose summary is being written."""
    summary_index: int
    """Which string of the item's `summary` grows, from 0."""
    delta: str
    """Text to append to that part of the summary."""


class ReasoningTextDeltaNotification(TurnScoped):
    item_id: str
    """The `reasoning` item whose raw thinking is being written."""
    content_index: int
    """Which string of the item's `content` grows, from 0."""
    delta: str
    """Text to append to that part of the thinking."""
