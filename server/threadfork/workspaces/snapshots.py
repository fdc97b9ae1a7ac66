"""The files of a turn, as git trees. A ref to a tree survives `git gc`, and is in no log."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from threadfork import limits
from threadfork.files.access import refusing
from threadfork.system.git import without_files
from threadfork.workspaces.repository import not_a_repository, repository_around

_REFS = "refs/threadfork/snapshots"


@dataclass(frozen=True, slots=True)
class Snapshot:
    repository: str  # git's common dir
    tree: str
    left_out: tuple[str, ...] = ()  # the first few: large or unreadable files, nested repositories


def in_repository(cwd: str) -> bool:
    repository = repository_around(cwd)
    return repository is not None and not repository.is_home


def take(cwd: str, thread_id: str) -> Snapshot:
    """Of the whole repository around `cwd`. The thread holds it until `release`."""
    from threadfork.workspaces.capture import capture

    if (repository := repository_around(cwd)) is None:
        raise not_a_repository(cwd)
    with refusing("take a snapshot of", repository.root):
        captured = capture(repository, ref=f"{_REFS}/{thread_id}")
    left_out = tuple(sorted(captured.left_out)[: limits.SNAPSHOT_LEFT_OUT])
    return Snapshot(str(repository.common_dir), captured.tree, left_out)


def release(repository: str, thread_id: str, keep: Collection[str]) -> None:
    trees = _held(repository, f"{_REFS}/{thread_id}").get(thread_id, set())
    if dropped := trees.difference(keep):
        orders = "".join(f"delete {_REFS}/{thread_id}/{tree}\n" for tree in dropped)
        without_files(Path(repository)).run("update-ref", "--stdin", stdin=orders.encode())


def held(repository: str) -> dict[str, set[str]]:
    """The trees that each thread holds, whichever home the thread is in."""
    return _held(repository, _REFS)


def _held(repository: str, prefix: str) -> dict[str, set[str]]:
    trees: dict[str, set[str]] = {}
    if os.path.isdir(os.path.join(repository, "objects")):
        git = without_files(Path(repository))
        for name in git.line("for-each-ref", "--format=%(refname:lstrip=3)", prefix).split():
            thread_id, _, tree = name.partition("/")
            trees.setdefault(thread_id, set()).add(tree)
    return trees
