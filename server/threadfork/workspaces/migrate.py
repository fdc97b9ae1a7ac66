"""Moves what release 0.1.0 kept in users' repositories into the home's snapshot stores.

That release held snapshots, bases and removed work under `refs/threadfork/` in each project, or in
`workspaces/<id>/git` for a folder outside git. A ref is deleted only once its objects are safe in a
store, so any step can be repeated. Refs that no record of this home names are another home's.
"""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.snapshots import filters, trees
from threadfork.snapshots.capture import capture
from threadfork.snapshots.folder import Repository, repository_at, store_name
from threadfork.snapshots.store import REFS, SnapshotStore, open_store
from threadfork.system import copying, disk, git
from threadfork.system.git import Git
from threadfork.system.locks import Lock
from threadfork.workspaces import moves
from threadfork.workspaces.bases import Base
from threadfork.workspaces.registry import Registration, Registry

OldSnapshots = Callable[[Collection[str] | None], Iterable[tuple[str, str, str]]]
"""Lists the thread, repository and tree of each old snapshot in these threads' records, or all."""

_log = logging.getLogger(__name__)


class Migration:
    """The migration of one home."""

    def __init__(self, registry: Registry, old_snapshots: OldSnapshots) -> None:
        self._registry = registry
        self._old_snapshots = old_snapshots
        self._done = registry.home / "snapshots" / "migrated.txt"
        self._seen: set[Path] = set()

    def is_done(self) -> bool:
        return self._done.exists()

    def everything(self, *, again: bool = False) -> None:
        """Migrate each repository that the home names. Once that has worked, it costs nothing."""
        if (self.is_done() and not again) or not git.is_installed():
            return
        named: defaultdict[Path, set[tuple[str, str]]] = defaultdict(set)
        for thread_id, repository, tree in self._old_snapshots(None):
            named[Path(repository)].add((thread_id, tree))
        workspaces = [self._git_dir(entry) for entry in self._entries()]
        worked = [self._try(git_dir, named[git_dir]) for git_dir in sorted({*named, *workspaces})]
        if all(worked) and any(self._registry.home.glob("*sessions")):
            disk.create(self._done, b"The snapshots of release 0.1.0 have been moved here.\n")

    def attempt(self, git_dir: Path) -> None:
        """Migrate a repository that is about to be used. It may have moved since its records."""
        if git_dir not in self._seen:
            self._seen.add(git_dir)
            self._try(git_dir, set())

    def workspace(self, entry: Registration) -> None:
        self._migrate(self._git_dir(entry), set())

    def _try(self, git_dir: Path, snapshots: set[tuple[str, str]]) -> bool:
        try:
            self._migrate(git_dir, snapshots)
        except (OSError, Refusal) as error:
            _log.warning("cannot move the snapshots out of %s: %s", git_dir, error)
            return False
        return True

    def _entries(self) -> list[Registration]:
        return [moves.followed(entry) for entry in self._registry.entries()]

    def _git_dir(self, entry: Registration) -> Path:
        return Path(entry.repository or self._registry.state(entry.workspace.id) / "git")

    def _migrate(self, git_dir: Path, snapshots: set[tuple[str, str]]) -> None:
        if not ((git_dir / "objects").is_dir() and git.is_installed()):
            return
        project = git.without_files(git_dir)
        if not (snapshots or _refs(project)):
            return
        disk.make_folder(self._done.parent)
        with Lock(self._done.with_suffix(".lock")):
            if not git_dir.is_dir():
                return
            refs = _refs(project)
            threads = {name.split("/")[1] for name in refs if name.startswith("snapshots/")}
            snapshots |= {(thread_id, tree) for thread_id, _, tree in self._old_snapshots(threads)}
            moved = self._move_snapshots(project, snapshots)
            for entry in self._entries():
                if self._git_dir(entry) == git_dir:
                    moved += self._move_workspace(project, entry, refs)
            _delete_refs(project, {name: refs[name] for name in moved if name in refs})
            if git_dir.is_relative_to(self._registry.home / "workspaces"):
                copying.delete(git_dir)
            for pattern in ("threadfork", "worktrees/*/threadfork"):
                for kind in ("index", "draft"):
                    for index in git_dir.glob(f"{pattern}/{kind}-*"):
                        index.unlink(missing_ok=True)
            with suppress(OSError):
                (git_dir / "threadfork").rmdir()

    def _move_snapshots(self, project: Git, snapshots: set[tuple[str, str]]) -> list[str]:
        """Fetch trees by id, since a copy of this home may have deleted their refs already."""
        present = _present(project, {tree for _, tree in snapshots})
        if not present:
            return []
        with open_store(self._registry.home, store_name(project.folder)) as store:
            _fetch(store, project, present)
            names = [f"snapshots/{thread}/{tree}" for thread, tree in snapshots if tree in present]
            for name in names:
                store.set_ref(name, name.rpartition("/")[2])
            # Such trees hold only pointers, whose files `git lfs prune` may delete.
            repository = repository_at(project.folder.parent)
            if repository and (project.folder / "lfs" / "objects").is_dir():
                waiting = sorted(present.difference(store.ref_names("converted")))
                with suppress(Refusal):  # a filter fails; a fork at such a turn will say so
                    for tree, exact in filters.exact_trees(store, repository, waiting):
                        store.set_ref(f"converted/{tree}", exact)
        return names

    def _move_workspace(self, project: Git, entry: Registration, refs: dict[str, str]) -> list[str]:
        workspace_id = entry.workspace.id
        base, removed = f"bases/{workspace_id}", f"removed/{workspace_id}"
        names = [name for name in (base, removed) if name in refs]
        if names:
            with open_store(self._registry.home, entry.store) as store:
                _fetch(store, project, {refs[name] for name in names})
                if removed in refs:
                    store.set_ref(removed, _exact_commit(store, entry, refs[removed]))
                if (
                    base in refs
                    and entry.workspace.status != "removed"
                    and not store.ref_names(base)
                ):
                    tree = (
                        self._exact_base(store, entry, refs[base])
                        if entry.repository
                        else refs[base]
                    )
                    Base(tree, entry.head).store_as(store, workspace_id, "merged")
        return names

    def _exact_base(self, store: SnapshotStore, entry: Registration, old: str) -> str:
        """Convert a base. Where the fork or the source still has a file, its bytes are right."""
        moves.repair_worktree(entry)
        common = Path(str(entry.repository))
        repository = repository_at(entry.source) or Repository(common, common, common)
        filtered, found = trees.blobs(store.git, old), dict[str, trees.Blob]()
        for root in filter(Path.is_dir, (entry.path, entry.source)):
            seen = capture(store, self._registry.folder(entry, root), also=filtered).tree
            now = {
                p: blob
                for p, blob in trees.blobs(store.git, seen).items()
                if p in filtered and p not in found
            }
            unsure = {path: filtered[path] for path in now if now[path].id != filtered[path].id}
            same = filters.same_when_filtered(store, repository, root, unsure)
            found |= {
                p: trees.Blob(filtered[p].mode, now[p].id)
                for p in now
                if p in same or p not in unsure
            }
        reader = repository.git.also_reading(store.objects)
        found |= filters.exact_blobs(store, reader, old, filtered.keys() - found.keys())
        return trees.edited(store, store.git.empty_tree(), found)


