"""Finds skills: folders that hold a `SKILL.md`."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from threadfork import limits
from threadfork.files.front_matter import invalid, read_front_matter
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.values import frozen

Scope = Literal["repo", "user"]


@frozen
class Skill:
    name: str
    description: str
    short_description: str | None
    path: Path
    scope: Scope


@frozen
class Fault:
    path: Path
    message: str


def find_skills(folders: Sequence[str], homes: Sequence[Path]) -> tuple[list[Skill], list[Fault]]:
    """The skills of the project's `folders`, then the user's, each by name. Blocks."""
    skills: list[Skill] = []
    faults: list[Fault] = []
    seen: set[Path] = set()
    for root, scope in _roots(folders, homes):
        for path in _skill_files(Path(root), seen, faults) if os.path.isdir(root) else ():
            try:
                skills.append(_read(path, scope))
            except Refusal as refusal:
                faults.append(Fault(path, refusal.message))
    return sorted(skills, key=lambda skill: (skill.scope, skill.name, skill.path)), faults


def _roots(folders: Sequence[str], homes: Sequence[Path]) -> Iterator[tuple[str, Scope]]:
    # The user's come first so that they stay the user's when the cwd is the user's own folder.
    for home in (*homes, os.path.expanduser("~/.agents")):
        yield f"{home}/skills", "user"
    for folder in folders:
        yield f"{folder}/.agents/skills", "repo"
        yield f"{folder}/.codex/skills", "repo"


def _skill_files(root: Path, seen: set[Path], faults: list[Fault]) -> Iterator[Path]:
    """Follows links, and enters no folder twice."""
    waiting = deque([(root, 0)])
    entered = 0
    while waiting:
        folder, depth = waiting.popleft()
        folder = Path(os.path.realpath(folder))
        if folder in seen:
            continue
        seen.add(folder)
        if (entered := entered + 1) > limits.SKILL_FOLDERS:
            faults.append(Fault(root, f"only its first {limits.SKILL_FOLDERS} folders were read"))
            return
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            faults.append(Fault(folder, f"cannot list {folder}: {error.strerror}"))
            continue
        for name in names:
            if name == "SKILL.md":
                yield folder / name
            elif depth < limits.SKILL_DEPTH and name[0] != "." and os.path.isdir(folder / name):
                waiting.append((folder / name, depth + 1))


def _read(path: Path, scope: Scope) -> Skill:
    fields = read_front_matter(path)
    if not (description := _text(fields, "description")):
        raise invalid("the front matter has no `description`")
    metadata = fields.get("metadata")
    short = _text(metadata, "short-description") if isinstance(metadata, dict) else ""
    return Skill(_text(fields, "name") or path.parent.name, description, short or None, path, scope)


def _text(fields: JsonObject, key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise invalid(f"`{key}` must be text; put it in quotes")
    return " ".join(value.split())
