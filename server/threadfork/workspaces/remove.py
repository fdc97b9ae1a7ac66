"""Removes a workspace, after saving the files and commits that exist nowhere else."""

import filecmp
import os
import re
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.system import git
from threadfork.system.locks import one_at_a_time
from threadfork.workspaces import copying, included, merge, names
from threadfork.workspaces.diff import Ledger, Reading
from threadfork.workspaces.indexes import list_work
from threadfork.workspaces.providers import plugins
from threadfork.workspaces.registry import Registry
from threadfork.workspaces.repository import Repository, pointer, repository_at
from threadfork.workspaces.workspace import Removed, naming

KEPT = "kept"
_OURS = ("--exclude=refs/threadfork/bases/*", "--exclude=refs/threadfork/snapshots/*")
_LEFT_DETACHED = re.compile(rb"^checkout: moving from ([0-9a-f]{40,64}) to ", re.MULTILINE)
_ALL_COMMITS = ("--single-worktree", *_OURS, "--all")


def remove(ledger: Ledger, registry: Registry, *, force: bool) -> Removed:
    """Remove a workspace. Unmerged work is refused, or with `force` is saved first."""
    entry = ledger.entry
    for other in registry.entries():
        is_alive = other.workspace.status != "removed" and other.path.exists()
        needs = (Path(other.repository or other.path.parent), other.path.parent)
        if is_alive and any(path.is_relative_to(entry.path) for path in needs):
            message = f"the workspace {other.path} depends on this one; remove that one first"
            raise Refusal("workspace-busy", message)
    kept = keep(ledger, force=force)
    entry = replace(entry, workspace=replace(entry.workspace, status="removed"))
    # Said first, so that a half-deleted folder can never be merged as the fork's work.
    registry.begin("remove", entry)
    finish(Ledger(entry, ledger.state), registry, has_recovery=bool(kept))
    return Removed(entry.workspace, "; ".join(kept) or None)


def finish(ledger: Ledger, registry: Registry, *, has_recovery: bool = True) -> None:
    """Delete a workspace that is marked as removed. It can be repeated after a crash."""
    registry.write(ledger.entry)
    dismantle(ledger)
    spared = (KEPT, "git") if has_recovery else ()
    for path in ledger.state.iterdir():
        if path.name not in (*spared, "job.lock", "turn.lock"):
            copying.delete(path)
    registry.end("remove", ledger.entry.workspace.id)


def dismantle(ledger: Ledger) -> None:
    """Delete the folder and what git knows of it. A branch stays if it has commits of its own."""
    entry, workspace = ledger.entry, ledger.entry.workspace
    provider = None
    with suppress(Refusal):  # one that is uninstalled must not make its folders permanent
        provider = plugins.load(workspace.provider)
    if provider:
        with plugins.blaming(workspace.provider):
            provider.remove(workspace)
    copying.delete(entry.path)
    drop_if_empty(entry.path.parent)
    if not (entry.repository and ledger.git_dir.is_dir() and git.is_installed()):
        return
    ledger.drop()
    with one_at_a_time(ledger.git_dir):
        if own := worktree_entry(ledger):
            copying.delete(own)
        branch = workspace.branch
        if branch and entry.head and ledger.store.resolve(f"refs/heads/{branch}") == entry.head:
            ledger.store.attempt("branch", "-D", branch)  # refused if it is checked out elsewhere


def drop_if_empty(project: Path) -> None:
    with suppress(OSError):
        if os.listdir(project) in ([], [".gitignore"]):
            (project / ".gitignore").unlink(missing_ok=True)
            project.rmdir()


def keep(ledger: Ledger, *, force: bool) -> list[str]:
    """Save what exists only in the workspace. Returns a sentence for each place used."""
    try:
        base = ledger.base()
    except Refusal:
        return _keep_folder(ledger, force)
    return _keep_work(ledger, base, force)


def note_commits(ledger: Ledger) -> list[str]:
    """Remember what a new workspace's own repositories hold. Returns their folders."""
    folders = list_work(ledger.entry.path, ledger.at(ledger.entry.path, "none")).repositories
    found = _own_repositories(ledger, folders)
    tips = (
        each.git.attempt("rev-list", "--no-walk", "--reflog", *_ALL_COMMITS).stdout
        for each in found
    )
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
    own = worktree_entry(ledger)
    head = git.without_files(own).resolve("HEAD") if own else None
    tips = {head, *_heads_left(own)} - {entry.head} if own else set()
    loose = sorted(tip for tip in tips if tip and not _is_on_a_branch(ledger, tip))
    if unmerged or loose:
        ref = f"refs/threadfork/removed/{entry.workspace.id}"
        parents = dict.fromkeys(filter(None, [head or entry.head, *loose]))
        message = f"Keep the files of workspace {entry.workspace.name}"
        ledger.store.run("update-ref", ref, ledger.store.commit(fork.tree, message, *parents))
        git_dir = shlex.quote(str(ledger.git_dir))
        kept.append(f"the work is kept as {ref}: git --git-dir {git_dir} worktree add FOLDER {ref}")
    kept += _keep_commits(ledger, fork.repositories)
    return kept + _keep_files(ledger, {*fork.unread, *_edited_includes(ledger)})


