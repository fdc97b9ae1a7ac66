"""A user's input, and the items of a turn."""

from typing import Annotated, Literal

from pydantic import Field

from threadfork_protocol import actions
from threadfork_protocol.actions import TimedItem
from threadfork_protocol.base import WireModel


class ByteRange(WireModel):
    start: Annotated[int, Field(ge=0, lt=2**53)]
    end: Annotated[int, Field(ge=0, lt=2**53)]


class TextElement(WireModel):
    byte_range: ByteRange
    placeholder: str | None = None


class TextInput(WireModel):
    type: Literal["text"] = "text"
    text: str
    text_elements: list[TextElement] | None = Field(default=None, alias="text_elements")


ImageDetail = Literal["auto", "low", "high", "original"]


class ImageInput(WireModel):
    """`url` is a base64 data URL, or an http(s) URL for the provider to fetch."""

    type: Literal["image"] = "image"
    url: str
    detail: ImageDetail | None = None


class LocalImageInput(WireModel):
    type: Literal["localImage"] = "localImage"
    path: Annotated[str, Field(min_length=1)]
    detail: ImageDetail | None = None


class MentionInput(WireModel):
    type: Literal["mention"] = "mention"
    name: str
    path: str


class SkillInput(WireModel):
    """`path` is a SKILL.md, or its folder."""

    type: Literal["skill"] = "skill"
    name: str
    path: Annotated[str, Field(min_length=1)]


UserInput = Annotated[
    TextInput | ImageInput | LocalImageInput | MentionInput | SkillInput,
    Field(discriminator="type"),
]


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
