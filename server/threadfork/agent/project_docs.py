"""`AGENTS.md`, from the repository's root down to the working directory. It does blocking I/O."""

import os
from pathlib import Path

from threadfork.files.access import plain_text, up_to_repository_root
from threadfork.history.items import Message
from threadfork.history.parts import Text
from threadfork.values import frozen

TOPIC = "AGENTS.md"
_NAMES = ("AGENTS.override.md", "AGENTS.md")


@frozen
class ProjectDocs:
    message: Message | None
    warnings: tuple[str, ...]


def doc_paths(cwd: str, config_folder: Path) -> list[Path]:
    """The user's own file first, and the deepest folder's last."""
    folders = dict.fromkeys([str(config_folder), *reversed(up_to_repository_root(cwd))])
    found = (
        next(filter(os.path.isfile, (f"{folder}/{name}" for name in _NAMES)), None)
        for folder in folders
    )
    return [Path(path) for path in found if path]


def read_docs(cwd: str, config_path: Path, most_bytes: int) -> ProjectDocs:
    sections, warnings, room = [], [], most_bytes
    for path in doc_paths(cwd, config_path.parent) if most_bytes else ():
        try:
            if path.resolve().suffix.lower() != ".md":
                # A repository or a command could otherwise send the model any file of the user's.
                raise OSError("it links to a file that is not Markdown")
            with path.open("rb") as file:
                data = file.read(room + 1)
        except OSError as error:
            warnings.append(f"{path} was left out: {error.strerror or error}.")
            continue
        if len(data) > room:
            warnings.append(f"{path} was cut at `project_doc_max_bytes` ({most_bytes}).")
        data = data[:room]
        room -= len(data)
        if text := plain_text(data).strip():
            sections.append(f"Instructions from {path}:\n\n{text}")
    message = Message("developer", (Text("\n\n".join(sections)),)) if sections else None
    return ProjectDocs(message, tuple(warnings))
