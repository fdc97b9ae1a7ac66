"""Tells the model which skills it can read. It does blocking I/O."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from threadfork import limits
from threadfork.config.home import codex_home
from threadfork.config.schema import Config
from threadfork.config.skills import is_enabled
from threadfork.files.skills import find_skills
from threadfork.history.items import Message
from threadfork.history.parts import Text

_LEAD = (
    "Skills. When one fits the task, or the user names it as $name, read its file and follow it."
)
_DESCRIPTION_CHARS = 300


def skill_catalogue(folders: Sequence[str], config: Config) -> Message | None:
    """Those in the server's home are left out, because the sandbox hides it."""
    if not config.skills.include_instructions:
        return None
    lines = [
        f"- {skill.name} ({skill.path}): {' '.join(skill.description.split())[:_DESCRIPTION_CHARS]}"
        for skill in find_skills(folders, (codex_home(),))[0]
        if is_enabled(config.skills.config, skill.name, skill.path)
    ][: limits.SKILLS_TOLD]
    if (tokens := config.skills.max_context_tokens) is not None:
        sizes = list(accumulate(len(line.encode()) for line in lines))
        lines = lines[: bisect_right(sizes, tokens * limits.BYTES_PER_TOKEN)]
    return Message("developer", (Text("\n".join([_LEAD, *lines])),)) if lines else None
