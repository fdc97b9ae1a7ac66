"""Large values, stored once each under their digest."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

from threadfork import jsontext, limits
from threadfork.history.codec import digest_of
from threadfork.history.context import entry_bytes
from threadfork.history.items import (
    CommandRun,
    ExternalCall,
    Image,
    Message,
    Part,
    Text,
    ToolResult,
    UserMessage,
)
from threadfork.history.records import (
    Body,
    CommandUpdated,
    Compacted,
    Context,
    Gap,
    ItemDone,
    Record,
    SettingsChanged,
)
from threadfork.history.settings import Settings, settings_from_json
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.system import disk

_DIGEST = re.compile("[0-9a-f]+")
_BRIEF = ("model", "provider", "cwd", "effort", "workspaces", "sandbox", "for_run")


class Blobs:
    def __init__(self, home: Path, inline_chars: int = limits.INLINE_OUTPUT_CHARS) -> None:
        self._folder = home / "blobs"
        self._inline_chars = inline_chars  # a longer output becomes a blob

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        if self.get(digest) is None:
            disk.create(self._folder / digest, data)
        return digest

    def get(self, digest: str) -> bytes | None:
        """Read a blob. None if it is lost or changed."""
        if not _DIGEST.fullmatch(digest):
            return None
        try:
            data = (self._folder / digest).read_bytes()
        except FileNotFoundError:
            return None
        return data if digest_of(data) == digest else None

    def names(self) -> list[str]:
        return [path.name for path in self._folder.glob("*") if _DIGEST.fullmatch(path.name)]

    def drafts(self) -> list[Path]:
        return list(self._folder.glob(disk.DRAFTS))

    def exists(self, name: str) -> bool:
        return bool(_DIGEST.fullmatch(name)) and (self._folder / name).exists()

    def remove(self, digest: str) -> None:
        disk.remove(self._folder / digest)

    def pack(self, body: Body) -> Body:
        """The record as it is stored, with its large values moved out."""
        if isinstance(body, SettingsChanged):
            return replace(body, settings=self.pack_settings(body.settings))
        is_output = not (isinstance(body, ItemDone) and isinstance(body.item, UserMessage))
        packed = with_parts(body, partial(self._pack_part, is_output=is_output))
        if isinstance(body, Context) and isinstance(packed, Context):
            return replace(packed, blob_bytes=entry_bytes(body.entry) - entry_bytes(packed.entry))
        return packed

    def unpack(self, record: Record) -> Record:
        """The record with the contents of its blobs."""
        size, lost = 0, None

        def fill(part: Part) -> Part:
            nonlocal size, lost
            if not isinstance(part, Image | Text) or part.blob is None:
                return part
            if (data := self.get(part.blob)) is None:
                lost = part.blob
                return Text(f"({'An image' if isinstance(part, Image) else 'Text'} is lost here.)")
            size += len(data)
            if isinstance(part, Text):
                return replace(part, text=data.decode(), blob=None)
            return replace(part, data=b64encode(data).decode(), blob=None)

        body = with_parts(record.body, fill)
        if isinstance(body, Context):
            body = replace(body, blob_bytes=0)
        return replace(record, body=body, size=record.size + size, lost_blob=lost)

    def pack_settings(self, settings: JsonObject) -> JsonObject:
        packed = dict(settings)
        if len(jsontext.dumps(packed)) <= limits.INLINE_SETTINGS_BYTES:
            return packed
        encoded = {name: jsontext.dumps(value) for name, value in settings.items()}
        for name in sorted(encoded, key=lambda name: -len(encoded[name])):
            if len(jsontext.dumps(packed)) <= limits.INLINE_SETTINGS_BYTES:
                break
            del packed[name]
            packed.setdefault("blobs", {})[name] = self.put(encoded[name])
        return packed

    def settings(self, thread_id: str, stored: JsonObject) -> Settings:
        settings, gaps = self.surviving_settings(thread_id, stored)
        if gaps:
            advice = "Put the file back, or accept the loss with `thread/repair`"
            raise Refusal("history-damaged", f"{gaps[0].message}. {advice}")
        return settings

    def surviving_settings(self, thread_id: str, stored: JsonObject) -> tuple[Settings, list[Gap]]:
        """Read settings, and say which are lost. A lost restriction becomes the strictest."""
        values, lost = self._unpack(stored, stored.get("blobs", ()))
        if {"tool_allowlist", "disabled_tools"}.intersection(lost):
            values["tool_allowlist"] = []
        if {"approval_policy", "cwd", "workspaces", "config"}.intersection(lost):
            values |= {"approval_policy": "untrusted", "sandbox": {}, "for_run": {}}
        gaps = []
        for name in lost:
            path = self._folder / stored["blobs"][name]
            message = f"the {name} of thread {thread_id} cannot be read from {path}"
            gaps.append(Gap(thread_id, "damaged", message, f"{thread_id} has lost its {name}"))
        return settings_from_json(values), gaps

    def brief_settings(self, stored: JsonObject) -> Settings:
        """Settings in which only what a list shows is sure to be filled in."""
        return settings_from_json(self._unpack(stored, _BRIEF)[0])

    def _pack_part(self, part: Part, *, is_output: bool) -> Part:
        """Move an image or a long output to a blob. Messages stay inline, for grep to find."""
        match part:
            case Image(data=str(data)):
                return replace(part, data=None, blob=self.put(b64decode(data)))
            case Text(text) if is_output and len(text) > self._inline_chars:
                return replace(part, text="", blob=self.put(jsontext.mend(text).encode()))
        return part

    def _unpack(self, stored: JsonObject, names: Collection[str]) -> tuple[JsonObject, list[str]]:
        values, lost = dict(stored), []
        for name, digest in stored.get("blobs", {}).items():
            if name in names:
                if (data := self.get(digest)) is None:
                    lost.append(name)
                else:
                    values[name] = jsontext.loads(data)
        return values, lost


def with_parts(body: Body, change: Callable[[Part], Part]) -> Body:
    """The record with `change` applied to each of its parts."""
    match body:
        case ItemDone(item=UserMessage() | ExternalCall() as item):
            if (parts := tuple(map(change, item.parts))) != item.parts:
                return replace(body, item=replace(item, parts=parts))
        case (
            ItemDone(item=CommandRun(output=Text() as output) as run)
            | CommandUpdated(item=CommandRun(output=Text() as output) as run)
        ):
            if (changed := cast(Text, change(output))) is not output:
                return replace(body, item=replace(run, output=changed))
        case Compacted():
            return replace(body, request=tuple(map(change, body.request)))
        case Context(entry=Message() | ToolResult() as entry):
            if (parts := tuple(map(change, entry.parts))) != entry.parts:
                return replace(body, entry=replace(entry, parts=parts))
    return body
