"""Finds the repository of a folder, without starting git."""

import os
from dataclasses import dataclass
from pathlib import Path

from threadfork.files.repository import upwards
from threadfork.limits import GIT_POINTER_BYTES
from threadfork.refusal import Refusal
from threadfork.system.git import Git


@dataclass(frozen=True, slots=True)
class Repository:
    root: Path
    git_dir: Path  # HEAD and the index
    common_dir: Path  # objects and refs, which linked worktrees share

    @property
    def git(self) -> Git:
        return Git(self.root)

    @property
    def ours(self) -> Path:
        """The folder where threadfork keeps what it knows about these working files."""
        return self.git_dir / "threadfork"

    @property
    def is_home(self) -> bool:
        """Whether this is a repository of dotfiles, with the user's keys among its files."""
        return str(self.root) == os.path.realpath(os.path.expanduser("~"))


def repository_at(folder: Path) -> Repository | None:
    """The repository whose top is this folder. The sandbox's empty `.git` is none."""
    git_dir = pointer(folder / ".git", "gitdir: ") or folder / ".git"
    if not os.path.lexists(git_dir / "HEAD"):
        return None
    git_dir = Path(os.path.realpath(git_dir))
    return Repository(folder, git_dir, pointer(git_dir / "commondir") or git_dir)


def repository_around(cwd: str) -> Repository | None:
    if not os.path.isdir(cwd):
        return None
    tops = (Path(at) for at in upwards(os.path.realpath(cwd)) if os.path.lexists(f"{at}/.git"))
    return next(filter(None, map(repository_at, tops)), None)


def not_a_repository(folder: str | Path, advice: str = "") -> Refusal:
    return Refusal("not-a-git-repository", f"{folder} is not in a git repository{advice}")


def pointer(file: Path, prefix: str = "") -> Path | None:
    """The path that one of git's one-line files holds."""
    if not os.path.isfile(file):
        return None
    try:
        with file.open("rb") as opened:
            text = os.fsdecode(opened.read(GIT_POINTER_BYTES)).rstrip("\r\n")
        target = os.path.realpath(file.parent / text.removeprefix(prefix))
    except (OSError, ValueError):
        return None
    return Path(target) if text.startswith(prefix) else None