def _exact_commit(store: SnapshotStore, entry: Registration, old: str) -> str:
    """Put a commit of exact bytes on top of a removed workspace's old one, if they differ."""
    if entry.repository:
        common, tree = Path(entry.repository), store.git.line("rev-parse", f"{old}^{{tree}}")
        with suppress(Refusal):  # a filter fails, and the old commit is all that there is
            exact = filters.exact_tree(store, Repository(common, common, common), tree)
            if exact != tree:
                return store.git.commit(exact, "Check the files out through git's filters", old)
    return old


def _refs(project: Git) -> dict[str, str]:
    listed = project.line("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", REFS)
    return dict(map(str.split, listed.splitlines()))


def _present(git: Git, names: Collection[str]) -> set[str]:
    asked = "".join(f"{name}\n" for name in names if name.isalnum()).encode()
    flags = (
        "--ignore-missing",
        "--objects",
        "--no-object-names",
        "--filter=tree:0",
        "--missing=allow-any",
    )
    return set(
        git.line("rev-list", *flags, "--no-walk", "--stdin", stdin=asked).split()
    ).intersection(names)


def _fetch(store: SnapshotStore, project: Git, names: set[str]) -> None:
    """Copy objects to the store, and check that all which the project has of them have arrived."""
    store.fetch(project, names)
    asked = "".join(f"{name}\n" for name in names).encode()
    listing = ("rev-list", "--objects", "--quiet", "--missing=print", "--stdin")
    here, there = (set(each.line(*listing, stdin=asked).split()) for each in (store.git, project))
    if here - there:
        raise Refusal("git-failed", f"{store.path} did not get all objects of {project.folder}")


def _delete_refs(project: Git, refs: dict[str, str]) -> None:
    for name in refs:
        with suppress(OSError):
            (project.folder / REFS / f"{name}.lock").unlink()  # a killed git's
    if orders := "".join(f"delete {REFS}/{name} {target}\n" for name, target in refs.items()):
        project.run("update-ref", "--stdin", stdin=orders.encode())


def undo_old_merge(entry: Registration) -> None:
    """Put back the files of a merge that release 0.1.0 did not finish."""
    root = entry.source
    folder = root / f".threadfork-merge-{entry.workspace.id}"
    if folder.is_symlink() or not folder.is_dir():
        return
    journal = folder / "journal"
    steps = json.loads(journal.read_bytes())["steps"] if journal.exists() else []
    for number, (path, mark) in reversed(list(enumerate(steps))):
        place, old = root / path, folder / "old" / str(number)
        # A confined command could write this journal.
        is_plain = os.path.realpath(place.parent) == str(place.parent)
        if not (is_plain and place.is_relative_to(root)) or {".git", ".."} & {*path.split("/")}:
            continue
        status = place.lstat() if os.path.lexists(place) else None
        if status and [status.st_ino, status.st_size, status.st_mtime_ns] == mark:
            place.unlink()
        if os.path.lexists(old):
            with suppress(OSError):
                place.rmdir()
            if os.path.lexists(place):
                place = place.with_name(f"{place.name}.before-merge-{os.urandom(3).hex()}")
            place.parent.mkdir(parents=True, exist_ok=True)
            old.rename(place)
    copying.delete(folder)
