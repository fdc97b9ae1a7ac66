"""Removes a workspace, after saving the files and commits that exist nowhere else.

First it notes the files that may go: those that are merged or saved, as they are at that moment.
Any other, be it ignored, unreadable or written later, is moved to the home in place of being
deleted. If that cannot be done, the whole folder is set aside.
"""

import hashlib
import os
import shlex
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from threadfork.ids import new_id
from threadfork.refusal import Refusal
from threadfork.snapshots import filters, trees
from threadfork.snapshots.folder import repository_at
from threadfork.snapshots.journal import Journal
from threadfork.snapshots.listing import repositories_in, walk_work
from threadfork.snapshots.store import REFS, SnapshotStore, open_store, unlocked_store
from threadfork.system import copying, disk, git
from threadfork.system.git import Git
from threadfork.system.locks import one_at_a_time
from threadfork.workspaces import background, commits, merge, orphans
from threadfork.workspaces.comparison import Comparison
from threadfork.workspaces.providers import checkout, plugins
from threadfork.workspaces.registry import Registration, Registry
from threadfork.workspaces.workspace import Removed, Work, naming, refusal_naming

KEPT = "kept"
_DISPOSABLE = "disposable"
_MARK_BYTES = 12
# Disk space that a workspace holds for its own removal: to compare it, and to mark it as removed.
_TO_COMPARE, _TO_MARK = "reserve-to-compare", "reserve-to-mark"
_RESERVE_BYTES, _RESERVE_BYTES_A_FILE = 128 * 1024, 400


def reserve_room(state: Path, files: int) -> None:
    """Set disk space aside, so that the workspace can be removed once the disk is full."""
    _reserve(state / _TO_MARK, _RESERVE_BYTES)
    _reserve(state / _TO_COMPARE, _RESERVE_BYTES + files * _RESERVE_BYTES_A_FILE)


def _reserve(path: Path, size: int) -> None:
    with suppress(OSError), path.open("ab") as file:
        disk.allocate(file.fileno(), size)


def remove(registry: Registry, journal: Journal, entry: Registration, *, force: bool) -> Removed:
    """Remove a workspace. Unmerged work is refused, or with `force` is saved first."""
    background.stop(refuse_if_needed(registry, entry, force=force))
    state = registry.state(entry.workspace.id)
    to_compare = state / _TO_COMPARE
    room = to_compare.stat().st_size if to_compare.exists() else 0
    for file in (to_compare, state / _DISPOSABLE):
        file.unlink(missing_ok=True)
    with journal.writing(entry.path):
        try:
            kept = _save(registry, journal, entry, force=force)
        except (OSError, Refusal) as error:
            if entry.path.is_dir() and not force:
                _reserve(to_compare, room)
                raise _unmerged(entry, error) from None
            kept = []
        (state / _TO_MARK).unlink(missing_ok=True)
        entry = replace(entry, workspace=replace(entry.workspace, status="removed"))
        # Said first, so that a half-deleted folder can never be merged as the fork's work.
        registry.begin("remove", entry)
        kept += finish(registry, entry)
    return Removed(entry.workspace, "; ".join(kept) or None)


def refuse_if_needed(registry: Registry, entry: Registration, *, force: bool) -> list[Path]:
    """Refuse a workspace that something depends on. Returns the commands that `force` must stop."""
    for other in registry.entries():
        is_alive = other.workspace.status != "removed" and other.path.exists()
        needs = (Path(other.repository or other.path.parent), other.path.parent)
        if is_alive and any(path.is_relative_to(entry.path) for path in needs):
            message = f"the workspace {other.path} depends on this one; remove that one first"
            raise Refusal("workspace-busy", message)
    own, running = commits.worktree_entry(entry), background.commands_in(registry.home, entry.path)
    if own and (own / "locked").exists() and not force:
        message = f"git has locked the worktree {entry.path}; run `git worktree unlock` on it"
        raise Refusal("workspace-busy", f"{message}, or remove with `force`")
    if running and not force:
        message = f"a thread has a background command running in {entry.path}; stop it"
        raise Refusal("workspace-busy", f"{message}, or remove with `force`, which does so")
    return running


