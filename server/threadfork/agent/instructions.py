"""What the model is told besides the conversation: its instructions, `AGENTS.md` and skills.

The functions that read those files block.
"""

import os
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from threadfork import limits
from threadfork.config.home import codex_home
from threadfork.config.schema import Config
from threadfork.files.access import read_bounded
from threadfork.files.repository import up_to_project_root
from threadfork.files.skills import find_skills, is_enabled
from threadfork.history.items import PLAN_CLOSES, PLAN_OPENS, Message, Text
from threadfork.history.records import Context
from threadfork.history.settings import Sandbox, Settings
from threadfork.refusal import Refusal
from threadfork.system.text import plain_text
from threadfork.tools.bounds import bounds_for
from threadfork.tools.file_access import FileAccess, file_access
from threadfork.tools.tool import policy_of
from threadfork.workspaces.workspace import Workspace

TOPIC = "AGENTS.md"
_NAMES = ("AGENTS.override.md", "AGENTS.md")


@dataclass(frozen=True, slots=True)
class ProjectDocs:
    message: Message | None
    warnings: tuple[str, ...]


def project_folders(settings: Settings, config: Config) -> list[str]:
    """The folders whose instructions and skills count, from the cwd up to the project's root."""
    return (
        []
        if settings.no_environment
        else up_to_project_root(settings.cwd, config.project_root_markers)
    )


def doc_paths(settings: Settings, config: Config) -> list[Path]:
    """The instruction files that apply: the user's own first, and the deepest folder's last."""
    folders = [] if config.context.is_untrusted else project_folders(settings, config)
    own = next(filter(None, map(_doc_in, config.context.user_folders)), None)
    return list(dict.fromkeys(filter(None, [own, *map(_doc_in, reversed(folders))])))


def _doc_in(folder: Path | str) -> Path | None:
    found = next(filter(os.path.isfile, (f"{folder}/{name}" for name in _NAMES)), None)
    return Path(found) if found else None


def read_docs(settings: Settings, config: Config) -> ProjectDocs:
    """The instructions as one message, and a warning for each file that is cut or left out."""
    sections, warnings, user_folders = [], [], config.context.user_folders
    room = most_bytes = config.project_doc_max_bytes
    paths = doc_paths(settings, config) if most_bytes else []
    files = what_is_hidden(settings, config) if paths else FileAccess()
    own = [Path(os.path.realpath(folder)) for folder in user_folders]
    for path in paths:
        try:
            # A repository or a command could otherwise send the model any file of the user's.
            if files.hides(real := Path(os.path.realpath(path))) and not (
                path.parent in user_folders and real.parent in own
            ):
                raise OSError("it leads to a file that the sandbox hides")
            if real.suffix.lower() != ".md":
                raise OSError("it links to a file that is not Markdown")
            data = read_bounded(real, limits.PROJECT_DOC_BYTES, is_real=True)
            text = plain_text(data, "it").strip().encode()
        except (OSError, Refusal) as error:
            warnings.append(f"{path} was left out: {error}.")
            continue
        if len(text) > room:
            warnings.append(f"{path} was cut at `project_doc_max_bytes` ({most_bytes}).")
        if kept := text[:room].decode(errors="ignore"):  # drops a character that the cut splits
            sections.append(f"Instructions from {path}:\n\n{kept}")
        room = max(0, room - len(text))
    message = Message("developer", (Text("\n\n".join(sections)),)) if sections else None
    return ProjectDocs(message, tuple(warnings))


