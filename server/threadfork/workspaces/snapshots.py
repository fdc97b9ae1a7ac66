"""Takes snapshots: a repository's working files at one moment, stored as a git tree.

Taking one costs little more than `git status`. A ref keeps the tree from `git gc`, and shows in no
log.
"""

import hashlib
import os
import stat
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from threadfork import limits
from threadfork.files.access import refusing
from threadfork.refusal import Refusal
from threadfork.system.git import split, without_files
from threadfork.workspaces import included, indexes
from threadfork.workspaces.repository import Repository, not_a_repository, repository_around

_REFS = "refs/threadfork/snapshots"

# To learn whether a submodule is dirty, git would run there, under that repository's config.
_STATUS = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
_UNMERGED = ("DD", "AU", "UD", "UA", "DU", "AA", "UU")

_last: dict[Path, tuple[bytes, str]] = {}  # a folder's fingerprint, and the tree that it gave


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A repository's files at one moment, as a tree in that repository."""

    repository: str  # git's common dir
    tree: str
    left_out: tuple[str, ...] = ()  # the first few: large or unreadable files, nested repositories


def in_repository(cwd: str) -> bool:
    repository = repository_around(cwd)
    return repository is not None and not repository.is_home


def take(cwd: str, thread_id: str) -> Snapshot:
    """Take a snapshot of the repository around `cwd`. The thread holds it until `release`."""
    if (repository := repository_around(cwd)) is None:
        raise not_a_repository(cwd)
    with refusing("take a snapshot of", repository.root):
        captured = capture(repository, ref=f"{_REFS}/{thread_id}")
    left_out = tuple(sorted(captured.left_out)[: limits.SNAPSHOT_LEFT_OUT])
    return Snapshot(str(repository.common_dir), captured.tree, left_out)


def release(repository: str, thread_id: str, keep: Collection[str]) -> None:
    """Delete the refs of a thread's snapshots, except those of the trees in `keep`."""
    trees = _held(repository, f"{_REFS}/{thread_id}").get(thread_id, set())
    if dropped := trees.difference(keep):
        orders = "".join(f"delete {_REFS}/{thread_id}/{tree}\n" for tree in dropped)
        without_files(Path(repository)).run("update-ref", "--stdin", stdin=orders.encode())


def held(repository: str) -> dict[str, set[str]]:
    """Return the trees that each thread holds, whichever home the thread is in."""
    return _held(repository, _REFS)


def _held(repository: str, prefix: str) -> dict[str, set[str]]:
    trees: dict[str, set[str]] = {}
    if os.path.isdir(os.path.join(repository, "objects")):
        git = without_files(Path(repository))
        for name in git.line("for-each-ref", "--format=%(refname:lstrip=3)", prefix).split():
            thread_id, _, tree = name.partition("/")
            trees.setdefault(thread_id, set()).add(tree)
    return trees


@dataclass(frozen=True, slots=True)
class Capture:
    tree: str
    staged: str | None  # the index's tree, if it was asked for and has no conflict
    left_out: list[str]  # a nested repository or an unreadable folder ends in a slash
    unstaged: dict[str, os.stat_result]  # what the index lacks or has otherwise, as it was seen


@dataclass(slots=True)
class _Survey:
    present: dict[str, os.stat_result] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def capture(repository: Repository, *, staged: bool = False, ref: str | None = None) -> Capture:
    """Store the working files as a tree. With `ref`, also keep it under `<ref>/<tree>`."""
    attempts = limits.SNAPSHOT_ATTEMPTS
    while True:
        try:
            captured = _capture(repository, staged)
            held = f"{ref}/{captured.tree}"
            if ref and not os.path.exists(repository.common_dir / held):
                repository.git.run("update-ref", held, captured.tree)
            return captured
        except Refusal:
            _last.pop(repository.root, None)
            if not (attempts := attempts - 1):
                raise


def _capture(repository: Repository, wants_staged: bool) -> Capture:
    with indexes.draft_of(repository) as draft:
        git, began = draft.git, time.time_ns()
        status = git.run(*_STATUS)
        draft.share()
        survey = _survey(repository, split(status.stdout))
        survey.left_out += indexes.closed_folders(status.stderr)
        fingerprint = _fingerprint(draft.version, survey, began)
        known, tree = _last.get(repository.root, (b"", ""))
        if fingerprint == known and not wants_staged:
            return Capture(tree, None, survey.left_out, survey.present)
        staged = git.attempt("write-tree").stdout.decode().strip() if wants_staged else None
        refused = indexes.update(git, survey.present, survey.gone)
        is_clean = not (survey.present or survey.gone)
        tree = staged if staged and is_clean else git.line("write-tree")
    if fingerprint and not refused:
        if len(_last) >= limits.SNAPSHOTS_REMEMBERED:
            _last.clear()
        _last[repository.root] = fingerprint, tree
    return Capture(tree, staged or None, survey.left_out + refused, survey.present)


def _survey(repository: Repository, entries: list[str]) -> _Survey:
    survey, private = _Survey(), included.remembered(repository.ours)
    for entry in entries:
        state, path = entry[:2], entry[3:]
        if state[1] == " " or path in private:
            continue
        if state[1] == "D" and state not in _UNMERGED:
            survey.gone.append(path)
            continue
        place = f"{repository.root}/{path}"
        try:
            status = os.lstat(place)
        except (FileNotFoundError, NotADirectoryError):
            survey.gone.append(path)
            continue
        except OSError:
            survey.left_out.append(path)
            continue
        is_untracked = state == "??"
        if stat.S_ISDIR(status.st_mode) and not is_untracked:
            if os.path.lexists(f"{place}/.git"):
                survey.present[path] = status  # a submodule at another commit
            else:
                survey.gone.append(path)
        elif indexes.is_storable(place, status) and not (
            is_untracked and status.st_size > limits.SNAPSHOT_FILE_BYTES
        ):
            survey.present[path] = status
        else:
            survey.left_out.append(path)
            if state in _UNMERGED:
                survey.gone.append(path)
    return survey


def _fingerprint(version: str, survey: _Survey, began: int) -> bytes | None:
    """Return a digest that changes whenever the working files do.

    It is None if a change could go unseen: in a submodule, or in a file that was written within the
    clock's last tick.
    """
    lines = [version, *survey.gone, ""]
    for path, status in survey.present.items():
        if stat.S_ISDIR(status.st_mode) or status.st_ctime_ns > began - limits.RACY_FOLDER_NS:
            return None
        lines += (path, indexes.signature(status))
    return hashlib.sha256(os.fsencode("\0".join(lines))).digest()
