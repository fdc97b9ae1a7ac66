"""Which real paths a patch touches, and which of them are out of bounds. Opens no file."""

import os
from collections.abc import Sequence, Set
from pathlib import Path

from threadfork import limits
from threadfork.tools.bounds import Bounds
from threadfork.tools.patch.syntax import Add, Delete, Operation, Update
from threadfork.tools.tool import ToolError
from threadfork.values import frozen


@frozen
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


def out_of_bounds(steps: Sequence[Step], bounds: Bounds) -> list[Path]:
    """A link is within bounds only if both its own location and its target are."""
    paths: list[Path] = []
    for step in steps:
        if not (_may_write(step.location, bounds) and _may_write(step.target, bounds)):
            paths += step.read
        elif step.destination and not _may_write(step.destination, bounds):
            paths.append(step.destination)
    return list(dict.fromkeys(paths))


def reads_protected(steps: Sequence[Step], bounds: Bounds) -> bool:
    return any(_is_protected(path, bounds) for step in steps for path in step.read)


def _may_write(path: Path, bounds: Bounds) -> bool:
    # `may_write` follows links, so the path is also judged as it stands.
    if not bounds.confined:
        return True
    return (
        bounds.may_write(path)
        and any(map(path.is_relative_to, bounds.writable))
        and not _is_protected(path, bounds)
        and ".git" not in map(str.lower, path.parts)
    )


def _is_protected(path: Path, bounds: Bounds) -> bool:
    folded = Path(str(path).casefold())  # some file systems ignore case
    return any(folded.is_relative_to(str(each).casefold()) for each in bounds.protected)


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
        elif (hops := hops + 1) > limits.PATCH_LINK_HOPS:
            return None
        else:
            pending += reversed(Path(link).parts)
    return real


def _link_at(path: Path) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None
