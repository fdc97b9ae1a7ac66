"""Removes a workspace, once all that only it holds has been put somewhere else."""

import filecmp
import os
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.workspaces import copying, git, included, merging, names, plugins
from threadfork.workspaces.changes import Removed, naming
from threadfork.workspaces.ledger import Ledger, Reading
from threadfork.workspaces.listing import list_work
from threadfork.workspaces.locks import one_at_a_time
from threadfork.workspaces.registry import Registry
from threadfork.workspaces.repository import Repository, pointer, repository_at

_ALL_COMMITS = ("--single-worktree", "--exclude=refs/threadfork/[bs]*", "--all")
_KEPT = "kept"


def remove(ledger: Ledger, registry: Registry, *, force: bool) -> Removed:
    entry = ledger.entry
    for other in registry.entries():
        is_alive = other.workspace.status != "removed" and other.path.exists()
        needs = (Path(other.repository or other.path.parent), other.path.parent)
        if is_alive and any(path.is_relative_to(entry.path) for path in needs):
            message = f"the workspace {other.path} depends on this one; remove that one first"
            raise Refusal("workspace-busy", message)
    try:
        base = ledger.base()
    except Refusal:
        base = None
    kept = _keep_work(ledger, base, force) if base else _keep_folder(ledger, force)
    entry = replace(entry, workspace=replace(entry.workspace, status="removed"))
    # Said first, so that a half-deleted folder can never be merged as the fork's work.
    registry.begin("remove", entry)
    finish(Ledger(entry, ledger.state), registry, has_recovery=bool(kept))
    return Removed(entry.workspace, "; ".join(kept) or None)


def finish(ledger: Ledger, registry: Registry, *, has_recovery: bool = True) -> None:
    registry.write(ledger.entry)
    dismantle(ledger)
    spared = (_KEPT, "git") if has_recovery else ()
    for path in ledger.state.iterdir():
        if path.name not in (*spared, "job.lock", "turn.lock"):
            copying.delete(path)
    registry.end("remove", ledger.entry.workspace.id)


def dismantle(ledger: Ledger) -> None:
    """Delete the folder and what git knows of it. A branch stays if it has commits of its own."""
    entry, workspace = ledger.entry, ledger.entry.workspace
    # A provider that is gone or broken must not make its folders permanent.
    with suppress(Refusal), plugins.blaming(workspace.provider):
        plugins.load(workspace.provider).remove(workspace)
    copying.delete(entry.path)
    with suppress(OSError):
        if os.listdir(entry.path.parent) in ([], [".gitignore"]):
            (entry.path.parent / ".gitignore").unlink(missing_ok=True)
            entry.path.parent.rmdir()
    if not (entry.repository and ledger.git_dir.is_dir() and git.is_installed()):
        return
    ledger.drop()
    with one_at_a_time(ledger.git_dir):
        if own := _worktree_entry(ledger):
            copying.delete(own)
        branch = workspace.branch
        if branch and entry.head and ledger.store.resolve(f"refs/heads/{branch}") == entry.head:
            ledger.store.attempt("branch", "-D", branch)  # refused if it is checked out elsewhere


def note_commits(ledger: Ledger) -> list[str]:
    """Remember what a new workspace's own repositories hold. Returns their folders."""
    folders = list_work(ledger.entry.path, ledger.at(ledger.entry.path, "none")).repositories
    found = _own_repositories(ledger, folders)
    tips = (each.git.attempt("rev-list", "--no-walk", *_ALL_COMMITS).stdout for each in found)
    (ledger.state / "commits").write_bytes(b"".join(tips))
    return folders


def _keep_work(ledger: Ledger, base: str, force: bool) -> list[str]:
    entry, kept = ledger.entry, []
    has_files = entry.path.is_dir() and any(entry.path.iterdir())
    if entry.now().status == "active" or has_files:
        fork = ledger.read_fork(base)
    else:
        fork = Reading(base, set(), set(), [])
    unmerged = _unmerged(ledger, base, fork)
    if (unmerged or fork.unread) and not force:
        what = "merge first, or remove with `force`, which keeps a copy. Not merged"
        raise Refusal("unmerged-changes", *naming(what, {*unmerged, *fork.unread}))
    own = _worktree_entry(ledger)
    head = git.without_files(own).resolve("HEAD") if own else None
    if unmerged or (head and head != entry.head and not _is_on_a_branch(ledger, head)):
        ref = f"refs/threadfork/removed/{entry.workspace.id}"
        parents = filter(None, [head or entry.head])
        message = f"Keep the files of workspace {entry.workspace.name}"
        ledger.store.run("update-ref", ref, ledger.store.commit(fork.tree, message, *parents))
        git_dir = shlex.quote(str(ledger.git_dir))
        kept.append(f"the work is kept as {ref}: git --git-dir {git_dir} worktree add FOLDER {ref}")
    kept += _keep_commits(ledger, fork.repositories)
    return kept + _keep_files(ledger, {*fork.unread, *_edited_includes(ledger)})


