"""Fills a new workspace with a git dir, files and submodules, for both built-in providers.

Nothing uses the network, and the copy shares nothing writable with its source.
"""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from threadfork.system.git import Git, joined, split, without_files
from threadfork.workspaces import copying
from threadfork.workspaces.indexes import GITLINK, Listing, list_work, signature
from threadfork.workspaces.repository import Repository, repository_at
from threadfork.workspaces.workspace import naming

_NEVER = ("worktrees", "modules", "threadfork", "commondir", "gitdir", "locked", "gc.pid")
# What a linked worktree takes from the common dir. The rest there is the main worktree's own.
_SHARED = ("config", "refs", "packed-refs", "reftable", "logs", "hooks", "info", "shallow")
_IMMUTABLE = ("objects", "lfs")

NOT_COPIED = "these cannot be read or are not files, and were left behind"


def clone_git_dir(repository: Repository, folder: Path) -> None:
    """Give a folder its own copy of a git dir.

    Refs are copied before objects, so that a commit made meanwhile leaves no ref without its
    objects.
    """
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
    """Copy the listed files and repositories' git dirs. Returns what was left behind."""
    folders = [*(path.rstrip("/") for path in work.repositories if path), *work.hollow]
    left = copying.copy_paths(source, destination, sorted({*folders, *work.files}))
    for prefix in work.repositories:
        if repository := repository_at(source / prefix):
            clone_git_dir(repository, destination / prefix)
    return left + work.closed


def _copy(source: Path, destination: Path, *, link: bool = False) -> None:
    """Copy part of a git dir. Links to folders are followed, so that the copy shares none."""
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


def check_out(git: Git, tree: str, staged: str) -> dict[str, str]:
    """Make the files match `tree` and the index `staged`. Returns each submodule's commit."""
    # The index is written once: to write it again, git would read every fresh file back.
    git.run("read-tree", "--reset", "-u", staged)
    if staged != tree:
        _put_unstaged_work(git, staged, tree)
    entries = git.run("ls-tree", "-r", "-d", "-z", tree).stdout
    links = (entry.split("\t", 1) for entry in split(entries) if entry.startswith(GITLINK))
    return {path: about.split()[2] for about, path in links}


def _put_unstaged_work(git: Git, staged: str, tree: str) -> None:
    """Write the unstaged changes, through an index that no sparse pattern applies to."""
    fields = iter(
        git.fields(
            "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", staged, tree
        )
    )
    written = []
    for about, path in zip(fields, fields, strict=True):
        _, mode, _, blob, status = about.split()
        if status != "D":
            written.append(f"{mode} {blob}\t{path}")
        elif copying.Folders(git.folder).lead_to(path):
            copying.delete(git.folder / path)
            with suppress(OSError):
                for parent in reversed(copying.parents(path)):
                    (git.folder / parent).rmdir()
    if written:
        with tempfile.TemporaryDirectory() as scratch:
            changes = git.with_index(Path(scratch, "index"))
            changes.run("update-index", "-z", "--index-info", stdin=joined(written))
            changes.run("checkout-index", "--all", "--force")


def make_exact(source: Path, destination: Path, seen: dict[str, os.stat_result]) -> None:
    """Restore the permissions and line endings that files lost on their way through a tree."""
    readable, writable = copying.Folders(source), copying.Folders(destination)
    for path, old in seen.items():
        if not (readable.lead_to(path) and writable.lead_to(path)):
            continue
        with suppress(FileNotFoundError, PermissionError):
            new = (destination / path).lstat()
            if not (stat.S_ISREG(old.st_mode) and stat.S_ISREG(new.st_mode)):
                continue
            # A later edit would read as the fork's own work.
            if old.st_size != new.st_size and signature(old) == signature((source / path).lstat()):
                shutil.copyfile(source / path, destination / path)
            if old.st_mode != new.st_mode:
                (destination / path).chmod(old.st_mode & 0o777)


def copy_nested(source: Path, destination: Path, paths: list[str]) -> list[str]:
    """Copy submodules and other nested repositories as they are now. Returns warnings."""
    empty: list[str] = []
    left: list[str] = []
    for path in paths:
        if not _is_filled(source, path):
            empty.append(path)
            continue
        copying.copy_paths(source, destination, [path])
        work = list_work(source / path)
        missed = copy_work(source / path, destination / path, work)
        left += (f"{path}/{name}" for name in missed)
        empty += (f"{path}/{name}" for name in work.hollow)
    return naming(NOT_COPIED, left) + unfilled(empty)


def check_out_submodules(source: Path, destination: Path, commits: dict[str, str]) -> list[str]:
    """Check out each submodule at the commit that the tree names. Returns warnings."""
    empty, waiting = [], list(commits.items())
    while waiting:
        path, commit = waiting.pop()
        repository = repository_at(source / path) if _is_filled(source, path) else None
        if not repository or repository.git.attempt("cat-file", "-e", commit).returncode:
            empty.append(path)
            continue
        (destination / path).mkdir(parents=True, exist_ok=True)
        clone_git_dir(repository, destination / path)
        forget_state(destination / path / ".git")
        git = Git(destination / path).without_filters()
        git.run("update-ref", "--no-deref", "HEAD", commit)
        waiting += ((f"{path}/{p}", c) for p, c in check_out(git, commit, commit).items())
    return unfilled(empty)


def forget_state(git_dir: Path) -> None:
    """Drop a copied index and any half-done merge, which describe the source's files."""
    states = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
    for name in ("index", "sequencer", *states):
        copying.delete(git_dir / name)


def _is_filled(source: Path, path: str) -> bool:
    return copying.Folders(source).lead_to(f"{path}/") and bool(repository_at(source / path))


def unfilled(paths: list[str]) -> list[str]:
    return naming("these submodules are empty, as the source has no copy of their commit", paths)
