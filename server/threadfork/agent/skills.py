"""Tells the model which skills it can read. It does blocking I/O."""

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


def skill_catalogue(cwd: str, config: Config) -> Message | None:
    """Those in the server's home are left out, because the sandbox hides it."""
    lines = [
        f"- {skill.name} ({skill.path}): {' '.join(skill.description.split())[:_DESCRIPTION_CHARS]}"
        for skill in find_skills(cwd, (codex_home(),))[0]
        if is_enabled({"skills": config.skills}, skill.name, skill.path)
    ]
    text = "\n".join([_LEAD, *lines[: limits.SKILLS_TOLD]])
    return Message("developer", (Text(text),)) if lines else None
