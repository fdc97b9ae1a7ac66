"""Reads the local files that an input names, so that the history holds them as they were."""

import os
from dataclasses import replace
from pathlib import Path

from threadfork import limits
from threadfork.files.access import plain_text, read_bounded
from threadfork.history.images import image_from_file
from threadfork.history.items import UserMessage
from threadfork.history.parts import Image, Part, Skill
from threadfork.refusal import Refusal
from threadfork.threads.blocking import blocking


async def with_attachments(message: UserMessage, cwd: str) -> UserMessage:
    if not any(isinstance(part, Image | Skill) and part.path for part in message.parts):
        return message
    return replace(message, parts=await blocking(_read_all, message.parts, cwd))


def _read_all(parts: tuple[Part, ...], cwd: str) -> tuple[Part, ...]:
    filled: list[Part] = []
    total = 0
    for part in parts:
        data = b""
        if isinstance(part, Image) and part.path is not None:
            data = read_bounded(Path(cwd, part.path), limits.IMAGE_BYTES)
            part = image_from_file(data, part.path, part.detail)
        elif isinstance(part, Skill):
            path = Path(cwd, part.path)
            path = path / "SKILL.md" if os.path.isdir(path) else path
            data = read_bounded(path, limits.SKILL_INPUT_BYTES)
            part = replace(part, text=plain_text(data))
        if (total := total + len(data)) > limits.ATTACHMENT_BYTES:
            most = limits.ATTACHMENT_BYTES // limits.MIB
            raise Refusal("invalid-input", f"the attached files hold more than {most} MiB")
        filled.append(part)
    return tuple(filled)
