"""What bounds mean for the files as they are when a command starts."""

import os
from contextlib import suppress
from pathlib import Path

from threadfork.tools.bounds import Bounds, is_under


def prepare_roots(bounds: Bounds) -> list[Path]:
    """The roots that can be granted. A missing one is made, or it would become a placeholder."""
    roots = [
        root
        for root in bounds.writable
        # A root that has become a symlink since the bounds were set would lead outside them.
        if os.path.realpath(root) == str(root) and not is_under(root, bounds.protected)
    ]
    for root in roots:
        with suppress(OSError):  # it is a file, or it cannot be made and so is not granted
            root.mkdir(parents=True, exist_ok=True)
    return list(filter(os.path.exists, roots))


def guarded(bounds: Bounds, roots: list[Path]) -> list[Path]:
    """The protected paths that would otherwise be writable, or the first missing step to each."""
    paths = (
        _first_missing(path)
        for path in bounds.protected
        if is_under(path, roots) and not is_under(path.parent, bounds.protected)
    )
    # A root that is a file cannot be swapped for a folder, so nothing can appear below it.
    return [path for path in dict.fromkeys(paths) if path not in roots]


def anchors(roots: list[Path], kept: list[Path]) -> list[Path]:
    """The folders that must keep their names, or a protected path or a root could be swapped."""
    above = {folder for path in (*kept, *roots) for folder in path.parents}
    return sorted(folder for folder in above - set(roots) if is_under(folder, roots))


def _first_missing(path: Path) -> Path:
    while not os.path.isdir(path.parent):
        path = path.parent
    return path
