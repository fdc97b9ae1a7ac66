"""Finds skills, which are folders that hold a `SKILL.md`, and says which of them are on."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from threadfork import limits
from threadfork.files.access import read_bounded
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.system.text import plain_text

Scope = Literal["repo", "user"]

_BLOCK = r"(?sm)(\s*)---[ \t]*(\n(?:.*?\n)??)---[ \t]*$"


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    short_description: str | None
    path: Path
    scope: Scope


@dataclass(frozen=True, slots=True)
class Fault:
    """A skill, or a folder of skills, that was left out, and why."""

    path: Path
    message: str


def find_skills(
    folders: Sequence[str], homes: Sequence[Path], extra_roots: Sequence[str] = ()
) -> tuple[list[Skill], list[Fault]]:
    """The skills of the project's `folders`, then the user's, each by name. Blocks.

    Those in `extra_roots` count as the user's.
    """
    skills: list[Skill] = []
    faults: list[Fault] = []
    seen: set[Path] = set()
    for root, scope in _roots(folders, homes, extra_roots):
        for path in _skill_files(Path(root), seen, faults) if os.path.isdir(root) else ():
            try:
                skills.append(_read(path, scope))
            except Refusal as refusal:
                faults.append(Fault(path, refusal.message))
    return sorted(skills, key=lambda skill: (skill.scope, skill.name, skill.path)), faults


def _roots(
    folders: Sequence[str], homes: Sequence[Path], extra_roots: Sequence[str]
) -> Iterator[tuple[str, Scope]]:
    # The user's come first so that they stay the user's when the cwd is the user's own folder.
    for home in (*homes, os.path.expanduser("~/.agents")):
        yield f"{home}/skills", "user"
    for folder in folders:
        yield f"{folder}/.agents/skills", "repo"
        yield f"{folder}/.codex/skills", "repo"
    for root in extra_roots:
        yield root, "user"


def _skill_files(root: Path, seen: set[Path], faults: list[Fault]) -> Iterator[Path]:
    """Each `SKILL.md` under `root`. Links are followed, and no folder is entered twice."""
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
            elif name[0] != "." and os.path.isdir(folder / name):
                if depth < limits.SKILL_DEPTH:
                    waiting.append((folder / name, depth + 1))
                elif os.path.exists(skill := folder / name / "SKILL.md"):
                    faults.append(Fault(skill, f"it is more than {depth} folders deep"))


def _read(path: Path, scope: Scope) -> Skill:
    fields = _front_matter(path)
    if not (description := _text(fields, "description")):
        raise _invalid("the front matter has no `description`")
    metadata = fields.get("metadata")
    short = _text(metadata, "short-description") if isinstance(metadata, dict) else ""
    return Skill(_text(fields, "name") or path.parent.name, description, short or None, path, scope)


def _text(fields: JsonObject, key: str) -> str:
    value = fields.get(key, "")
    if not isinstance(value, str):
        raise _invalid(f"`{key}` must be text; put it in quotes")
    return " ".join(value.split())


def _front_matter(path: Path) -> JsonObject:
    """The YAML between the `---` lines at the top of a file. `name: no` is a string too."""
    text = plain_text(read_bounded(path, limits.SKILL_INPUT_BYTES), path)
    block = re.match(_BLOCK, text[: limits.FRONT_MATTER_BYTES])
    if block is None:
        size = f"{limits.FRONT_MATTER_BYTES // limits.KIB} KiB"
        raise _invalid(f"it must begin with YAML front matter, up to {size}, between two --- lines")
    fields = _parse_yaml("\n" * block[1].count("\n") + block[2])
    if not isinstance(fields, dict):
        raise _invalid("the front matter must be `key: value` lines")
    return fields


def _invalid(problem: str) -> Refusal:
    return Refusal("invalid-front-matter", problem)


def _parse_yaml(text: str) -> object:
    import yaml  # slow to import, and most turns have no skill

    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        where = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = "; put text that holds `: ` in quotes" if "mapping values" in str(error) else ""
        raise _invalid(f"invalid YAML{where}: {error.problem}{advice}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise _invalid(f"invalid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise _invalid("the front matter is nested too deeply") from None


def is_enabled(tables: object, name: str, path: Path) -> bool:
    """Whether a skill is on. The last table that gives its name, file or folder decides."""
    places = (os.path.realpath(path), os.path.realpath(path.parent))
    for table in reversed(tables) if isinstance(tables, list) else ():
        match table:
            case {"enabled": bool(enabled), "path": str(place)} if "\0" not in place:
                if os.path.realpath(os.path.expanduser(place)) in places:
                    return enabled
            case {"enabled": bool(enabled), "name": str(named)} if named == name:
                return enabled
    return True
