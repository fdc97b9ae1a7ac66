"""Reads the local files that an input names, so that the history holds them as they were."""

import os
from dataclasses import replace
from pathlib import Path

from threadfork import limits
from threadfork.agent.project_docs import what_is_hidden
from threadfork.config.schema import Config
from threadfork.files.access import plain_text, read_bounded
from threadfork.history.images import image_from_file
from threadfork.history.items import UserMessage
from threadfork.history.parts import Image, Part, Skill
from threadfork.history.settings import Settings
from threadfork.refusal import Refusal
from threadfork.threads.blocking import blocking


async def with_attachments(message: UserMessage, settings: Settings, config: Config) -> UserMessage:
    if not any(isinstance(part, Image | Skill) and part.path for part in message.parts):
        return message
    return replace(message, parts=await blocking(_read_all, message.parts, settings, config))


def _read_all(parts: tuple[Part, ...], settings: Settings, config: Config) -> tuple[Part, ...]:
    cwd = settings.cwd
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
            data = read_bounded(
                _unless_hidden(path, settings, config), limits.SKILL_INPUT_BYTES, is_real=True
            )
            part = replace(part, text=plain_text(data, path))
        if (total := total + len(data)) > limits.ATTACHMENT_BYTES:
            most = limits.ATTACHMENT_BYTES // limits.MIB
            raise Refusal("invalid-input", f"the attached files hold more than {most} MiB")
        filled.append(part)
    return tuple(filled)


def _unless_hidden(skill: Path, settings: Settings, config: Config) -> Path:
    """A skill's real path. A project's skill may be a link, which the user has not chosen."""
    real = skill if "\0" in str(skill) else Path(os.path.realpath(skill))
    own = (Path(os.path.realpath(home), "skills") for home in config.context.private_paths)
    if what_is_hidden(settings, config).hides(real) and not any(map(real.is_relative_to, own)):
        raise Refusal(
            "permission-denied", f"the skill {skill} leads to a file that the sandbox hides"
        )
    return real
