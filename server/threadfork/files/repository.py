"""Finds the parts of a git repository, without running git."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from threadfork import limits


def up_to_project_root(folder: Path | str, markers: Sequence[str] = (".git",)) -> list[str]:
    """The folder and its parents, up to the first that holds a marker; with none, it alone."""
    passed = []
    for each in upwards(str(Path(folder))):
        passed.append(each)
        if is_marked(each, markers):
            return passed
    return passed[:1]


def is_marked(folder: str, markers: Sequence[str]) -> bool:
    return any(_exists(os.path.join(folder, marker)) for marker in markers)


def upwards(folder: str) -> Iterator[str]:
    """The folder and its parents. Each turn walks them, and `Path.parents` is slow."""
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def git_folders(git: Path) -> list[Path]:
    """Where a `.git` keeps its hooks and config: a worktree's own folder, then the shared."""
    own = _pointer(git, "gitdir: ") or git
    return [own, *filter(None, [_pointer(own / "commondir", "")])]


def main_checkout(root: Path) -> Path:
    """The checkout that a linked worktree was made from, if that repository knows the worktree."""
    own, *shared = git_folders(root / ".git")
    back = _pointer(own / "gitdir", "")
    if shared and back and back.parent.resolve() == root.resolve():
        repository = shared[0].resolve()
        if own.resolve().parent == repository / "worktrees":  # or any folder could claim it
            return repository.parent
    return root


def _pointer(file: Path, prefix: str) -> Path | None:
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            line = os.fsdecode(opened.readline(limits.GIT_POINTER_BYTES)).rstrip("\r\n")
    except OSError:
        return None
    target = file.parent / line.removeprefix(prefix)
    return target if line.startswith(prefix) and os.path.exists(target) else None


def _exists(path: str) -> bool:
    """Whether a marker exists. An empty, sticky folder is only the sandbox's placeholder."""
    try:
        return not os.lstat(path).st_mode & stat.S_ISVTX or bool(os.listdir(path))
    except (OSError, ValueError):
        return False
