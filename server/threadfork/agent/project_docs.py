"""Reads each `AGENTS.md` from the repository's root down to the working directory. Blocking."""

import os
from dataclasses import dataclass
from pathlib import Path

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.files.access import read_bounded
from threadfork.files.repository import up_to_project_root
from threadfork.history.items import Message
from threadfork.history.parts import Text
from threadfork.history.settings import Sandbox, Settings
from threadfork.refusal import Refusal
from threadfork.system.text import plain_text
from threadfork.tools.bounds import bounds_for
from threadfork.tools.file_access import FileAccess, file_access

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
