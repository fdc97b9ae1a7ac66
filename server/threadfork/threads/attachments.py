"""Reads the local files that an input names, so that the history holds them as they were."""

import os
import stat
from dataclasses import replace

from threadfork import limits
from threadfork.history.images import image_from_file
from threadfork.history.items import Image, Part, Skill, UserMessage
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
            data = _read(os.path.join(cwd, part.path), limits.IMAGE_BYTES)
            part = image_from_file(data, part.path, part.detail)
        elif isinstance(part, Skill):
            path = os.path.join(cwd, part.path)
            path = os.path.join(path, "SKILL.md") if os.path.isdir(path) else path
            data = _read(path, limits.SKILL_INPUT_BYTES)
            part = replace(part, text=data.decode("utf-8-sig", "replace").replace("\r\n", "\n"))
        if (total := total + len(data)) > limits.ATTACHMENT_BYTES:
            most = limits.ATTACHMENT_BYTES // limits.MIB
            raise Refusal("invalid-input", f"the attached files hold more than {most} MiB")
        filled.append(part)
    return tuple(filled)


def _read(path: str, most: int) -> bytes:
    try:
        info = os.stat(path)
        if not stat.S_ISREG(info.st_mode):
            raise ValueError("it is not a regular file")
        if info.st_size > most:
            raise ValueError(f"it is larger than {most // limits.MIB} MiB")
        with open(path, "rb") as file:
            return file.read(most)
    except (OSError, ValueError) as error:
        raise Refusal("invalid-input", f"cannot read {path}: {error}") from None