def _unmerged(ledger: Ledger, base: str, fork: Reading) -> list[str]:
    """List the paths that a merge would still change in the source.

    So work that reached the source some other way, as by `git merge`, counts as merged.
    """
    with suppress(Refusal):
        outcome = merge.work_out(ledger, base, fork)
        return outcome.conflicts + [step.path for step in outcome.steps]
    return [change.path for change in ledger.changes(base, fork.tree)]


def _heads_left(git_dir: Path) -> list[str]:
    """Detached commits that a checkout moved away from. Only this reflog still holds them."""
    own = git.without_files(git_dir)
    moves = own.attempt("log", "-g", "--no-show-signature", "--format=%gs", "HEAD", "--").stdout
    left = {name.decode() for name in _LEFT_DETACHED.findall(moves)}
    return [name for name in left if own.resolve(f"{name}^{{commit}}")]


def _is_on_a_branch(ledger: Ledger, commit: str) -> bool:
    return bool(ledger.store.line("for-each-ref", "--count=1", "--contains", commit, "refs/heads"))


def _keep_commits(ledger: Ledger, folders: list[str]) -> list[str]:
    """Bundle the new commits of the repositories that will be deleted with the folder."""
    noted = ledger.state / "commits"
    old = b"".join(b"^%s\n" % tip for tip in noted.read_bytes().split()) if noted.exists() else b""
    new = ("--ignore-missing", *_ALL_COMMITS, "--stdin")
    kept = []
    for number, repository in enumerate(_own_repositories(ledger, folders), 1):
        for stash in repository.git.attempt("rev-list", "-g", "refs/stash", "--").stdout.split()[
            1:
        ]:
            repository.git.run(
                "update-ref", f"refs/threadfork/stashes/{stash.decode()}", stash.decode()
            )
        if repository.git.run("rev-list", "-n1", *new, "--not", "--remotes", stdin=old).stdout:
            bundle = _kept(ledger) / f"{number}-{names.safe(repository.root.name, 'git')}.bundle"
            repository.git.run("bundle", "create", "--quiet", str(bundle), *new, stdin=old)
            kept.append(f"the commits made in {repository.root} are in the git bundle {bundle}")
    return kept


def _own_repositories(ledger: Ledger, folders: list[str]) -> list[Repository]:
    found = filter(None, (repository_at(ledger.entry.path / folder) for folder in folders))
    # A submodule that was checked out later has its git dir in the worktree's entry.
    doomed = list(filter(None, (ledger.entry.path, worktree_entry(ledger))))
    return [each for each in found if any(map(each.common_dir.is_relative_to, doomed))]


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
    """Move aside the files that are in no tree: unreadable ones, and edited private ones."""
    files = [p for p in paths if (ledger.entry.path / p).is_file() or p.endswith("/")]
    for path in sorted(files):
        place = _kept(ledger) / "files" / path
        place.parent.mkdir(parents=True, exist_ok=True)
        doomed = ledger.entry.path / path
        for locked in (doomed.parent, doomed):  # a move writes to both, and may have to read
            with suppress(OSError):
                if not locked.is_symlink():
                    locked.chmod(locked.stat().st_mode | (0o700 if locked.is_dir() else 0o600))
        shutil.move(doomed, place)
    return naming(f"these are kept in {ledger.state / KEPT / 'files'}", files)


def _keep_folder(ledger: Ledger, force: bool) -> list[str]:
    """Move the whole folder aside. With no base, we cannot tell which files were changed."""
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
    (ledger.state / KEPT).mkdir(0o700, exist_ok=True)
    return ledger.state / KEPT


def worktree_entry(ledger: Ledger) -> Path | None:
    """Find the workspace's entry in the repository's `worktrees`, even if its folder is gone.

    We delete that entry ourselves, because `git worktree prune` would also drop the user's own.
    """
    entries = (ledger.git_dir / "worktrees").glob("*")
    return next((e for e in entries if pointer(e / "gitdir") == ledger.entry.path / ".git"), None)
