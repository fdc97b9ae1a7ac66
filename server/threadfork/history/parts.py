"""The pieces of a message. Field names here are part of the stored format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
