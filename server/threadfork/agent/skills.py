"""Tells the model which skills it can read. It does blocking I/O."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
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


def skill_catalogue(
    folders: Sequence[str], config: Config, warn: Callable[[str], None]
) -> Message | None:
    """The list of skills for the model. `warn` is told of each that is broken or does not fit.

    Those in the server's home are not listed, because the sandbox hides it.
    """
    if not config.skills.include_instructions:
        return None
    found, faults = find_skills(folders, (codex_home(),))
    for fault in faults:
        if is_enabled(config.skills.config, fault.path.parent.name, fault.path):
            warn(f"{fault.path} was left out of the skills: {fault.message}.")
    skills = [each for each in found if is_enabled(config.skills.config, each.name, each.path)]
    lines = [
        f"- {skill.name} ({skill.path}): {skill.description[:_DESCRIPTION_CHARS]}"
        for skill in skills[: limits.SKILLS_TOLD]
    ]
    limit = f"the limit of {limits.SKILLS_TOLD} skills"
    if (tokens := config.skills.max_context_tokens) is not None:
        sizes = list(accumulate(len(line.encode()) for line in lines))
        if (fitting := bisect_right(sizes, tokens * limits.BYTES_PER_TOKEN)) < len(lines):
            lines, limit = lines[:fitting], f"`skills.max_context_tokens` ({tokens})"
    if left_out := ", ".join(skill.name for skill in skills[len(lines) :]):
        warn(f"The model is not told of these skills, because of {limit}: {left_out}.")
    return Message("developer", (Text("\n".join([_LEAD, *lines])),)) if lines else None
