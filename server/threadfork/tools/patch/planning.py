"""Plans a patch before anything is written: its real paths, which are allowed, and each change."""

import os
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from threadfork import limits
from threadfork.history.items import FileEdit
from threadfork.tools.file_access import FileAccess
from threadfork.tools.lookalikes import as_on_disk
from threadfork.tools.patch.diffs import unified_hunks
from threadfork.tools.patch.hunks import apply_hunks
from threadfork.tools.patch.replacing import replace_text, rewrite
from threadfork.tools.patch.spelling import UNSEEN, Original, encoded
from threadfork.tools.patch.syntax import Add, Delete, Hunk, Operation, Replace, Update, Write
from threadfork.tools.patch.writing import FileState, FileWrite
from threadfork.tools.tool import ToolError

Reader = Callable[[Path], FileState | None]


@dataclass(frozen=True, slots=True)
class Step:
    operation: Operation
    location: Path  # of the name itself, even if that is a link
    target: Path  # where the name leads
    destination: Path | None = None  # of a move

    @property
    def written(self) -> tuple[Path, ...]:
        if self.destination:
            return self.location, self.destination
        return (self.location if isinstance(self.operation, Add | Delete) else self.target,)

    @property
    def read(self) -> tuple[Path, ...]:
        return (*self.written, self.target) if self.destination else self.written


def resolve(operations: Sequence[Operation], cwd: str) -> tuple[Step, ...]:
    steps = []
    removed: set[Path] = set()  # a link that an earlier step removes leads nowhere
    made: set[Path] = set()  # a name that an earlier step makes needs no look-alike
    for operation in operations:
        location = target = _location(cwd, operation.path, removed)
        destination = None
        if not isinstance(operation, Add):
            location = location if location in made else as_on_disk(location)
            target = _real(location, removed) or location
        if isinstance(operation, Update) and operation.move_to:
            moved = _location(cwd, operation.move_to, removed)
            destination = None if moved == location else moved
        if destination or isinstance(operation, Delete):
            removed.add(location)
        made.add(destination or location)
        steps.append(Step(operation, location, target, destination))
    return tuple(steps)


def out_of_bounds(steps: Sequence[Step], files: FileAccess) -> list[Path]:
    """Find the paths that the patch may not write. A link and its target must both be allowed."""
    paths: list[Path] = []
    for step in steps:
        if not (files.may_write(step.location) and files.may_write(step.target)):
            paths += step.read
        elif step.destination and not files.may_write(step.destination):
            paths.append(step.destination)
    return list(dict.fromkeys(paths))


def hidden_paths(steps: Sequence[Step], files: FileAccess) -> list[Path]:
    return [path for step in steps for path in step.read if files.hides(path)]


def _location(cwd: str, name: str, removed: Set[Path]) -> Path:
    path = Path(cwd, name)
    if (folder := _real(as_on_disk(path.parent), removed)) is None:
        raise ToolError(f"{name} lies behind a loop of symlinks.")
    return folder / path.name


def _real(path: Path, removed: Set[Path]) -> Path | None:
    real, hops = Path("/"), 0
    pending = list(reversed(path.parts))
    while pending:
        name = pending.pop()
        if name.startswith("/"):
            real = Path("/")
        elif name == "..":
            real = real.parent
        elif real / name in removed or (link := _link_at(real / name)) is None:
            real /= name
        elif (hops := hops + 1) > limits.LINK_HOPS:
            return None
        else:
            pending += reversed(Path(link).parts)
    return real


def _link_at(path: Path) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


@dataclass(frozen=True, slots=True)
class Plan:
    edits: tuple[FileEdit, ...]  # one for each step, as the user is shown it
    changes: dict[Path, FileWrite]  # their net effect


def plan(steps: Sequence[Step], read: Reader) -> Plan:
    draft = _Draft(read)
    edits = tuple(_take(step, draft) for step in steps)
    return Plan(edits, draft.changes())


