"""What a reader sees of the agent's tool calls. Field names here are part of the stored format.

The model is told the call and its result, which are records of their own.
"""

from dataclasses import dataclass, replace
from typing import Literal

from threadfork.history.parts import Part, Text
from threadfork.jsontext import JsonObject

Progress = Literal["running", "completed", "failed", "declined"]


@dataclass(frozen=True, slots=True)
class CommandRun:
    """One call's look at a process. With no exit code, the process outlived the call."""

    id: str
    command: str
    cwd: str
    status: Progress = "running"
    output: Text | None = None
    exit_code: int | None = None
    process_id: str | None = None
    is_follow_up: bool = False  # a later call to a process that was already running
    by_user: bool = False
    type: Literal["command_run"] = "command_run"


@dataclass(frozen=True, slots=True)
class FileEdit:
    """`diff` is the content of an added or deleted file, and the hunks of an updated one."""

    path: str
    kind: Literal["add", "update", "delete"]
    diff: str
    moved_to: str | None = None
    type: Literal["file_edit"] = "file_edit"


@dataclass(frozen=True, slots=True)
class FileChange:
    id: str
    edits: tuple[FileEdit, ...]
    status: Progress = "running"
    type: Literal["file_change"] = "file_change"


@dataclass(frozen=True, slots=True)
class ExternalCall:
    """A call to an MCP server's tool, or to one of the client's. `parts` is what came back."""

    id: str
    via: Literal["mcp", "client"]
    owner: str | None  # the server, or the client's namespace
    tool: str
    arguments: JsonObject
    status: Progress = "running"
    parts: tuple[Part, ...] = ()
    type: Literal["external_call"] = "external_call"


@dataclass(frozen=True, slots=True)
class ImageView:
    id: str
    path: str
    type: Literal["image_view"] = "image_view"


@dataclass(frozen=True, slots=True)
class ReviewMark:
    id: str
    edge: Literal["entered", "exited"]
    text: str
    type: Literal["review_mark"] = "review_mark"


@dataclass(frozen=True, slots=True)
class Compaction:
    id: str
    type: Literal["compaction"] = "compaction"


Action = Compaction | CommandRun | FileChange | ExternalCall | ImageView | ReviewMark


def with_status(action: Action, status: Progress) -> Action:
    """Set the status of an action that is still running. Any other is returned as it is."""
    if isinstance(action, CommandRun | FileChange | ExternalCall) and action.status == "running":
        return replace(action, status=status)
    return action
