"""Private indexes, through which files become trees while the user's index stays as it is."""

import os
import re
import shutil
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from threadfork import limits
from threadfork.system.git import Git, joined
from threadfork.workspaces.repository import Repository

_CLOSED_FOLDER = re.compile(rb"^warning: could not open directory '(.*)': ", re.MULTILINE)
_REFUSED_NAME = re.compile(rb"^Ignoring path (.*)$", re.MULTILINE)


def signature(status: os.stat_result) -> str:
    parts = (status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return "-".join(f"{part:x}" for part in parts)


def is_storable(path: str | Path, status: os.stat_result) -> bool:
    mode = status.st_mode
    return stat.S_ISLNK(mode) or (stat.S_ISREG(mode) and os.access(path, os.R_OK))


def closed_folders(git_errors: bytes) -> list[str]:
    return [os.fsdecode(name) for name in _CLOSED_FOLDER.findall(git_errors)]


def update(git: Git, present: Collection[str], gone: Collection[str]) -> list[str]:
    """Returns the names that git will not store. `git add` would run git in nested repositories."""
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
        """Save later callers the files that `git status` has just had to read."""
        if self._refreshed:
            spare = self._path.with_suffix(".shared")
            with suppress(OSError):
                os.link(self._path, spare)
                spare.replace(self._refreshed)
            spare.unlink(missing_ok=True)

    def _reveal_edits(self) -> None:
        """Users hide local edits from git with these two flags."""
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
