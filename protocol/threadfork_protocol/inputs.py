"""A user's input."""

from typing import Annotated, Literal

from pydantic import Field

from threadfork_protocol.base import WireModel


class ByteRange(WireModel):
    start: Annotated[int, Field(ge=0, lt=2**53)]
    """The offset of the span's first byte in the UTF-8 text. It is stored unchecked."""
    end: Annotated[int, Field(ge=0, lt=2**53)]
    """The offset just past the span's last byte. It is stored unchecked."""


class TextElement(WireModel):
    byte_range: ByteRange
    """The part of the text that your interface treats as one thing, such as a pasted file's name.
    """
    placeholder: str | None = None
    """What your interface shows for that part. The server only hands it back."""


class TextInput(WireModel):
    type: Literal["text"] = "text"
    """Marks an input as the user's words."""
    text: str
    """What the model reads, as it is. A lone surrogate becomes U+FFFD."""
    text_elements: list[TextElement] | None = Field(default=None, alias="text_elements")
    """Spans that mean something to your interface. They come back in the `userMessage` item, and
    the model never sees them."""


ImageDetail = Literal["auto", "low", "high", "original"]


class ImageInput(WireModel):
    """An image that is given by its URL."""

    type: Literal["image"] = "image"
    """Marks an input as an image that is sent inline or by its address."""
    url: str
    """A base64 data URL of a PNG, JPEG, GIF or WebP, or an http(s) URL for the provider to fetch.
    """
    detail: ImageDetail | None = None
    """How closely the model should look at the image. Only OpenAI's two APIs are told."""


class LocalImageInput(WireModel):
    type: Literal["localImage"] = "localImage"
    """Marks an input as an image file on the server's machine."""
    path: Annotated[str, Field(min_length=1)]
    """A file of up to 20 MiB, absolute or from the thread's folder. It is read and stored at once,
    and the turn is refused if that fails."""
    detail: ImageDetail | None = None
    """How closely the model should look at the file. Only OpenAI's two APIs are told."""


class MentionInput(WireModel):
    type: Literal["mention"] = "mention"
    """Marks an input as a pointer to something, such as a file that the user picked with `@`."""
    name: str
    """What the user called it. The model is told this beside the path."""
    path: str
    """Where it is. The model gets only this text: the server opens nothing."""


class SkillInput(WireModel):
    """A skill that the model is told to follow."""

    type: Literal["skill"] = "skill"
    """Marks an input as a skill, whose whole text goes to the model."""
    name: str
    """What the model is told that the skill is called. Only `path` is used to find it."""
    path: Annotated[str, Field(min_length=1)]
    """A `SKILL.md` of up to 1 MiB, or its folder. It is read at once, and the turn is refused if
    that fails."""


UserInput = Annotated[
    TextInput | ImageInput | LocalImageInput | MentionInput | SkillInput,
    Field(discriminator="type"),
]