def _unmerged(ledger: Ledger, base: str, fork: Reading) -> list[str]:
    """Work that reached the source some other way, as by `git merge`, is merged."""
    with suppress(Refusal):
        outcome = merging.work_out(ledger, base, fork)
        return outcome.conflicts + [step.path for step in outcome.steps]
    return [change.path for change in ledger.changes(base, fork.tree)]


def _is_on_a_branch(ledger: Ledger, commit: str) -> bool:
    return bool(ledger.store.line("for-each-ref", "--count=1", "--contains", commit, "refs/heads"))


def _keep_commits(ledger: Ledger, folders: list[str]) -> list[str]:
    """A copy, a submodule and a nested repository take their commits with them."""
    noted = ledger.state / "commits"
    old = b"".join(b"^%s\n" % tip for tip in noted.read_bytes().split()) if noted.exists() else b""
    new = ("--ignore-missing", *_ALL_COMMITS, "--stdin")
    kept = []
    for number, repository in enumerate(_own_repositories(ledger, folders), 1):
        if repository.git.run("rev-list", "-n1", *new, "--not", "--remotes", stdin=old).stdout:
            bundle = _kept(ledger) / f"{number}-{names.safe(repository.root.name, 'git')}.bundle"
            repository.git.run("bundle", "create", "--quiet", str(bundle), *new, stdin=old)
            kept.append(f"the commits made in {repository.root} are in the git bundle {bundle}")
    return kept


def _own_repositories(ledger: Ledger, folders: list[str]) -> list[Repository]:
    found = filter(None, (repository_at(ledger.entry.path / folder) for folder in folders))
    return [each for each in found if each.common_dir.is_relative_to(ledger.entry.path)]


def _edited_includes(ledger: Ledger) -> list[str]:
    def is_edited(path: str) -> bool:
        place, original = ledger.entry.path / path, ledger.entry.source / path
        if not (folders.lead_to(path) and place.is_file()) or place.is_symlink():
            return False
        is_newer = place.stat().st_mtime_ns >= (ledger.state / included.LIST).stat().st_mtime_ns
        return is_newer and not (original.is_file() and filecmp.cmp(place, original))

    folders = copying.Folders(ledger.entry.path)
    return list(filter(is_edited, included.remembered(ledger.state)))


def _keep_files(ledger: Ledger, paths: set[str]) -> list[str]:
    """What no tree may hold, or can."""
    files = [p for p in paths if (ledger.entry.path / p).is_file() or p.endswith("/")]
    for path in sorted(files):
        place = _kept(ledger) / "files" / path
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(ledger.entry.path / path, place)
    return naming(f"these are kept in {ledger.state / _KEPT / 'files'}", files)


def _keep_folder(ledger: Ledger, force: bool) -> list[str]:
    """With no base, there is no telling which files are work."""
    path = ledger.entry.path
    if not path.is_dir():
        return []
    if not force:
        message = f"{path} cannot be compared with its source; `force` sets the whole folder aside"
        raise Refusal("unmerged-changes", message)
    aside = path.with_name(f"{path.name}.removed-{ledger.entry.workspace.id}")
    path.rename(aside)
    return [f"the files are kept in {aside}"]


def _kept(ledger: Ledger) -> Path:
    (ledger.state / _KEPT).mkdir(0o700, exist_ok=True)
    return ledger.state / _KEPT


def _worktree_entry(ledger: Ledger) -> Path | None:
    """Found from the repository's side, as the folder may be gone. `git worktree prune` would
    also drop the user's own."""
    entries = (ledger.git_dir / "worktrees").glob("*")
    return next((e for e in entries if pointer(e / "gitdir") == ledger.entry.path / ".git"), None)
