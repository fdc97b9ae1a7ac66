"""The items that tool calls make."""

from typing import Any, Literal

from pydantic import Field

from threadfork_protocol.base import JsonObject, WireModel

ActionStatus = Literal["inProgress", "completed", "failed", "declined"]


class TimedItem(WireModel):
    id: str
    started_at_ms: int | None = None
    completed_at_ms: int | None = None


class CommandAction(WireModel):
    type: Literal["unknown"] = "unknown"
    command: str


class CommandExecutionItem(TimedItem):
    """Completed with no `exitCode`, its process goes on as the background terminal `processId`."""

    type: Literal["commandExecution"] = "commandExecution"
    command: str
    cwd: str
    command_actions: list[CommandAction]
    status: ActionStatus
    source: Literal["agent", "userShell", "unifiedExecInteraction"]
    aggregated_output: str | None = None
    exit_code: int | None = None
    process_id: str | None = None
    duration_ms: int | None = None


class PatchChangeKind(WireModel):
    type: Literal["add", "update", "delete"]
    move_path: str | None = Field(default=None, alias="move_path")


class FileUpdateChange(WireModel):
    path: str
    kind: PatchChangeKind
    diff: str


class FileChangeItem(TimedItem):
    type: Literal["fileChange"] = "fileChange"
    changes: list[FileUpdateChange]
    status: ActionStatus


class ToolCallItem(TimedItem):
    tool: str
    arguments: Any
    status: Literal["inProgress", "completed", "failed"]
    duration_ms: int | None = None


class McpToolCallResult(WireModel):
    content: list[JsonObject]


class McpToolCallError(WireModel):
    message: str


class McpToolCallItem(ToolCallItem):
    type: Literal["mcpToolCall"] = "mcpToolCall"
    server: str
    result: McpToolCallResult | None = None
    error: McpToolCallError | None = None


class DynamicToolText(WireModel):
    type: Literal["inputText"] = "inputText"
    text: str


class DynamicToolImage(WireModel):
    type: Literal["inputImage"] = "inputImage"
    image_url: str


class DynamicToolCallItem(ToolCallItem):
    type: Literal["dynamicToolCall"] = "dynamicToolCall"
    namespace: str | None = None
    content_items: list[DynamicToolText | DynamicToolImage] | None = None
    success: bool | None = None


class ImageViewItem(TimedItem):
    type: Literal["imageView"] = "imageView"
    path: str


class ContextCompactionItem(TimedItem):
    type: Literal["contextCompaction"] = "contextCompaction"


class EnteredReviewModeItem(TimedItem):
    type: Literal["enteredReviewMode"] = "enteredReviewMode"
    review: str


class ExitedReviewModeItem(TimedItem):
    type: Literal["exitedReviewMode"] = "exitedReviewMode"
    review: str