def what_is_hidden(settings: Settings, config: Config) -> FileAccess:
    """The files that a project's links may not lead to, even if the thread has full access."""
    sandbox = settings.sandbox
    denials_of = sandbox.profile or sandbox.denials_of
    bounds = bounds_for(Sandbox(denials_of=denials_of), settings.cwd, config)
    return file_access(bounds, for_writing=False)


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
    found, faults = find_skills(folders, (codex_home(),), config.context.skill_roots)
    for fault in faults:
        if is_enabled(config.skills.config, fault.path.parent.name, fault.path):
            warn(f"{fault.path} was left out of the skills: {fault.message}.")
    skills = [each for each in found if is_enabled(config.skills.config, each.name, each.path)]
    lines = [
        f"- {skill.name} ({skill.path}): {skill.description[:_DESCRIPTION_CHARS]}"
        for skill in skills[: limits.SKILLS_LISTED]
    ]
    limit = f"the limit of {limits.SKILLS_LISTED} skills"
    if (tokens := config.skills.max_context_tokens) is not None:
        sizes = list(accumulate(len(line.encode()) for line in lines))
        if (fitting := bisect_right(sizes, tokens * limits.BYTES_PER_TOKEN)) < len(lines):
            lines, limit = lines[:fitting], f"`skills.max_context_tokens` ({tokens})"
    if left_out := ", ".join(skill.name for skill in skills[len(lines) :]):
        warn(f"The model is not told of these skills, because of {limit}: {left_out}.")
    return Message("developer", (Text("\n".join([_LEAD, *lines])),)) if lines else None


BASE_INSTRUCTIONS = (
    "You are a coding agent in the user's editor. For a task, read the code first, make small "
    "changes in the project's own style, check them by running them, and go on until it is done. "
    "For a question, just answer. Keep the user's other changes, and commit only when asked. "
    "Be brief, and never claim what you have not done or seen."
)
_PLAN_MODE = (
    "Plan mode is on: work out a plan with the user, and change nothing yet. Read the code first. "
    "Put the choices that only the user can make to them with request_user_input. Then write the "
    f"whole plan in Markdown, between a line {PLAN_OPENS} and a line {PLAN_CLOSES}."
)

Topics = Mapping[str, Message | None]
"""What the model should know, by topic. None withdraws what it was told."""


def topics_of(settings: Settings, config: Config) -> Topics:
    mode = settings.mode_instructions or (_PLAN_MODE if settings.mode == "plan" else "")
    texts = {
        "environment": _inputs(settings, config),
        "collaboration mode": mode if config.include_collaboration_mode_instructions else "",
        "administrator's message": config.context.requirements.additional_developer_instructions,
    }
    return {k: Message("developer", (Text(text),)) if text else None for k, text in texts.items()}


def _inputs(settings: Settings, config: Config) -> str:
    """Where the model works, and what it may do there."""
    if settings.no_environment:
        return "You have no shell and no access to files."
    sandbox, sentences = settings.sandbox_in_effect, []
    if sandbox.is_confined and config.include_permissions_instructions:
        cwd = [] if sandbox.exclude_cwd else ["the working directory (but not .git)"]
        places = ", ".join((*cwd, *sandbox.writable_roots)) or "temporary folders"
        writes = "is read-only" if sandbox.mode == "read-only" else f"can write in {places}"
        writes = (
            f"has the user's permission profile `{sandbox.profile}`" if sandbox.profile else writes
        )
        network = "network access" if sandbox.network else "no network"
        sentences.append(f"Commands run in a sandbox that {writes}, with {network}.")
        sentences.append("It hides the user's credentials, in files and in variables.")
        if policy_of(settings) != "never":
            sentences.append('To leave it, ask with sandbox_permissions: "require_escalated".')
    if config.include_environment_context:
        sentences.append(f"The working directory is {settings.cwd}")
    return " ".join(sentences)


def workspace_notice(workspace: Workspace) -> Message:
    text = (
        f"You have moved to your own copy of the project, in {workspace.path}. Wherever the "
        f"conversation names a path in {workspace.source_path}, use the same path in the copy, "
        "and leave the original alone. Files may differ from when you last read them."
    )
    return Message("developer", (Text(text),))


def news(standing: Mapping[str, Context], topics: Topics) -> list[Context]:
    """What has changed since the model was last told. It is appended, so the prefix holds."""
    changes = []
    for topic, message in topics.items():
        previous = standing[topic].entry if topic in standing else None
        if message is None and previous is not None:
            message = Message("developer", (Text(f"The earlier {topic} no longer applies."),))
        if message and message != previous:
            changes.append(Context(message, topic))
    return changes


def preamble(settings: Settings) -> list[Message]:
    text = settings.developer_instructions or ""
    return [Message("developer", (Text(text),))] if text.strip() else []
