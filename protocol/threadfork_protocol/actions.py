"""The items that tool calls make."""

from typing import Any, Literal

from pydantic import Field

from threadfork_protocol.base import JsonObject, WireModel

ActionStatus = Literal["inProgress", "completed", "failed", "declined"]


class TimedItem(WireModel):
    id: str
    """Ties the item to its deltas and approvals, which carry it as `itemId`."""
    started_at_ms: int | None = None
    """When the item began, in Unix milliseconds."""
    completed_at_ms: int | None = None
    """When the item took its final form, in Unix milliseconds. Null in `item/started`."""


class ActionItem(TimedItem):
    interruption: Literal["stopped", "cutOff"] | None = None
    """Show this in place of `failed`. `stopped` if it or its turn was stopped, and `cutOff` if
    the server was killed or a fork began there. A threadfork extension."""


class CommandAction(WireModel):
    type: Literal["read", "listFiles", "search", "unknown"] = "unknown"
    """What this part of the line does. A line that may do more than these is one `unknown`."""
    command: str
    """This part of the line, without the shell that runs it."""
    name: str | None = None
    """The name of the file that a `read` reads."""
    path: str | None = None
    """The absolute path of that file, or the name of the folder that is listed or searched."""
    query: str | None = None
    """What a `search` looks for."""


class CommandExecutionItem(ActionItem):
    """A command that the agent or the user ran, which stays open until its process ends."""

    type: Literal["commandExecution"] = "commandExecution"
    """Marks an item as a shell command."""
    command: str
    """The line as it was run. The agent's includes the shell, as in `/bin/bash -c 'ls'`."""
    cwd: str
    """The absolute path of the folder that the command starts in."""
    command_actions: list[CommandAction]
    """What the line reads, lists or searches, for a label such as "Read a.txt". Never empty."""
    status: ActionStatus
    """`failed` if it could not start, was stopped or exited with a code other than 0. `declined` if
    the user, a rule or the approval policy kept it from running."""
    source: Literal["agent", "userShell", "unifiedExecInteraction"]
    """Who ran it: the `agent`, or the user through `thread/shellCommand`. `unifiedExecInteraction`
    is input to a running command, which has an item only if it needs approval."""
    aggregated_output: str | None = None
    """Its stdout and stderr together, with the middle cut out past 64 KiB. Null in
    `item/started`."""
    exit_code: int | None = None
    """Null until the process exits. In a stored turn, null with `completed` means that no end is
    on record: it runs in another thread or server, or was ended with its thread."""
    process_id: str | None = None
    """Names the process in `thread/backgroundTerminals/*`. It is the server's own id, not the
    system's."""
    duration_ms: int | None = None
    """From the item's start to its completion, with any wait for approval. Null until then."""


class PatchChangeKind(WireModel):
    type: Literal["add", "update", "delete"]
    """What happens to the file. A move is an `update` with a `move_path`."""
    move_path: str | None = Field(default=None, alias="move_path")
    """The file's new path if an `update` moves it, else null. Absent for other kinds."""


class FileUpdateChange(WireModel):
    path: str
    """The file's absolute path; for a move, the old one."""
    kind: PatchChangeKind
    """Whether the file is created, edited, moved or deleted, which decides how to read `diff`."""
    diff: str
    """The hunks of a unified diff for an `update`. For an `add` or a `delete`, the file's whole
    text."""


class FileChangeItem(ActionItem):
    type: Literal["fileChange"] = "fileChange"
    """Marks an item as an edit by `apply_patch`, `edit_file` or `write_file`."""
    changes: list[FileUpdateChange]
    """One entry for each file. They are there from `item/started` on, so show them with the
    approval."""
    status: ActionStatus
    """Files have changed only if this is `completed`: a patch applies whole or not at all."""
    error: str | None = None
    """Why the change was not made, unless the user declined it."""


class ToolCallItem(ActionItem):
    tool: str
    """The tool's own name, without its server or namespace."""
    arguments: Any
    """The JSON object that the model passed. The server does not check it against the tool's
    schema."""
    status: Literal["inProgress", "completed", "failed"]
    """`failed` if the tool reported an error, was not allowed to run or was interrupted."""
    duration_ms: int | None = None
    """How long the call took, with any wait for a client. Null while it runs."""


class McpToolCallResult(WireModel):
    content: list[JsonObject]
    """What the model was given, as MCP's `text` and `image` blocks. Long text is cut in the middle.
    """


