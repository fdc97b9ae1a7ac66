"""Large values, stored once each under their digest."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from threadfork import jsontext, limits
from threadfork.history.items import Image, Message, Part, ToolResult, UserMessage
from threadfork.history.lines import digest_of
from threadfork.history.records import Body, Context, ItemDone, Record, SettingsChanged
from threadfork.history.settings import Settings, settings_from_json
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.store import disk

_DIGEST = re.compile("[0-9a-f]+")


class Blobs:
    def __init__(self, home: Path) -> None:
        self._folder = home / "blobs"

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        if self.get(digest) is None:
            disk.create(self._folder / digest, data)
        return digest

    def get(self, digest: str) -> bytes | None:
        """None if the blob is lost or changed."""
        if not _DIGEST.fullmatch(digest):
            return None
        try:
            data = (self._folder / digest).read_bytes()
        except FileNotFoundError:
            return None
        return data if digest_of(data) == digest else None

    def pack(self, body: Body) -> Body:
        """The record as it is stored, with its large values moved out."""
        if isinstance(body, SettingsChanged):
            return replace(body, settings=self.pack_settings(body.settings))
        return _with_images(body, self._pack_image)

    def unpack(self, record: Record) -> tuple[Record, int]:
        """The record with its images' data, and the size of that data."""
        size, lost = 0, None

        def fill(image: Image) -> Image:
            nonlocal size, lost
            if image.blob is None:
                return image
            if (data := self.get(image.blob)) is None:
                lost = image.blob
                return image
            encoded = b64encode(data).decode()
            size += len(encoded)
            return replace(image, data=encoded, blob=None)

        body = _with_images(record.body, fill)
        return replace(record, body=body, lost_blob=lost), size

    def pack_settings(self, settings: JsonObject) -> JsonObject:
        encoded = {name: jsontext.dumps(value) for name, value in settings.items()}
        packed = dict(settings)
        for name in sorted(encoded, key=lambda name: -len(encoded[name])):
            if len(jsontext.dumps(packed)) <= limits.INLINE_SETTINGS_BYTES:
                break
            del packed[name]
            packed.setdefault("blobs", {})[name] = self.put(encoded[name])
        return packed

    def settings(self, thread_id: str, stored: JsonObject) -> Settings:
        values, lost = self._unpack(stored, stored.get("blobs", ()))
        if lost:
            name = lost[0]
            raise Refusal(
                "history-damaged",
                f"the {name} of thread {thread_id} cannot be read: put the file "
                f"{self._folder / stored['blobs'][name]} back",
            )
        return settings_from_json(values)

    def brief_settings(self, stored: JsonObject) -> Settings:
        """Settings in which only what a list shows is sure to be filled in."""
        return settings_from_json(self._unpack(stored, ("model", "provider", "cwd", "effort"))[0])

    def _pack_image(self, image: Image) -> Image:
        if image.data is None:
            return image
        return replace(image, data=None, blob=self.put(b64decode(image.data)))

    def _unpack(self, stored: JsonObject, names: Collection[str]) -> tuple[JsonObject, list[str]]:
        values, lost = dict(stored), []
        for name, digest in stored.get("blobs", {}).items():
            if name in names:
                if (data := self.get(digest)) is None:
                    lost.append(name)
                else:
                    values[name] = jsontext.loads(data)
        return values, lost


def _with_images(body: Body, change: Callable[[Image], Image]) -> Body:
    def changed(parts: tuple[Part, ...]) -> tuple[Part, ...]:
        return tuple(change(part) if isinstance(part, Image) else part for part in parts)

    match body:
        case ItemDone(item=UserMessage() as item):
            return replace(body, item=replace(item, parts=changed(item.parts)))
        case Context(entry=Message() | ToolResult() as entry):
            return replace(body, entry=replace(entry, parts=changed(entry.parts)))
    return body
