"""What a conversation is made of. Field names here are part of the stored format."""

from dataclasses import dataclass, field
from typing import Literal

from threadfork.jsontext import JsonObject


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    elements: list[JsonObject] = field(default_factory=list)  # a client's own marks on the text
    type: Literal["text"] = "text"


Part = Text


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


Item = UserMessage | AgentMessage | Reasoning
"""Something that a reader sees in a turn."""

Role = Literal["developer", "user", "assistant"]


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    parts: tuple[Part, ...]
    phase: str | None = None
    type: Literal["message"] = "message"


Entry = Message | Reasoning
"""Something that a model is told."""


def text_of(parts: tuple[Part, ...]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))
