"""Claims a new folder under a preferred name, or under the first free one like it."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from threadfork import limits
from threadfork.files.access import refusing
from threadfork.refusal import Refusal


def claim_folder(path: Path, through: Path, children: Sequence[str]) -> tuple[Path, bool]:
    """The folder, and whether all children were made. Links are followed only up to `through`."""
    _check(path, through, children)
    parent = Path(os.path.realpath(through))
    with refusing("create", path), ExitStack() as opened:

        def enter(name: str | Path, within: int | None) -> int:
            fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=within)
            opened.callback(os.close, fd)
            return fd

        parent.mkdir(parents=True, exist_ok=True)
        fd = enter(parent, None)
        for name in path.parent.relative_to(through).parts:
            parent /= name
            if parent.is_symlink():
                message = f"cannot create {path}: {parent} is a link; see `resolveSymlinksThrough`"
                raise Refusal("invalid-path", message)
            _make(name, fd)
            fd = enter(name, fd)
        name = next(name for name in _names_like(path.name) if _make(name, fd))
        made = 0
        with suppress(OSError):  # the name is claimed, so the caller must still learn it
            fd = enter(name, fd)
            made = sum(_make(child, fd) for child in children)
        return parent / name, made == len(children)


def _check(path: Path, through: Path, children: Sequence[str]) -> None:
    if through not in path.parents:
        problem = f"{through} is not a folder above it"
    elif len(os.fsencode(path.name)) > limits.UNIQUE_NAME_BYTES:
        problem = f"its name is longer than {limits.UNIQUE_NAME_BYTES} bytes"
    elif len(children) > limits.UNIQUE_CHILDREN or len(set(children)) < len(children):
        problem = f"`subdirectories` takes up to {limits.UNIQUE_CHILDREN} distinct names"
    elif any(child in ("", ".", "..") or "/" in child or "\0" in child for child in children):
        problem = "`subdirectories` takes names, not paths"
    else:
        return
    raise Refusal("invalid-path", f"cannot create {path}: {problem}")


def _names_like(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in range(2, limits.UNIQUE_NUMBERS + 1))
    while True:
        yield f"{name}-{uuid.uuid4()}"


def _make(name: str, within: int) -> bool:
    try:
        os.mkdir(name, dir_fd=within)
    except FileExistsError:
        return False
    return True
