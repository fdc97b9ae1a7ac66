"""The JSON of threads, turns, items and deltas, as `TypedDict`s that mypy checks.

Each has the name and the fields of a model in `threadfork_protocol`. The models themselves are not
used here: a history holds thousands of items, and pydantic takes longer to build `Thread` on its
first use than a whole fork takes.
"""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from threadfork.jsontext import JsonObject
from threadfork_protocol.actions import ActionStatus
from threadfork_protocol.turns import TurnItemsView


class TimedItem(TypedDict):
    id: str
    startedAtMs: int
    completedAtMs: int | None


class UserMessageItem(TimedItem):
    type: Literal["userMessage"]
    content: list[JsonObject]
    clientId: str | None


class AgentMessageItem(TimedItem):
    type: Literal["agentMessage"]
    text: str
    phase: str | None


class PlanItem(TimedItem):
    type: Literal["plan"]
    text: str


class HookPromptItem(TimedItem):
    type: Literal["hookPrompt"]
    fragments: list[JsonObject]


class WebSearchItem(TimedItem):
    type: Literal["webSearch"]
    query: str
    action: JsonObject


class ReasoningItem(TimedItem):
    type: Literal["reasoning"]
    summary: Sequence[str]
    content: Sequence[str]


class ActionItem(TimedItem):
    interruption: Literal["stopped", "cutOff"] | None


class CommandExecutionItem(ActionItem):
    type: Literal["commandExecution"]
    command: str
    cwd: str
    commandActions: list[JsonObject]
    status: ActionStatus
    aggregatedOutput: str | None
    exitCode: int | None
    processId: str | None
    source: Literal["agent", "userShell", "unifiedExecInteraction"]
    durationMs: int | None


class FileChangeItem(ActionItem):
    type: Literal["fileChange"]
    changes: list[JsonObject]
    status: ActionStatus
    error: str | None


class ToolCallItem(ActionItem):
    tool: str
    arguments: Any
    durationMs: int | None
    status: ActionStatus


class McpToolCallItem(ToolCallItem):
    type: Literal["mcpToolCall"]
    server: str | None
    result: JsonObject | None
    error: JsonObject | None


class DynamicToolCallItem(ToolCallItem):
    type: Literal["dynamicToolCall"]
    namespace: str | None
    contentItems: list[JsonObject] | None
    success: bool | None


class CollabAgentToolCallItem(ActionItem):
    type: Literal["collabAgentToolCall"]
    tool: str
    status: ActionStatus
    senderThreadId: str
    receiverThreadIds: Sequence[str]
    prompt: str | None
    model: str | None
    reasoningEffort: str | None
    agentsStates: JsonObject
    error: str | None


class ContextCompactionItem(TimedItem):
    type: Literal["contextCompaction"]


class ImageViewItem(TimedItem):
    type: Literal["imageView"]
    path: str


class EnteredReviewModeItem(TimedItem):
    type: Literal["enteredReviewMode"]
    review: str


class ExitedReviewModeItem(TimedItem):
    type: Literal["exitedReviewMode"]
    review: str


ThreadItem = (
    UserMessageItem
    | AgentMessageItem
    | PlanItem
    | HookPromptItem
    | WebSearchItem
    | ReasoningItem
    | CommandExecutionItem
    | FileChangeItem
    | McpToolCallItem
    | DynamicToolCallItem
    | CollabAgentToolCallItem
    | ContextCompactionItem
    | ImageViewItem
    | EnteredReviewModeItem
    | ExitedReviewModeItem
)


class TurnError(TypedDict):
    message: str
    codexErrorInfo: str | JsonObject
    additionalDetails: None
    missingEnvVar: str | None


class Turn(TypedDict):
    id: str
    rootTurnId: str
    status: Literal["completed", "interrupted", "failed", "inProgress"]
    items: list[ThreadItem]
    itemsView: TurnItemsView
    error: TurnError | None
    interruptedBy: Literal["client", "server", "fork"] | None
    startedAt: int
    completedAt: int | None
    durationMs: int | None
    usage: JsonObject | None


class ThreadStatus(TypedDict):
    type: Literal["notLoaded", "idle", "active", "systemError"]
    activeFlags: NotRequired[list[str]]


class HistoryGap(TypedDict):
    threadId: str
    reason: Literal["missing", "damaged"]
    message: str


class Thread(TypedDict):
    id: str
    sessionId: str
    name: str | None
    preview: str
    status: ThreadStatus
    ephemeral: bool
    path: str | None
    cwd: str
    model: str | None
    modelProvider: str
    reasoningEffort: str | None
    createdAt: int
    updatedAt: int
    recencyAt: int
    historyMode: str
    cliVersion: str
    source: str | JsonObject
    parentThreadId: str | None
    agentNickname: str | None
    originator: str | None
    threadSource: str | None
    gitInfo: JsonObject | None
    projectId: None
    forkedFromId: str | None
    forkedAtTurnId: str | None
    workspaceFork: JsonObject | None
    sharedWorkspace: JsonObject | None
    unconfined: bool
    turns: list[Turn]
    historyGaps: list[HistoryGap]


class AgentMessageDeltaNotification(TypedDict):
    threadId: str
    turnId: str | None
    itemId: str
    delta: str


class ReasoningSummaryTextDeltaNotification(AgentMessageDeltaNotification):
    summaryIndex: int


class ReasoningTextDeltaNotification(AgentMessageDeltaNotification):
    contentIndex: int
