"""Fills a new working folder from a tree, and its submodules from the source's."""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from threadfork.system.git import Git, joined, split
from threadfork.workspaces import cloning, copying
from threadfork.workspaces.changes import naming
from threadfork.workspaces.indexes import signature
from threadfork.workspaces.listing import GITLINK, list_work
from threadfork.workspaces.repository import repository_at

NOT_COPIED = "these cannot be read or are not files, and were left behind"


def check_out(git: Git, tree: str, staged: str) -> dict[str, str]:
    """The files become `tree` and the index `staged`. Returns each submodule's commit."""
    # The index is written once: to write it again, git would read every fresh file back.
    git.run("read-tree", "--reset", "-u", staged)
    if staged != tree:
        _put_unstaged_work(git, staged, tree)
    entries = git.run("ls-tree", "-r", "-d", "-z", tree).stdout
    links = (entry.split("\t", 1) for entry in split(entries) if entry.startswith(GITLINK))
    return {path: about.split()[2] for about, path in links}


def _put_unstaged_work(git: Git, staged: str, tree: str) -> None:
    """Through an index of the changes alone, which no sparse pattern applies to."""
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
    """On its way through a tree, a file loses its permissions and maybe its line endings."""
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
    """Submodules and other nested repositories as they are now. Returns warnings."""
    empty: list[str] = []
    left: list[str] = []
    for path in paths:
        if not _is_filled(source, path):
            empty.append(path)
            continue
        copying.copy_paths(source, destination, [path])
        work = list_work(source / path)
        missed = cloning.copy_work(source / path, destination / path, work)
        left += (f"{path}/{name}" for name in missed)
        empty += (f"{path}/{name}" for name in work.hollow)
    return naming(NOT_COPIED, left) + unfilled(empty)


def check_out_submodules(source: Path, destination: Path, commits: dict[str, str]) -> list[str]:
    """Each at the commit that the tree names. Returns warnings."""
    empty, waiting = [], list(commits.items())
    while waiting:
        path, commit = waiting.pop()
        repository = repository_at(source / path) if _is_filled(source, path) else None
        if not repository or repository.git.attempt("cat-file", "-e", commit).returncode:
            empty.append(path)
            continue
        (destination / path).mkdir(parents=True, exist_ok=True)
        cloning.clone_git_dir(repository, destination / path)
        forget_state(destination / path / ".git")
        git = Git(destination / path).without_filters()
        git.run("update-ref", "--no-deref", "HEAD", commit)
        waiting += ((f"{path}/{p}", c) for p, c in check_out(git, commit, commit).items())
    return unfilled(empty)


def forget_state(git_dir: Path) -> None:
    """A copied index or half-done merge describes other files than those to be checked out."""
    states = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
    for name in ("index", "sequencer", *states):
        copying.delete(git_dir / name)


def _is_filled(source: Path, path: str) -> bool:
    return copying.Folders(source).lead_to(f"{path}/") and bool(repository_at(source / path))


def unfilled(paths: list[str]) -> list[str]:
    return naming("these submodules are empty, as the source has no copy of their commit", paths)
