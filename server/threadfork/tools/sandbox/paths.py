"""What bounds mean for the files as they are when a command starts."""

import os
from pathlib import Path

from threadfork.tools.bounds import Bounds, is_under


def sound_roots(bounds: Bounds) -> list[Path]:
    """A root that has become a symlink since the bounds were set would lead outside them."""
    return [
        root
        for root in bounds.writable
        if os.path.exists(root)
        and os.path.realpath(root) == str(root)
        and not is_under(root, bounds.protected)
    ]


def guarded(bounds: Bounds) -> list[Path]:
    """The protected paths that would otherwise be writable, or the first missing step to each."""
    roots = sound_roots(bounds)
    paths = (
        _first_missing(path)
        for path in bounds.protected
        if is_under(path, roots) and not is_under(path.parent, bounds.protected)
    )
    return list(dict.fromkeys(paths))


def anchors(bounds: Bounds) -> list[Path]:
    """The folders that must keep their names, or a protected path or a root could be swapped."""
    roots = sound_roots(bounds)
    above = {folder for path in (*guarded(bounds), *roots) for folder in path.parents}
    return sorted(folder for folder in above - set(roots) if is_under(folder, roots))


def _first_missing(path: Path) -> Path:
    while not os.path.isdir(path.parent):
        path = path.parent
    return path
