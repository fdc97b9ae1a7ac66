"""What a conversation is made of. Field names here are part of the stored format."""

from dataclasses import dataclass
from typing import Literal

from threadfork.history.actions import Action
from threadfork.history.parts import Part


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


@dataclass(frozen=True, slots=True)
class Reasoning:
    """`opaque` is the provider's own state, which only the model named by `origin` can read."""

    id: str
    summary: tuple[str, ...] = ()
    content: tuple[str, ...] = ()
    opaque: str | None = None
    origin: str | None = None
    type: Literal["reasoning"] = "reasoning"


Item = UserMessage | AgentMessage | Reasoning | Action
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
