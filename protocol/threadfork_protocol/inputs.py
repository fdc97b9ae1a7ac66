"""A user's input."""

from typing import Annotated, Literal

from pydantic import Field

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