def _unmerged(entry: Registration, error: Exception) -> Refusal:
    if isinstance(error, Refusal) and error.reason == "unmerged-changes":
        return error
    message = f"{entry.path} cannot be compared with its source ({error})"
    return Refusal("unmerged-changes", f"{message}; `force` sets the whole folder aside")


def _save(registry: Registry, journal: Journal, entry: Registration, *, force: bool) -> list[str]:
    """Save the work that git can hold, and note which files may go. Says where it was saved."""
    state, said = registry.state(entry.workspace.id), []
    seen = dict(walk_work(entry.path))
    is_safe, has_staged, has_unmerged, disposable = True, False, False, set[str]()
    if entry.now().status == "active" or seen:
        with open_store(registry.home, entry.store, is_read_only=True) as store:
            comparison = Comparison(registry, entry, store)
            fork, own, project = comparison.fork, repository_at(entry.path), comparison.project
            with journal.reading(entry.source):
                lacking, is_safe = _lacking(comparison)
            if (lacking or fork.unread) and not force:
                first = (
                    "merge first, or remove"
                    if entry.source.is_dir()
                    else "its source is gone; remove"
                )
                what = f"{first} with `force`, which keeps a copy. Not in the source"
                raise refusal_naming("unmerged-changes", what, lacking | fork.unread)
            files, has_unmerged = trees.blobs(store.git, fork.tree), bool(lacking)
        has_staged = bool(own and project and commits.staged_only(own, project, files))
        repositories = repositories_in(entry.path, fork.listing)
        said = commits.bundle(entry, state, repositories, state / KEPT)
        for path in commits.lfs_files(entry) if said else ():
            disk.make_folder((state / KEPT / path).parent)
            shutil.copyfile(entry.path / ".git" / path, state / KEPT / path)
        disposable = files.keys() - fork.unread | {f"{folder}.git/" for folder in repositories}
    detached = commits.detached(entry)
    if detached or has_staged or not is_safe:
        with open_store(registry.home, entry.store) as store:
            comparison = Comparison(registry, entry, store)
            _store_work(comparison, detached, has_files=bool(seen), has_staged=has_staged)
            if has_unmerged:
                orphans.leave_work(registry, comparison)
            said.insert(0, how_to_recover(store, entry.workspace.id))
    for path in seen.keys() - disposable:
        if merge.is_in_source(entry.path, entry.source, path):
            disposable.add(path)
    disk.create(state / _DISPOSABLE, [_mark(path, seen[path]) for path in disposable & seen.keys()])
    return said


def work_in(comparison: Comparison) -> Work:
    """Say whether the source has a workspace's work, by the test that a removal makes."""
    fork, own = comparison.fork, repository_at(comparison.entry.path)
    if unmerged_paths(comparison):
        return "unmerged"
    has_commits = own and comparison.entry.head not in (None, own.git.resolve("HEAD"))
    is_same = fork.tree == comparison.origin.tree and comparison.has_origin
    return "unchanged" if is_same and not has_commits else "merged"


def unmerged_paths(comparison: Comparison) -> set[str]:
    """Return the paths for which a removal needs `force`."""
    return _lacking(comparison)[0] | comparison.fork.unread


def _lacking(comparison: Comparison) -> tuple[set[str], bool]:
    """Return the paths whose work the source does not have now, and whether it surely has all.

    So work that reached the source some other way, as by `git merge`, counts as merged.
    """
    entry, git, fork = comparison.entry, comparison.store.git, comparison.fork.tree
    own = {edit.path for edit in trees.edits(git, comparison.origin.tree, fork)}
    if entry.is_fork_of_a_workspace and not entry.source.is_dir():  # that one has kept its own
        return own, not own and comparison.has_origin
    outcome = merge.work_out(comparison)
    paths = outcome.plan.conflicts.keys() | outcome.dropped | outcome.rewritten
    paths |= {edit.path for edit in outcome.plan.edits}
    if paths or outcome.built_upon or not comparison.has_origin:
        return paths, False
    source = comparison.read_source(own)
    different = [e for e in trees.edits(git, fork, source.tree) if e.path not in source.large]
    if comparison.uncommitted_and_undone(different):  # it came along, and only the fork has it
        return paths, False
    both = own.intersection(edit.path for edit in different)
    if both and comparison.project:  # a merge driver may have chosen the source's side
        return paths, trees.without_driver(comparison.project.git, both) == both
    return paths, True


