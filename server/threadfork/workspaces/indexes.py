"""Lists working files and turns them into git trees, without touching the user's index."""

import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from threadfork import limits
from threadfork.system.git import Git, joined, split
from threadfork.workspaces import copying
from threadfork.workspaces.repository import Repository, repository_at

_CLOSED_FOLDER = re.compile(rb"^warning: could not open directory '(.*)': ", re.MULTILINE)
_REFUSED_NAME = re.compile(rb"^Ignoring path (.*)$", re.MULTILINE)

# This reads no file's content, so it starts no filter, whoever wrote the repository's config.
_LS_FILES = ("ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
GITLINK = "160000"


def signature(status: os.stat_result) -> str:
    parts = (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return "-".join(f"{part:x}" for part in parts)


def is_storable(path: str | Path, status: os.stat_result) -> bool:
    mode = status.st_mode
    return stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and os.access(path, os.R_OK))


def closed_folders(git_errors: bytes) -> list[str]:
    return [os.fsdecode(name) for name in _CLOSED_FOLDER.findall(git_errors)]


def update(git: Git, present: Collection[str], gone: Collection[str]) -> list[str]:
    """Add and remove paths in an index, and return the names that git will not store.

    `git add` is avoided, because it would run git in nested repositories.
    """
    if gone:
        git.run("update-index", "--force-remove", "-z", "--stdin", stdin=joined(gone))
    if not present:
        return []
    flags = ("--add", "--remove", "--replace", "-z", "--stdin")
    errors = git.run("update-index", *flags, stdin=joined(present)).stderr
    return [os.fsdecode(name) for name in _REFUSED_NAME.findall(errors)]


class PrivateIndex:
    """A copy of the user's index for one caller. `version` changes whenever the original does."""

    def __init__(self, repository: Repository, path: Path) -> None:
        self.git = repository.git.with_index(path)
        self.version = "none"
        self._path = path
        self._refreshed: Path | None = None
        try:
            original = (repository.git_dir / "index").open("rb")
        except FileNotFoundError:
            return
        with original:
            status = os.fstat(original.fileno())
            self.version = signature(status)
            self._refreshed = path.with_name(f"index-{self.version}")
            with suppress(OSError):
                os.link(self._refreshed, path)  # git replaces an index, and never writes into one
                return
            with path.open("wb") as copy:
                shutil.copyfileobj(original, copy)
        # By the index's own time, git knows which entries are too recent to trust.
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        self._reveal_edits()
        _sweep(path.parent)

    def share(self) -> None:
        """Publish this refreshed index, so that later callers need not read the same files."""
        if self._refreshed:
            spare = self._path.with_suffix(".shared")
            with suppress(OSError):
                os.link(self._path, spare)
                spare.replace(self._refreshed)
            spare.unlink(missing_ok=True)

    def _reveal_edits(self) -> None:
        """Clear the assume-unchanged and skip-worktree flags, which hide local edits from git."""
        entries = self.git.fields("ls-files", "-z", "-v")
        flagged = [(entry[0], entry[2:]) for entry in entries if entry[0] in "hsS"]
        assumed = [path for tag, path in flagged if tag != "S"]
        skipped = [p for tag, p in flagged if tag != "h" and os.path.lexists(self.git.folder / p)]
        for flag, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
            if paths:
                self.git.run("update-index", flag, "-z", "--stdin", stdin=joined(paths))


@contextmanager
def draft_of(repository: Repository) -> Iterator[PrivateIndex]:
    repository.ours.mkdir(exist_ok=True)
    path = repository.ours / f"draft-{os.urandom(8).hex()}"
    try:
        yield PrivateIndex(repository, path)
    finally:
        path.unlink(missing_ok=True)


def _sweep(folder: Path) -> None:
    stale = time.time() - limits.STALE_INDEX_SECONDS
    for path in folder.iterdir():
        with suppress(OSError):
            is_draft = path.name.startswith("draft-")
            if path.name.startswith("index-") or (is_draft and path.stat().st_ctime < stale):
                path.unlink()


@dataclass(slots=True)
class Listing:
    files: set[str] = field(default_factory=set)  # some may be deleted
    sparse: set[str] = field(default_factory=set)  # absent, yet not deleted
    closed: list[str] = field(default_factory=list)  # folders that cannot be read
    hollow: list[str] = field(default_factory=list)  # submodules that are not checked out
    repositories: list[str] = field(default_factory=list)  # "" is the top; others end in a slash


def list_work(root: Path, plain: Git | None = None) -> Listing:
    """List the files that git does not ignore, in nested repositories too.

    `plain` is the git that lists the top folder, if that is no repository.
    """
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
