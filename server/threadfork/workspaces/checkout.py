"""Fills a new working folder from a tree, and its submodules from the source's."""

from pathlib import Path

from threadfork.workspaces import cloning, copying
from threadfork.workspaces.changes import naming
from threadfork.workspaces.git import Git
from threadfork.workspaces.listing import GITLINK, list_work
from threadfork.workspaces.repository import repository_at

NOT_COPIED = "these cannot be read or are not files, and were left behind"


def check_out(git: Git, tree: str, staged: str) -> dict[str, str]:
    """The files become `tree` and the index `staged`. Returns each submodule's commit."""
    git.with_settings({"checkout.workers": "0"}).run("read-tree", "--reset", "-u", tree)
    entries = git.fields("ls-files", "-z", "-t", "--stage")
    if staged != tree:
        if any(entry[0] == "S" for entry in entries):
            # Work outside a sparse checkout's patterns is still work.
            changed = git.run(
                "diff-tree", "-r", "-z", "--name-only", "--diff-filter=d", staged, tree
            )
            flags = ("--force", "--ignore-skip-worktree-bits", "-z", "--stdin")
            git.run("checkout-index", *flags, stdin=changed.stdout)
        git.run("read-tree", "--reset", staged)
    links = (entry.split("\t", 1) for entry in entries if entry.startswith(GITLINK, 2))
    return {path: about.split()[2] for about, path in links}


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
