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
    content: list[UserInput]
    client_id: str | None = None


class AgentMessageItem(TimedItem):
    type: Literal["agentMessage"] = "agentMessage"
    text: str
    phase: Literal["commentary", "partial_answer", "final_answer"] | None = None


class ReasoningItem(TimedItem):
    type: Literal["reasoning"] = "reasoning"
    summary: list[str]
    content: list[str]


ThreadItem = Annotated[
    UserMessageItem
    | AgentMessageItem
    | ReasoningItem
    | actions.CommandExecutionItem
    | actions.FileChangeItem
    | actions.McpToolCallItem
    | actions.DynamicToolCallItem
    | actions.ImageViewItem
    | actions.ContextCompactionItem
    | actions.EnteredReviewModeItem
    | actions.ExitedReviewModeItem,
    Field(discriminator="type"),
]


class TurnScoped(WireModel):
    thread_id: str
    turn_id: str


class ItemStartedNotification(TurnScoped):
    item: ThreadItem
    started_at_ms: int


class ItemCompletedNotification(TurnScoped):
    item: ThreadItem
    completed_at_ms: int


class AgentMessageDeltaNotification(TurnScoped):
    item_id: str
    delta: str


class ReasoningSummaryPartAddedNotification(TurnScoped):
    item_id: str
    summary_index: int


class ReasoningSummaryTextDeltaNotification(TurnScoped):
    item_id: str
    summary_index: int
    delta: str


class ReasoningTextDeltaNotification(TurnScoped):
    item_id: str
    content_index: int
    delta: str
