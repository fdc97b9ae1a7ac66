"""What a conversation is made of. Field names here are part of the stored format."""

from dataclasses import dataclass, field
from typing import Literal

from threadfork.jsontext import JsonObject


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    elements: list[JsonObject] = field(default_factory=list)  # a client's own marks on the text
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


def text_of(parts: tuple[Part, ...]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, Text))
