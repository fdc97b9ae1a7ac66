"""Finds the folder that a snapshot covers: the repository around a cwd, or else the cwd itself."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from threadfork.files.repository import upwards
from threadfork.limits import GIT_POINTER_BYTES
from threadfork.refusal import Refusal
from threadfork.system import git
from threadfork.system.git import Git

_SHA256 = re.compile(rb"^\s*objectformat\s*=\s*sha256", re.IGNORECASE | re.MULTILINE)
SHA256_SUFFIX = "-sha256"


@dataclass(frozen=True, slots=True)
class Repository:
    """A git repository with working files."""

    root: Path
    git_dir: Path  # HEAD and the index
    common_dir: Path  # objects and refs, which linked worktrees share

    @property
    def git(self) -> Git:
        return Git(self.root, self.git_dir if self.root == self.git_dir else None)

    @property
    def notes(self) -> Path:
        """The folder where threadfork keeps what it knows about these working files."""
        return self.git_dir / "threadfork"

    @property
    def is_home(self) -> bool:
        """Whether this is a repository of dotfiles, with the user's keys among its files."""
        return str(self.root) == os.path.realpath(os.path.expanduser("~"))


@dataclass(frozen=True, slots=True)
class Folder:
    """The top of a project's working files."""

    root: Path
    repository: Repository | None
    store: str  # the name of the store that holds its snapshots
    skip: tuple[Path, ...] = ()  # folders in it that are no part of the project

    @property
    def identity(self) -> Path:
        """The path that all of a repository's worktrees share, or a plain folder's own."""
        return self.repository.common_dir if self.repository else self.root

    @property
    def is_project(self) -> bool:
        """False for the folders that hold all sorts of things, and so get no snapshots."""
        places = ("/", os.path.expanduser("~"), tempfile.gettempdir())
        return str(self.root) not in map(os.path.realpath, places) and self.root not in self.skip


def folder_at(root: Path, store: str | None, ours: Iterable[Path]) -> Folder:
    """Describe the folder `root`. Those of `ours` that lie in it are left out, as `~` is."""
    repository = repository_at(root) if git.is_installed() else None
    others = {Path(os.path.realpath(path)) for path in (*ours, Path(os.path.expanduser("~")))}
    skip = tuple(sorted(path for path in others if path.is_relative_to(root)))
    name = store or store_name(repository.common_dir if repository else root)
    return Folder(root, repository, name, skip)


def root_around(cwd: Path) -> Path:
    """Find the top of the project that a real path lies in.

    A repository around it does not count if it ignores the folder, or is one of dotfiles in the
    user's home.
    """
    repository = repository_around(str(cwd))
    if repository is None or repository.root == cwd or repository.is_home or not git.is_installed():
        return cwd
    asked = git.joined([f"./{cwd.relative_to(repository.root)}"])
    is_ignored = repository.git.attempt("check-ignore", "-z", "--stdin", stdin=asked).stdout
    return cwd if is_ignored else repository.root


def store_name(identity: Path) -> str:
    """Name the store of a plain folder, or of the repository with this common dir."""
    name = identity.parent.name if identity.name == ".git" else identity.name
    words = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:32] or "project"
    config = identity / "config"
    is_sha256 = (
        (identity / "HEAD").exists() and config.is_file() and _SHA256.search(config.read_bytes())
    )
    return f"{words}-{path_key(identity)}{SHA256_SUFFIX if is_sha256 else ''}"


def path_key(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:16]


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
