"""The params of ACP's requests, and the server's values that they stand for."""

import os
from base64 import b64decode
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field

from threadfork.acp import views
from threadfork.history.images import image_from_url
from threadfork.history.items import Mention, Part, Text
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork_protocol.base import WireModel


def _absolute(path: str) -> str:
    if not os.path.isabs(path) or "\0" in path:
        raise ValueError("must be an absolute path")
    return path


Folder = Annotated[str, AfterValidator(_absolute)]
T = TypeVar("T")
_List = Annotated[list[T], BeforeValidator(lambda given: [] if given is None else given)]


class Authenticate(WireModel):
    method_id: str


class ListSessions(WireModel):
    cwd: Folder | None = None
    cursor: str | None = None


class OfSession(WireModel):
    session_id: str


class SetTitle(OfSession):
    title: str


class SetMode(OfSession):
    mode_id: str


class SetOption(OfSession):
    config_id: str
    value: str


class _Variable(WireModel):
    name: str
    value: str


class _McpServer(WireModel):
    name: str
    type: str = "stdio"
    command: str | None = None
    args: _List[str] = Field([])
    env: _List[_Variable] = Field([])
    url: str | None = None
    headers: _List[_Variable] = Field([])

    def table(self) -> JsonObject:
        """This server as a `[mcp_servers.NAME]` table of the config."""
        if self.type == "http":
            return {"url": self.url, "http_headers": {h.name: h.value for h in self.headers}}
        env = {each.name: each.value for each in self.env}
        return {"command": self.command, "args": self.args, "env": env}


class NewSession(WireModel):
    cwd: Folder
    additional_directories: _List[Folder] = Field([])
    mcp_servers: _List[_McpServer] = Field([])


class OpenSession(NewSession, OfSession):
    pass


class ForkSession(OpenSession):
    cursor_id: str | None = None
    meta: Any = Field(None, alias="_meta")


class _TextBlock(WireModel):
    type: Literal["text"]
    text: str


class _ImageBlock(WireModel):
    type: Literal["image"]
    data: str
    mime_type: str


class _LinkBlock(WireModel):
    type: Literal["resource_link"]
    name: str
    uri: str


class _Resource(WireModel):
    uri: str
    mime_type: str | None = None
    text: str | None = None
    blob: str = ""


class _ResourceBlock(WireModel):
    type: Literal["resource"]
    resource: _Resource


_Block = _TextBlock | _ImageBlock | _LinkBlock | _ResourceBlock


class Prompt(OfSession):
    prompt: Annotated[list[Annotated[_Block, Field(discriminator="type")]], Field(min_length=1)]

    def parts(self) -> tuple[Part, ...]:
        return tuple(map(_part, self.prompt))

    def as_typed(self, folder: str) -> str:
        """The prompt as one text. A file after a space was typed there, and gives its path.

        Any other is left out, since some editors attach the open file to each prompt.
        """
        line = ""
        for block in self.prompt:
            if isinstance(block, _TextBlock):
                line += block.text
            elif line[-1:].isspace() and not isinstance(block, _ImageBlock):
                uri = block.uri if isinstance(block, _LinkBlock) else block.resource.uri
                line += _path_in(uri).removeprefix(f"{folder}/")
        return line.strip()

    @property
    def has_image(self) -> bool:
        return any(isinstance(block, _ImageBlock) for block in self.prompt)


def _part(block: _Block) -> Part:
    match block:
        case _TextBlock():
            return Text(block.text)
        case _ImageBlock():
            return image_from_url(f"data:{block.mime_type};base64,{block.data}", None)
        case _LinkBlock():
            return Mention(block.name, _path_in(block.uri))
        case _ResourceBlock():
            return _embedded(block.resource)


def _embedded(file: _Resource) -> Part:
    if file.text is None and (file.mime_type or "").startswith("image/"):
        return image_from_url(f"data:{file.mime_type};base64,{file.blob}", None)
    try:
        text = b64decode(file.blob, validate=True).decode() if file.text is None else file.text
    except ValueError:
        problem = f"{file.uri} is neither text nor an image; give the agent its path instead"
        raise Refusal("invalid-input", problem) from None
    return Text(views.as_attached(file.uri, text))


def _path_in(uri: str) -> str:
    """The path of a whole local file. Any other address stays as it is."""
    is_file = uri.startswith("file:///") and not {"#", "?"} & set(uri)
    return unquote(urlsplit(uri).path) if is_file else uri