def _store_work(
    comparison: Comparison, detached: list[str], *, has_files: bool, has_staged: bool
) -> None:
    """Commit the workspace's files in the store, on top of its detached commits and its index."""
    entry, store, parents = comparison.entry, comparison.store, list(detached)
    if detached and entry.repository:
        store.fetch(git.without_files(Path(entry.repository)), detached)
    own = repository_at(entry.path) if has_staged else None
    if own and (staged := checkout.staged_tree(own, store.spare_path())):
        store.fetch(own.git, [staged])
        parents.append(store.git.commit(staged, "Keep what was staged"))
    if has_files or not detached:
        tree = comparison.fork.tree
    else:
        tree = filters.exact_tree(store, comparison.project, detached[0])
    commit = store.git.commit(tree, f"Keep the files of workspace {entry.workspace.name}", *parents)
    store.set_ref(f"removed/{entry.workspace.id}", commit)


def how_to_recover(store: SnapshotStore, workspace_id: str) -> str:
    ref, git_dir = f"{REFS}/removed/{workspace_id}", shlex.quote(str(store.path))
    return f"the work is kept as {ref}: git --git-dir {git_dir} worktree add FOLDER {ref}"


def _mark(path: str, status: os.stat_result) -> bytes:
    """Name one state of a file in a few bytes. A `.git` is the same whatever happens in it."""
    state = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    described = ascii((path, () if path.endswith("/") else state))
    return hashlib.sha256(described.encode()).digest()[:_MARK_BYTES]


def finish(registry: Registry, entry: Registration) -> list[str]:
    """Delete a workspace that is marked as removed. It can be repeated after a crash.

    Returns a sentence for each place where files are kept.
    """
    registry.write(entry)
    state, path = registry.state(entry.workspace.id), entry.path
    aside = _aside(entry)
    moved: list[str] = []

    def salvage(folder: Path) -> bool:
        with suppress(OSError):
            marks = (state / _DISPOSABLE).read_bytes()
            _move_the_rest(folder, marks, state / KEPT / "files", moved)
            return True
        return False

    if not aside.exists():
        if salvage(path):
            _tell_provider(entry)
        with suppress(FileNotFoundError):
            path.rename(aside)  # from now on, nothing that writes by path can reach it
    if salvage(aside):
        copying.delete(aside)
    if aside.exists():
        _tell_provider(entry)
    if (state / _DISPOSABLE).exists() or not commits.detached(entry):
        _forget(registry, entry)
    elif own := commits.worktree_entry(entry):  # only this holds those commits
        (own / "gitdir").write_bytes(bytes(aside / ".git") + b"\n")
    for file in state.iterdir():
        if file.name not in (KEPT, "job.lock", "turn.lock"):
            copying.delete(file)
    registry.end("remove", entry.workspace.id)
    kept = state / KEPT / "files"
    said = naming(f"these take {_size(kept)} in {kept}, until you delete it", set(moved))
    return said + [f"the files take {_size(aside)}, and are kept in {aside}"] * aside.exists()


def discard(registry: Registry, entry: Registration) -> None:
    """Erase all that was kept of a removed workspace, but for its branch."""
    unlocked_store(registry.home, entry.store).drop_refs(f"removed/{entry.workspace.id}")
    copying.delete(registry.state(entry.workspace.id) / KEPT)
    copying.delete(_aside(entry))


def _aside(entry: Registration) -> Path:
    return entry.path.with_name(f"{entry.path.name}.removed-{entry.workspace.id}")


def _size(folder: Path) -> str:
    return f"{copying.size_of(folder) / 1e6:,.1f} MB"


