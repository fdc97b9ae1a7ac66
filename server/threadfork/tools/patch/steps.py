"""Which real paths a patch touches, and which of them are out of bounds. Opens no file."""

import os
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from threadfork import limits
from threadfork.tools.file_access import FileAccess
from threadfork.tools.patch.syntax import Add, Delete, Operation, Update
from threadfork.tools.tool import ToolError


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
        return (self.target if isinstance(self.operation, Update) else self.location,)

    @property
    def read(self) -> tuple[Path, ...]:
        return (*self.written, self.target) if self.destination else self.written


def resolve(operations: Sequence[Operation], cwd: str) -> tuple[Step, ...]:
    steps = []
    removed: set[Path] = set()  # a link that an earlier step removes leads nowhere
    for operation in operations:
        location = target = _location(cwd, operation.path, removed)
        destination = None
        if not isinstance(operation, Add):
            target = _real(location, removed) or location
        if isinstance(operation, Update) and operation.move_to:
            moved = _location(cwd, operation.move_to, removed)
            destination = None if moved == location else moved
        if destination or isinstance(operation, Delete):
            removed.add(location)
        steps.append(Step(operation, location, target, destination))
    return tuple(steps)


def out_of_bounds(steps: Sequence[Step], files: FileAccess) -> list[Path]:
    """A link is within bounds only if both its own location and its target are."""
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
    if (folder := _real(path.parent, removed)) is None:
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
