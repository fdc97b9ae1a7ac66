"""The text and images of a message, in the Responses API's shapes or in pi's."""

from threadfork.history.images import image_from_url
from threadfork.history.parts import Image, Part, Text
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.values import tables, text

_DETAILS = ("low", "high", "original")


def parts_of(content: object, reader: Reader) -> tuple[Part, ...]:
    if isinstance(content, str):
        return (Text(content),)
    parts: list[Part] = []
    for block in tables(content):
        if type(words := block.get("text")) is str:  # the usual case, and `match` is slow
            parts.append(Text(words))
        elif picture := _image_in(block, reader):
            parts.append(picture)
    return tuple(parts)


def words_of(content: object) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in tables(content) if type(block.get("text")) is str]


def _image_in(block: JsonObject, reader: Reader) -> Image | None:
    match block:
        case {"image_url": str(url)}:
            return _image(url, block.get("detail"), reader)
        case {"type": "image", "data": str(data)}:  # the bytes tell their own type
            return _image(f"data:application/octet-stream;base64,{data}", None, reader)
    reader.warn(f"Left out content of the type `{text(block.get('type'))[:64]}`.")
    return None


def _image(url: str, detail: object, reader: Reader) -> Image | None:
    try:
        return image_from_url(url, detail if detail in _DETAILS else None)
    except Refusal as refusal:
        reader.warn(f"Left out an image: {refusal.message}.")
        return None