def sketch(steps: Sequence[Step]) -> tuple[FileEdit, ...]:
    """The edits as far as the patch itself tells them, for files that are not to be read."""
    edits = []
    for step in steps:
        match step.operation:
            case Add(text=text) | Write(text=text):
                edits.append(_edit(step, "add", text))
            case Replace(old=old, new=new):
                edits.append(_update(step, f"{old}\n".encode(), f"{new}\n".encode()))
            case Update(hunks=hunks):
                edits.append(_edit(step, "update", "".join(map(_as_written, hunks))))
            case Delete():
                edits.append(_edit(step, "delete", ""))
    return tuple(edits)


class _Draft:
    """The files as the steps so far would leave them."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._room = limits.PATCH_TOTAL_BYTES
        self._before: dict[Path, FileState | None] = {}
        self.now: dict[Path, FileState | None] = {}

    def existing(self, path: Path, name: str) -> FileState:
        if (entry := self.at(path)) is None:
            raise ToolError(f"{name} does not exist.")
        return entry

    def regular(self, path: Path, name: str) -> FileState:
        if (entry := self.existing(path, name)).is_link:
            raise ToolError(f"{name} is a symlink that leads to no file.")
        return entry

    def create(self, path: Path, name: str, entry: FileState) -> None:
        if self.at(path) is not None:
            raise ToolError(f"{name} already exists. Update it, or delete it earlier in the patch.")
        old = self._before[path]
        if entry.mode is None and old and not old.is_link:  # a rewritten script still runs
            data = entry.data
            if UNSEEN.encode() in data:
                data = encoded(Original(name, old.data).respell(data.decode(errors="replace"), ""))
            entry = replace(old, data=data)
        self.now[path] = entry

    def changes(self) -> dict[Path, FileWrite]:
        both = ((path, self._before[path], entry) for path, entry in self.now.items())
        return {path: FileWrite(before, after) for path, before, after in both if before != after}

    def at(self, path: Path) -> FileState | None:
        if path not in self.now:
            entry = self._before[path] = self.now[path] = self._read(path)
            self._room -= len(entry.data) if entry else 0
            if self._room < 0:
                raise ToolError("These files are too large for one patch. Split it.")
        return self.now[path]


def _take(step: Step, draft: _Draft) -> FileEdit:
    match step.operation:
        case Add(name, text):
            draft.create(step.location, name, FileState(text.encode()))
            return _edit(step, "add", text)
        case Write(name, text) if draft.at(step.target) is None:
            draft.create(step.target, name, FileState(text.encode()))
            return _edit(step, "add", text)
        case Write(name) | Replace(name) as edit:
            old = draft.regular(step.target, name)
            data = (
                rewrite(old.data, edit) if isinstance(edit, Write) else replace_text(old.data, edit)
            )
            draft.now[step.target] = replace(old, data=data)
            return _update(step, old.data, data)
        case Delete(name):
            old = draft.existing(step.location, name)
            draft.now[step.location] = None
            return _edit(step, "delete", old.data.decode(errors="replace"))
        case Update(name, hunks, move_to):
            old = draft.regular(step.target, name)
            new = replace(old, data=apply_hunks(name, old.data, hunks))
            if step.destination and move_to:
                draft.existing(step.location, name)
                draft.now[step.location] = None
                draft.create(step.destination, move_to, new)
            else:
                draft.now[step.target] = new
            return _update(step, old.data, new.data)


def _update(step: Step, before: bytes, after: bytes) -> FileEdit:
    return _edit(step, "update", unified_hunks(before, after).decode(errors="replace"))


def _edit(step: Step, kind: Literal["add", "update", "delete"], diff: str) -> FileEdit:
    moved_to = _shown(step.destination) if step.destination else None
    return FileEdit(_shown(step.written[0]), kind, diff, moved_to)


def _shown(path: Path) -> str:
    return bytes(path).decode(errors="replace")


def _as_written(hunk: Hunk) -> str:
    headers = [f"@@ {anchor}" for anchor in hunk.anchors] or ["@@"]
    return "".join(f"{line}\n" for line in (*headers, *hunk.lines))
