"""The files that count as work: those that git does not ignore, in nested repositories too."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from threadfork.system.git import Git, split
from threadfork.workspaces import copying
from threadfork.workspaces.indexes import closed_folders
from threadfork.workspaces.repository import repository_at

# This reads no file's content, so it starts no filter, whoever wrote the repository's config.
_LS_FILES = ("ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
GITLINK = "160000"


@dataclass(slots=True)
class Listing:
    files: set[str] = field(default_factory=set)  # some may be deleted
    sparse: set[str] = field(default_factory=set)  # absent, yet not deleted
    closed: list[str] = field(default_factory=list)  # folders that cannot be read
    hollow: list[str] = field(default_factory=list)  # submodules that are not checked out
    repositories: list[str] = field(default_factory=list)  # "" is the top; others end in a slash


def list_work(root: Path, plain: Git | None = None) -> Listing:
    """`plain` lists a top folder that is no repository."""
    listing, waiting = Listing(), [""]
    folders = copying.Folders(root)
    while waiting:
        prefix = waiting.pop()
        folder = root / prefix
        if not folders.lead_to(prefix):
            listing.files.add(prefix.rstrip("/"))  # a submodule gave way to a file or a link
            continue
        git = None if prefix else plain
        if repository_at(folder):
            listing.repositories.append(prefix)
            git = Git(folder)
        elif prefix:
            listing.hollow.append(prefix.rstrip("/"))
        if git is None or (listed := git.attempt(*_LS_FILES)).returncode:
            closed: list[str] = []
            paths = copying.walk(folder, closed)
            listing.files.update(prefix + path for path in paths if not _is_folder(folder / path))
            listing.closed += (prefix + path for path in closed)
            continue
        listing.closed += (prefix + path for path in closed_folders(listed.stderr))
        nested = set()
        for entry in split(listed.stdout):
            path = entry[2:] if entry[0] == "?" else entry.partition("\t")[2]
            if path.endswith("/") or (entry[0] != "?" and entry.startswith(GITLINK, 2)):
                nested.add(f"{prefix}{path.rstrip('/')}/")
            elif entry[0] == "S" and not os.path.lexists(folder / path):
                listing.sparse.add(prefix + path)
            else:
                listing.files.add(prefix + path)
        # A crafted index could name a place outside its folder.
        waiting += (path for path in nested if _is_inside(path))
    listing.files = set(filter(_is_inside, listing.files))
    # git does not mention a repository that was made in a folder which it already tracks.
    above = {path[: path.rfind("/") + 1] for path in listing.files}
    above.update(f"{parent}/" for path in list(above) for parent in copying.parents(path))
    unseen = sorted(above.difference(listing.repositories))
    listing.repositories += (p for p in unseen if folders.lead_to(p) and repository_at(root / p))
    return listing


def _is_inside(path: str) -> bool:
    return not any(part in f"/{path}" for part in ("/../", "/./", "//"))


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
