"""Tells a workspace's own commits from its source's, and saves those that it alone has."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from threadfork.snapshots.folder import Repository, pointer, repository_at
from threadfork.snapshots.trees import Blob
from threadfork.system import git
from threadfork.system.git import Git
from threadfork.workspaces import names
from threadfork.workspaces.registry import Registration

_NOTED = "commits"
_ALL_COMMITS = ("--single-worktree", "--all")
_NEW = ("--ignore-missing", *_ALL_COMMITS, "--stdin")
_REFLOG = ("log", "-g", "--no-show-signature", "--max-count=1000")
_LEFT_DETACHED = re.compile(rb"^checkout: moving from ([0-9a-f]{40,64}) to ", re.MULTILINE)
# The reflog lines that only move HEAD to a commit. Any other has made one.
_MOVES = re.compile(
    r"$|checkout:|reset:|clone:|.*\((start|finish|abort|reset)\):|.*: [Ff]ast-forward"
)


def taken_from_source(
    own: Repository, source: Git, known: str | None
) -> Iterator[tuple[str | None, str]]:
    """Find the source's commits that a fork has merged, or was rebased onto, since `known`.

    Yields each range's start and end. `source` must be able to read the fork's objects.
    """
    tips = [own.git.resolve("HEAD^{commit}")]
    if (own.git_dir / "MERGE_HEAD").exists():
        tips.append(own.git.resolve("MERGE_HEAD^{commit}"))
    if tips == [known] or (known and not source.resolve(f"{known}^{{commit}}")):
        return
    for tip in filter(None, tips):
        shared = last_shared(own, source, tip)
        if shared and not (known and _merge_base(source, shared, known) == shared):
            # A rebase has left `known` behind. A merge has kept it, and added the other branch.
            was_rebased = not known or _merge_base(source, tips[0] or tip, known) != known
            yield known if was_rebased or not known else _merge_base(source, known, shared), shared
            known = shared


def last_shared(own: Repository, source: Git, tip: str) -> str | None:
    """Find the newest commit before `tip` that the source's branch has, or had before a reset."""
    shared = _merge_base(source, tip, "HEAD")
    branch = source.attempt("symbolic-ref", "--quiet", "HEAD").stdout.strip()
    asked = (*_REFLOG, "--format=%H", os.fsdecode(branch), "--")
    earlier = source.attempt(*asked).stdout.decode().split() if branch else []
    once = _merge_base(source, tip, "HEAD", *earlier)
    if once is None or once == shared:
        return shared
    dropped = source.line("rev-list", once, *([f"^{shared}"] if shared else ())).split()
    moves = own.git.attempt(*_REFLOG, "--format=%H %gs", "HEAD", "--").stdout.decode(
        errors="replace"
    )
    lines = (line.partition(" ") for line in moves.splitlines())
    made_here = {commit for commit, _, what in lines if not _MOVES.match(what)}
    return once if made_here.isdisjoint(dropped) else shared


def _merge_base(source: Git, *commits: str) -> str | None:
    return source.attempt("merge-base", *commits).stdout.decode().strip() or None


def note(entry: Registration, state: Path, folders: list[str]) -> None:
    """Remember what a new workspace's own repositories hold."""
    listing = ("rev-list", "--no-walk", "--reflog", *_ALL_COMMITS)
    tips = (each.git.attempt(*listing).stdout for each in _own_repositories(entry, folders))
    (state / _NOTED).write_bytes(b"".join(tips))


def with_new_commits(entry: Registration, state: Path, folders: list[str]) -> list[Repository]:
    """Choose the repositories that go with the workspace, and have commits that no remote has."""
    asked = ("rev-list", "-n1", *_NEW, "--not", "--remotes")
    found = _own_repositories(entry, folders)
    return [each for each in found if each.git.attempt(*asked, stdin=_noted(state)).stdout]


def bundle(entry: Registration, state: Path, folders: list[str], kept: Path) -> list[str]:
    """Bundle the new commits of the repositories that go with the workspace. Says where."""
    for repository in _own_repositories(entry, folders):
        stashes = repository.git.attempt("rev-list", "-g", "refs/stash", "--").stdout.decode()
        for stash in stashes.split()[1:]:  # only the newest has a ref
            repository.git.run("update-ref", f"refs/threadfork/stashes/{stash}", stash)
    said = []
    for number, repository in enumerate(with_new_commits(entry, state, folders), 1):
        kept.mkdir(0o700, exist_ok=True)
        file = kept / f"{number}-{names.safe(repository.root.name, 'git')}.bundle"
        file.with_suffix(".bundle.lock").unlink(missing_ok=True)  # a killed git's
        repository.git.run("bundle", "create", "--quiet", str(file), *_NEW, stdin=_noted(state))
        said.append(f"the commits made in {repository.root} are in the git bundle {file}")
    return said


def lfs_files(entry: Registration) -> list[str]:
    """List the LFS objects that only a copy has. Its bundle holds no more than their pointers."""
    own = entry.path.glob(".git/lfs/objects/*/*/*") if entry.repository else ()
    paths = (path.relative_to(entry.path / ".git") for path in own)
    return [str(path) for path in paths if not Path(str(entry.repository), path).exists()]


def staged_only(own: Repository, project: Repository, files: Mapping[str, Blob]) -> bool:
    """Whether a fork's index has a version that is in no file or commit, nor in the project's."""
    fields = own.git.attempt("diff-index", "--cached", "-z", "--no-renames", "HEAD").stdout
    listed = iter(git.split(fields))
    staged = {
        about.split()[3]
        for about, path in zip(listed, listed, strict=True)
        if about[-1] in "AM" and not (path in files and files[path].id == about.split()[3])
    }
    theirs = project.git.fields("ls-files", "-z", "--stage") if staged else ()
    return bool(staged.difference(entry.split()[1] for entry in theirs))


def _noted(state: Path) -> bytes:
    noted = state / _NOTED
    return b"".join(b"^%s\n" % tip for tip in noted.read_bytes().split()) if noted.exists() else b""


def _own_repositories(entry: Registration, folders: list[str]) -> list[Repository]:
    found = filter(None, (repository_at(entry.path / folder) for folder in folders))
    # A submodule that was checked out later has its git dir in the worktree's entry.
    doomed = list(filter(None, (entry.path, worktree_entry(entry))))
    return [each for each in found if any(map(each.common_dir.is_relative_to, doomed))]


def detached(entry: Registration) -> list[str]:
    """List a worktree's commits that no branch holds: its HEAD, and those that it has left."""
    if (git_dir := worktree_entry(entry)) is None:
        return []
    own = git.without_files(git_dir)
    moves = own.attempt(*_REFLOG, "--format=%gs", "HEAD", "--").stdout
    heads = ["HEAD", *(name.decode() for name in _LEFT_DETACHED.findall(moves))]
    tips = dict.fromkeys(own.resolve(f"{name}^{{commit}}") for name in heads)
    asked = ("for-each-ref", "--count=1", "refs/heads", "--contains")
    return [tip for tip in tips if tip and tip != entry.head and not own.line(*asked, tip)]


def worktree_entry(entry: Registration, common_dir: Path | None = None) -> Path | None:
    """Find the workspace's entry in a repository's `worktrees`, even if its folder is gone."""
    if not (common := common_dir or entry.repository):
        return None
    entries = Path(common, "worktrees").glob("*")
    return next((e for e in entries if pointer(e / "gitdir") == entry.path / ".git"), None)
