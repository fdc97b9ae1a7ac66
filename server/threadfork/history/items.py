"""What a conversation is made of: parts, messages, and what a reader sees of tool calls.

Field names here are part of the stored format. An action is for readers only: the model is told
the call and its result, which are records of their own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from threadfork.jsontext import JsonObject


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    elements: list[JsonObject] = field(default_factory=list)  # a client's own marks on the text
    blob: str | None = None  # as stored, it takes the place of a tool's large output
    type: Literal["text"] = "text"


@dataclass(frozen=True, slots=True)
class Image:
    """Either a remote `url`, or `data` in base64. As stored, a `blob` takes the data's place."""

    media_type: str | None = None
    data: str | None = field(default=None, repr=False)
    blob: str | None = None
    url: str | None = None
    path: str | None = None  # of the local file that it was read from
    detail: str | None = None
    type: Literal["image"] = "image"

    @property
    def as_url(self) -> str:
        return self.url or f"data:{self.media_type};base64,{self.data or ''}"


@dataclass(frozen=True, slots=True)
class Mention:
    name: str
    path: str
    type: Literal["mention"] = "mention"


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    path: str
    text: str = ""  # as it was when the user invoked it
    type: Literal["skill"] = "skill"


Part = Text | Image | Mention | Skill


def text_of(parts: Sequence[Part]) -> str:
    if len(parts) == 1 and type(only := parts[0]) is Text:
        return only.text
    return "\n".join(part.text for part in parts if isinstance(part, Text))


Progress = Literal["running", "completed", "failed", "declined", "stopped", "cut off"]


@dataclass(frozen=True, slots=True)
class CommandRun:
    """A process, as a call left it. A `CommandUpdated` record may tell more."""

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

    @property
    def is_left_running(self) -> bool:
        is_open = self.status == "completed" and self.exit_code is None
        return is_open and bool(self.process_id) and not self.is_follow_up

    @property
    def key(self) -> str:
        """Names the process in its thread, where a model may use a call's id twice."""
        return f"{self.id} {self.process_id}"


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
class FailedChange(FileChange):
    """A change that was not made, with the reason. Only these store the extra key."""

    error: str = ""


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
class AgentState:
    """How a sub-agent's last turn stands, with its last answer or its error."""

    thread_id: str
    status: Literal["running", "completed", "interrupted", "errored", "not_found"]
    message: str | None = None


@dataclass(frozen=True, slots=True)
class AgentCall:
    """A call by the thread `sender_id` that starts, steers, awaits or closes sub-agents."""

    id: str
    tool: Literal["spawn", "send", "wait", "close"]
    sender_id: str
    targets: tuple[str, ...] = ()
    status: Progress = "running"
    prompt: str | None = None
    model: str | None = None
    effort: str | None = None
    states: tuple[AgentState, ...] = ()
    error: str | None = None
    type: Literal["agent_call"] = "agent_call"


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


@dataclass(frozen=True, slots=True)
class HookPrompt:
    """What a hook said to keep a turn from ending."""

    id: str
    text: str
    run_id: str
    type: Literal["hook_prompt"] = "hook_prompt"


@dataclass(frozen=True, slots=True)
class WebSearch:
    """A step of the provider's own search: a query, a page that it opened, or a look in a page."""

    id: str
    queries: tuple[str, ...] = ()
    url: str | None = None
    pattern: str | None = None
    type: Literal["web_search"] = "web_search"

    @property
    def subject(self) -> str:
        return " in ".join(filter(None, (self.pattern, self.url))) or "; ".join(self.queries)


Action = (
    Compaction
    | CommandRun
    | FileChange
    | ExternalCall
    | AgentCall
    | ImageView
    | ReviewMark
    | HookPrompt
    | WebSearch
)


def with_status(action: Action, status: Progress) -> Action:
    """Set the status of an action that is still running. Any other is returned as it is."""
    if (
        isinstance(action, CommandRun | FileChange | ExternalCall | AgentCall)
        and action.status == "running"
    ):
        return replace(action, status=status)
    return action


@dataclass(frozen=True, slots=True)
class UserMessage:
    id: str
    parts: tuple[Part, ...]
    client_id: str | None = None
    type: Literal["user_message"] = "user_message"


@dataclass(frozen=True, slots=True)
class AgentMessage:
    id: str
    text: str
    phase: str | None = None
    type: Literal["agent_message"] = "agent_message"


PLAN_OPENS, PLAN_CLOSES = "<proposed_plan>", "</proposed_plan>"


@dataclass(frozen=True, slots=True)
class Plan:
    """What the model wrote between those two tags, in plan mode."""

    id: str
    text: str
    type: Literal["plan"] = "plan"

    @property
    def as_written(self) -> str:
        return "\n".join((PLAN_OPENS, self.text.rstrip(), PLAN_CLOSES))


@dataclass(frozen=True, slots=True)
class Reasoning:
    """`opaque` is the provider's own state, which only the model named by `origin` can read."""

    id: str
    summary: tuple[str, ...] = ()
    content: tuple[str, ...] = ()
    opaque: str | None = None
    origin: str | None = None
    type: Literal["reasoning"] = "reasoning"


Item = UserMessage | AgentMessage | Plan | Reasoning | Action
"""Something that a reader sees in a turn."""

Role = Literal["developer", "user", "assistant"]


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: tuple[Part, ...]
    phase: str | None = None
    type: Literal["message"] = "message"


@dataclass(frozen=True, slots=True)
class ToolCall:
    call_id: str
    name: str
    arguments: str
    type: Literal["tool_call"] = "tool_call"


@dataclass(frozen=True, slots=True)
class ToolResult:
    call_id: str
    parts: tuple[Part, ...]
    type: Literal["tool_result"] = "tool_result"


Entry = Message | Reasoning | ToolCall | ToolResult
"""Something that a model is told."""
