"""Fills a new workspace with a git dir, files and submodules, for both built-in providers.

Nothing uses the network, and the copy shares nothing writable with its source.
"""

import os
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Repository, repository_at
from threadfork.snapshots.listing import GITLINK, Listing, repositories_in
from threadfork.system import copying
from threadfork.system.git import Git, is_installed, joined, split, without_files
from threadfork.workspaces.provider import Plan
from threadfork.workspaces.workspace import naming

_NEVER = ("worktrees", "modules", "threadfork", "commondir", "gitdir", "locked", "gc.pid")
# What a linked worktree takes from the common dir. The rest there is the main worktree's own.
_SHARED = "config refs packed-refs reftable logs hooks info shallow git-crypt".split()  # noqa: SIM905
_IMMUTABLE = ("objects", "lfs")

NOT_COPIED = "these cannot be read or are not files, and were left behind"


def clone_git_dir(repository: Repository, folder: Path) -> None:
    """Give a folder its own copy of a git dir.

    Refs are copied before objects, so that a commit made meanwhile leaves no ref without its
    objects.
    """
    git_dir, common = folder / ".git", repository.common_dir
    git_dir.mkdir()
    is_linked = common != repository.git_dir
    # A linked worktree's reftable holds only its HEAD, and would hide the shared one.
    never = {*_NEVER, *_IMMUTABLE, *["reftable"] * is_linked}
    for name in sorted(set(os.listdir(repository.git_dir)) - never):
        _copy(repository.git_dir / name, git_dir / name)
    for name in _SHARED if is_linked else ():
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
    if is_linked and (common / "reftable").is_dir():
        if branch := repository.git.attempt("symbolic-ref", "--quiet", "HEAD").stdout.strip():
            git.run("symbolic-ref", "HEAD", os.fsdecode(branch))
        else:
            git.run("update-ref", "--no-deref", "HEAD", repository.git.line("rev-parse", "HEAD"))
    if orders := git.run("for-each-ref", "--format=delete %(refname)", "refs/threadfork").stdout:
        git.run("update-ref", "--stdin", stdin=orders)


def copy_work(source: Path, destination: Path, work: Listing) -> list[str]:
    """Copy the listed files and repositories' git dirs. Returns what was left behind."""
    folders = [*(path.rstrip("/") for path in work.repositories if path), *work.hollow]
    left = copying.copy_paths(source, destination, sorted({*folders, *work.files}))
    for prefix in repositories_in(source, work) if is_installed() else ():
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


def fill(plan: Plan, path: Path) -> list[str]:
    """Write the planned files into a workspace that has its git dir. Returns warnings."""
    if plan.files != "head":
        return plan.write_files(path)
    return check_out_submodules(plan.source, path, check_out_commit(Git(path), str(plan.tree)))


def check_out_commit(git: Git, commit: str) -> dict[str, str]:
    """Make the files and the index match a commit. Returns each submodule's commit."""
    git.run("read-tree", "--reset", "-u", commit)
    entries = git.run("ls-tree", "-r", "-d", "-z", commit).stdout
    links = (entry.split("\t", 1) for entry in split(entries) if entry.startswith(GITLINK))
    return {path: about.split()[2] for about, path in links}


def staged_tree(repository: Repository, spare_index: Path) -> str | None:
    """Return the tree of a repository's index, or None if it has a conflict."""
    with suppress(FileNotFoundError):
        shutil.copy2(repository.git_dir / "index", spare_index)
    git = repository.git.with_index(spare_index)
    return git.attempt("write-tree", "--missing-ok").stdout.decode().strip() or None


def write_index(
    repository: Repository, written: Path, tree: str | None, work: Listing, *, has_filters: bool
) -> None:
    """Give a new workspace the index by which it was `written`, changed to hold `tree` if given.

    So git knows most of the files already, and need not read them.
    """
    index = repository.git_dir / "index"
    shutil.copyfile(written, index)
    if tree is None and not work.hidden:
        return
    git = repository.git if has_filters else repository.git.without_filters()

    def run(*args: str, stdin: bytes = b"") -> None:
        # git would check every file that is as recent as the index, but nobody has edited these.
        os.utime(index, (time.time(), time.time() + 1))
        git.with_settings({"core.sparseCheckout": "false"}).run(*args, stdin=stdin)

    if tree:
        run("read-tree", "--reset", tree)
    if work.sparse or work.hidden:  # or a commit in the fork would take a local setting along
        absent = {path for path in work.sparse if not os.path.lexists(repository.root / path)}
        skipped = (absent | work.hidden).intersection(repository.git.fields("ls-files", "-z"))
        run("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(skipped))
    with suppress(Refusal):  # a filter fails; `git status` will say so
        run("update-index", "-q", "--ignore-submodules", "--refresh")
    os.utime(index)


def copy_permissions(source: Path, destination: Path, paths: Iterable[str]) -> None:
    """Give files the unusual permissions that they have in the source. A tree holds none."""
    readable = copying.Folders(source)
    for path in paths:
        with suppress(OSError):
            old = os.lstat(f"{source}/{path}").st_mode
            if stat.S_ISREG(old) and old & 0o666 != 0o644 and readable.lead_to(path):
                new = os.lstat(place := f"{destination}/{path}").st_mode
                is_inside = os.path.realpath(place) == place
                if is_inside and old != new and not (old ^ new) & stat.S_IXUSR:
                    os.chmod(place, old & 0o777)


def add_nested(source: Path, destination: Path, work: Listing, *, is_current: bool) -> list[str]:
    """Give the submodules and other nested repositories their git dirs. Returns warnings."""
    folders = [prefix.rstrip("/") for prefix in work.repositories if prefix]
    copying.copy_paths(source, destination, [*work.hollow, *(folders if is_current else ())])
    writable = copying.Folders(destination)
    for path in folders:
        if writable.lead_to(f"{path}/") and (repository := repository_at(source / path)):
            clone_git_dir(repository, destination / path)
            if not is_current:
                forget_state(destination / path / ".git")
                Git(destination / path).without_filters().attempt("read-tree", "HEAD")
    return unfilled(work.hollow)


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
        waiting += ((f"{path}/{p}", c) for p, c in check_out_commit(git, commit).items())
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