class McpToolCallError(WireModel):
    message: str
    """The tool's own error text, or the reason why the call did not run or finish."""


class McpToolCallItem(ToolCallItem):
    type: Literal["mcpToolCall"] = "mcpToolCall"
    """Marks an item as a call to a tool of an MCP server."""
    server: str
    """The name of the server's table under `[mcp_servers]` in the config."""
    result: McpToolCallResult | None = None
    """The tool's output. Null unless `status` is `completed`."""
    error: McpToolCallError | None = None
    """What went wrong. Null unless `status` is `failed`."""


class DynamicToolText(WireModel):
    type: Literal["inputText"] = "inputText"
    """Marks a part of a tool's result as text."""
    text: str
    """What the model reads. Past 64 KiB for the whole result, the middle is cut out."""


class DynamicToolImage(WireModel):
    type: Literal["inputImage"] = "inputImage"
    """Marks a part of a tool's result as an image."""
    image_url: str
    """A base64 data URL, or an http(s) URL for the provider to fetch. A result keeps up to 8
    images."""


class DynamicToolCallItem(ToolCallItem):
    type: Literal["dynamicToolCall"] = "dynamicToolCall"
    """Marks an item as a call to one of the client's tools. A failed call that got no other item,
    such as one to an unknown tool, has this type too."""
    namespace: str | None = None
    """The namespace in `dynamicTools` that holds the tool. Null for a tool that stands alone."""
    content_items: list[DynamicToolText | DynamicToolImage] | None = None
    """The client's answer, or why the call failed. Null while it runs."""
    success: bool | None = None
    """True if `status` is `completed`, false if the call failed, and null while it runs."""


class CollabAgentState(WireModel):
    status: Literal["running", "completed", "interrupted", "errored", "notFound"]
    """How the sub-agent's last turn stood. `notFound` if the sender has no such sub-agent."""
    message: str | None = None
    """Its last answer, or with `errored` why it failed. Null if there is none."""


class CollabAgentToolCallItem(ActionItem):
    """A call with which the model starts, steers, awaits or closes sub-agents."""

    type: Literal["collabAgentToolCall"] = "collabAgentToolCall"
    """Marks an item as a call about sub-agents. A merge of one's files is a `fileChange`."""
    tool: Literal["spawnAgent", "sendInput", "wait", "closeAgent"]
    """Which of the model's tools was called."""
    status: Literal["inProgress", "completed", "failed"]
    """How the call itself went. For the sub-agents' own turns, see `agentsStates`."""
    sender_thread_id: str
    """The thread that made the call, which is the sub-agents' parent."""
    receiver_thread_ids: list[str]
    """The sub-agents that the call names. A spawn has the new thread's id once it has completed."""
    prompt: str | None = None
    """The message that a spawn or `sendInput` gives the sub-agent. Otherwise null."""
    model: str | None = None
    """The model of the sub-agent that a spawn has started. Otherwise null."""
    reasoning_effort: str | None = None
    """The effort of the sub-agent that a spawn has started. Null if the provider decides."""
    agents_states: dict[str, CollabAgentState]
    """How the sub-agents stood, by thread id. A wait has only those that had ended."""
    error: str | None = None
    """Why the call was refused, as when a limit is reached. A threadfork extension."""


class ImageViewItem(TimedItem):
    type: Literal["imageView"] = "imageView"
    """Marks an item as the agent looking at a local image with `view_image`."""
    path: str
    """The image's file on the server's machine. The item does not hold its bytes."""


class ContextCompactionItem(TimedItem):
    id: str
    """Also the id of the checkpoint. Pass it to `thread/checkpoint/read` for the summary."""
    type: Literal["contextCompaction"] = "contextCompaction"
    """Marks an item as a compaction, which replaces the model's context with a summary."""


class EnteredReviewModeItem(TimedItem):
    type: Literal["enteredReviewMode"] = "enteredReviewMode"
    """Marks the first item of a turn that `review/start` began."""
    review: str
    """A label for what is under review, such as `current changes`."""


class ExitedReviewModeItem(TimedItem):
    type: Literal["exitedReviewMode"] = "exitedReviewMode"
    """Marks the end of a review, which comes even if it failed or was interrupted."""
    review: str
    """The findings: the text of the agent's last message in the review."""