def _move_the_rest(folder: Path, marks: bytes, kept: Path, moved: list[str]) -> None:
    """Move the files that are not marked as disposable to `kept`, and add them to `moved`."""
    disposable = {marks[at : at + _MARK_BYTES] for at in range(0, len(marks), _MARK_BYTES)}
    for path in [
        path for path, status in walk_work(folder) if _mark(path, status) not in disposable
    ]:
        doomed, place = folder / path, kept / path
        disk.make_folder(place.parent)
        for locked in (doomed.parent, doomed):  # a move writes to both, and may have to read
            if not (locked.is_symlink() or os.access(locked, os.R_OK | os.W_OK * locked.is_dir())):
                locked.chmod(locked.stat().st_mode | (0o700 if locked.is_dir() else 0o400))
        if os.path.lexists(place):  # an earlier version, or what a crash left of a copy
            place = place.with_name(f"{place.name}.{os.urandom(3).hex()}")
        with suppress(FileNotFoundError):
            shutil.move(doomed, place)
        moved.append(path)


def retire(registry: Registry, entry: Registration) -> list[str]:
    """Move a removed workspace's entry, and what it kept, to a new id. Says where that is."""
    old_id, other_id, said = entry.workspace.id, new_id(), []
    registry.write(replace(entry, workspace=replace(entry.workspace, id=other_id)))
    with open_store(registry.home, entry.store) as store:
        if work := store.ref(f"removed/{old_id}"):
            store.set_ref(f"removed/{other_id}", work)
            store.drop_refs(f"removed/{old_id}")
            said.append(f"Of the removed workspace, {how_to_recover(store, other_id)}")
    if (kept := registry.state(old_id) / KEPT).exists():
        disk.make_folder(registry.state(other_id))
        place = kept.rename(registry.state(other_id) / KEPT)
        said.append(f"What was kept of the removed workspace is now in {place}.")
    registry.forget(old_id)
    return said


def dismantle(registry: Registry, entry: Registration) -> None:
    """Delete a workspace that was never used."""
    _tell_provider(entry)
    copying.delete(entry.path)
    _forget(registry, entry)


def _tell_provider(entry: Registration) -> None:
    try:
        provider = plugins.load(entry.workspace.provider)
    except Refusal:  # one that is uninstalled must not make its folders permanent
        return
    with plugins.blaming(entry.workspace.provider):
        provider.remove(entry.workspace)


def _forget(registry: Registry, entry: Registration) -> None:
    """Drop a workspace's base and what git knows of it. A branch with commits of its own stays.

    We delete the worktree's entry ourselves, as `git worktree prune` would also drop the user's.
    """
    drop_if_empty(entry.path.parent)
    store = unlocked_store(registry.home, entry.store)
    store.drop_refs(f"bases/{entry.workspace.id}")
    store.drop_index(entry.path)
    if not (entry.repository and os.path.isdir(entry.repository) and git.is_installed()):
        return
    project, branch = git.without_files(Path(entry.repository)), entry.workspace.branch
    with one_at_a_time(project.folder):
        if own := commits.worktree_entry(entry):
            copying.delete(own)
        if branch and entry.head:
            _delete_branch(project, f"refs/heads/{branch}", entry.head)


def _delete_branch(project: Git, name: str, head: str) -> None:
    """Delete a branch that is still at `head`, unless a worktree has it checked out."""
    loose, packed = project.folder / name, project.folder / "packed-refs"
    with suppress(OSError):
        Path(f"{loose}.lock").unlink()  # a killed git's
    if project.line("for-each-ref", "--format=%(objectname)%(worktreepath)", name) != head:
        return
    if not loose.is_file() or (packed.exists() and os.fsencode(name) in packed.read_bytes()):
        project.attempt("update-ref", "-d", name, head)
        return
    # git would rewrite `packed-refs`, which a full disk refuses and a kill leaves locked.
    for file in (project.folder / "logs" / name, loose):
        file.unlink(missing_ok=True)
        with suppress(OSError):
            if file.parent.name != "heads":
                file.parent.rmdir()


def drop_if_empty(project: Path) -> None:
    with suppress(OSError):
        if os.listdir(project) in ([], [".gitignore"]):
            (project / ".gitignore").unlink(missing_ok=True)
            project.rmdir()
