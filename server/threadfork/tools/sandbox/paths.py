"""Which paths a sandbox must create, hold in place or keep free, for its rules to stay true."""

import os
from contextlib import suppress
from pathlib import Path

from threadfork.config.permissions import Access
from threadfork.tools.bounds import with_parents
from threadfork.tools.file_access import FileAccess


def boundaries(files: FileAccess) -> dict[Path, Access]:
    """The entries that differ from the folder around them, outermost first."""
    differing = (
        (path, access)
        for path, access in files.entries.items()
        if access != (files.at(path.parent) if path.parent != path else "deny")
    )
    return dict(sorted(differing, key=lambda entry: len(entry[0].parts)))


def make_roots(files: FileAccess) -> None:
    """Make each writable folder that is missing, or it could not be granted."""
    for path, access in files.entries.items():
        if access == "write":
            with suppress(OSError):  # it is a file, or it cannot be made and so is not granted
                path.mkdir(parents=True, exist_ok=True)


def vacancies(files: FileAccess) -> dict[Path, Access]:
    """The reserved paths that a command could create, or the first missing step to each."""
    steps = ((first_missing(path), files.at(path)) for path in files.reserved)
    return {
        path: access
        for path, access in steps
        # A root that is a file cannot be swapped for a folder, so nothing can appear below it.
        if files.at(path.parent) == "write" and files.entries.get(path) != "write"
    }


def anchors(files: FileAccess) -> list[Path]:
    """The writable folders that must keep their names, or what is below them could be swapped."""
    held = (
        path for path in (*files.entries, *files.links, *files.blanked) if os.path.lexists(path)
    )
    above = {folder for path in held for folder in with_parents(path) if folder not in files.links}
    return sorted(
        f for f in above if files.at(f) == files.at(f.parent) == "write" and f != f.parent
    )


def first_missing(path: Path) -> Path:
    """The path itself if its folder exists, and else the outermost step to it that does not."""
    while not os.path.isdir(path.parent):
        path = path.parent
    return path
