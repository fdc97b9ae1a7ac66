"""Gives a folder a git dir of its own, without the network, and with nothing shared to write to."""

import os
from contextlib import suppress
from pathlib import Path

from threadfork.system.git import Git, without_files
from threadfork.workspaces import copying
from threadfork.workspaces.listing import Listing
from threadfork.workspaces.repository import Repository, repository_at

_NEVER = ("worktrees", "modules", "threadfork", "commondir", "gitdir", "locked", "gc.pid")
# What a linked worktree takes from the common dir. The rest there is the main worktree's own.
_SHARED = ("config", "refs", "packed-refs", "reftable", "logs", "hooks", "info", "shallow")
_IMMUTABLE = ("objects", "lfs")


def clone_git_dir(repository: Repository, folder: Path) -> None:
    """Refs go before objects, so that a commit made meanwhile leaves no ref without its own."""
    git_dir, common = folder / ".git", repository.common_dir
    git_dir.mkdir()
    for name in sorted(set(os.listdir(repository.git_dir)) - {*_NEVER, *_IMMUTABLE}):
        _copy(repository.git_dir / name, git_dir / name)
    if common != repository.git_dir:
        for name in _SHARED:
            _copy(common / name, git_dir / name)
    for name in _IMMUTABLE:
        _copy(common / name, git_dir / name, link=True)
    (git_dir / "refs").mkdir(exist_ok=True)
    _anchor_alternates(common / "objects", git_dir / "objects")
    outside = Git(folder.parent, Path(os.devnull), has_files=False)
    for config in filter(Path.exists, (git_dir / "config", git_dir / "config.worktree")):
        for key in ("core.worktree", "core.bare"):
            outside.run("config", "--file", str(config), "--unset-all", key, accept=(0, 5))
    git = without_files(git_dir)
    if orders := git.run("for-each-ref", "--format=delete %(refname)", "refs/threadfork").stdout:
        git.run("update-ref", "--stdin", stdin=orders)


def copy_work(source: Path, destination: Path, work: Listing) -> list[str]:
    """The listed files, and the listed repositories' git dirs. Returns what was left behind."""
    folders = [*(path.rstrip("/") for path in work.repositories if path), *work.hollow]
    left = copying.copy_paths(source, destination, sorted({*folders, *work.files}))
    for prefix in work.repositories:
        if repository := repository_at(source / prefix):
            clone_git_dir(repository, destination / prefix)
    return left + work.closed


def _copy(source: Path, destination: Path, *, link: bool = False) -> None:
    """A link to a folder is followed, or the copy would write to the original's."""
    if source.name.endswith(".lock"):
        return
    with suppress(FileNotFoundError):  # git is at work in the source
        if source.is_dir():
            if not Path(os.path.realpath(source.parent)).is_relative_to(source.resolve()):
                destination.mkdir(exist_ok=True)
                for child in source.iterdir():
                    _copy(child, destination / child.name, link=link)
        elif source.is_file() and not os.path.lexists(destination):
            if link and source.parent.name != "info":
                with suppress(OSError):
                    os.link(source.resolve() if source.is_symlink() else source, destination)
                    return
            copying.copy_file(source, destination)


def _anchor_alternates(original: Path, objects: Path) -> None:
    file = objects / "info" / "alternates"
    if file.exists():
        lines = file.read_bytes().splitlines()
        base = os.fsencode(original)
        anchored = (x if x[:1] in b'#"' else os.path.join(base, x) for x in lines)
        file.write_bytes(b"\n".join(anchored) + b"\n")
