"""Merges a workspace's files into its source: all or none, even across a crash.

The three-way merge is worked out on git trees alone. The new files then wait in a folder of the
source, so that each step is a rename. The old ones move into that folder, and a journal there says
how to put them back.
"""

import json
import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.system import disk
from threadfork.system.git import joined, split
from threadfork.system.locks import one_at_a_time
from threadfork.workspaces import copying
from threadfork.workspaces.diff import UNREAD, Ledger, Reading, differing
from threadfork.workspaces.registry import Registry
from threadfork.workspaces.workspace import Change, Merge, naming, too_many

_USAGE = 129  # git's exit status for an option that it does not know


@dataclass(frozen=True, slots=True)
class Outcome:
    source: str  # the source's tree before
    merged: str  # and after
    steps: list[Change]  # from the one to the other, without renames
    conflicts: list[str]


def merge(ledger: Ledger, registry: Registry, *, dry_run: bool) -> Merge:
    base = ledger.base()
    fork = ledger.read_fork(base)
    with one_at_a_time(ledger.entry.source):
        outcome = work_out(ledger, base, fork)
        if not (dry_run or outcome.conflicts):
            if outcome.steps:
                _apply(ledger, registry, outcome)
            ledger.advance(fork.tree)
    conflicts, most = outcome.conflicts, limits.WORKSPACE_CHANGES
    files = ledger.changes(*((base, fork.tree) if conflicts else (outcome.source, outcome.merged)))
    warnings = naming(UNREAD, fork.unread)
    warnings += too_many(files, "changed files") + too_many(conflicts, "conflicts")
    return Merge("conflict" if conflicts else "merged", files[:most], conflicts[:most], warnings)


def work_out(ledger: Ledger, base: str, fork: Reading) -> Outcome:
    """Compute the merged tree and its conflicts, without changing any working file."""
    folder = ledger.entry.source
    if not folder.is_dir():
        advice = "`thread/workspace/diff` still gives the work as a patch"
        message = f"{folder}, which this workspace was forked from, is gone; {advice}"
        raise Refusal("source-missing", message)
    if fork.tree == base:
        return Outcome(base, base, [], [])
    touched = [change.path for change in ledger.changes(base, fork.tree, renames=False)]
    source = ledger.read_source(base, touched)
    merged, conflicts = _merge_trees(ledger, base, source.tree, fork.tree)
    steps = ledger.changes(source.tree, merged, renames=False)
    if not conflicts:
        deleted = {step.path for step in steps if step.status == "deleted"}
        conflicts = {step.path for step in steps if _is_blocked(folder, step, deleted)}
    conflicts |= (source.unread | source.sparse) & {step.path for step in steps}
    return Outcome(source.tree, merged, steps, sorted(conflicts))


def _merge_trees(ledger: Ledger, base: str, ours: str, theirs: str) -> tuple[str, set[str]]:
    if ours in (base, theirs):
        return theirs, set()
    root = ledger.store.commit(base, "base")
    sides = [ledger.store.commit(tree, "side", root) for tree in (ours, theirs)]
    git = ledger.at(ledger.entry.source, "source")
    git = git.with_settings({"merge.directoryRenames": "false", "merge.renames": "true"})
    flags = ("--write-tree", "-z", "--name-only", "--no-messages")
    finished = git.run("merge-tree", *flags, *sides, accept=(0, 1, _USAGE))
    if finished.returncode == _USAGE:
        raise Refusal("git-too-old", "merging into a source that has changed needs git 2.38")
    tree, *paths = split(finished.stdout) or [""]
    if finished.returncode and not paths:
        raise Refusal("git-failed", f"`git merge-tree` failed in {git.folder}")
    # Where a file meets a folder, git moves the file to `<path>~<commit>`.
    return tree, {p.removesuffix(f"~{sides[0]}").removesuffix(f"~{sides[1]}") for p in paths if p}


def _is_blocked(root: Path, step: Change, deleted: set[str]) -> bool:
    """Whether something that no tree holds, such as an ignored link, is in a new file's way."""
    if step.status != "added":
        return False
    for parent in copying.parents(step.path):
        if parent in deleted or not os.path.lexists(root / parent):
            return False
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            return True
    place = root / step.path
    if not os.path.lexists(place):
        return False
    if place.is_symlink() or not place.is_dir():
        # Where case is ignored, the file that is found may be one that goes.
        twins = (path for path in deleted if path.casefold() == step.path.casefold())
        return not any(os.path.samestat(place.lstat(), (root / twin).lstat()) for twin in twins)
    inner = (
        Path(parent, name)
        for parent, folders, files in os.walk(place)
        for name in (*files, *(f for f in folders if os.path.islink(os.path.join(parent, f))))
    )
    return any(str(path.relative_to(root)) not in deleted for path in inner)


def _apply(ledger: Ledger, registry: Registry, outcome: Outcome) -> None:
    entry = ledger.entry
    swap = Swap(entry.source, entry.workspace.id)
    written = [step.path for step in outcome.steps if step.status != "deleted"]
    deleted = [step.path for step in outcome.steps if step.status == "deleted"]
    registry.begin("merge", entry)
    try:
        merged = ledger.at(entry.source, "merged")
        (ledger.state / "merged.index.lock").unlink(missing_ok=True)
        merged.run("read-tree", outcome.merged)
        prefix = f"--prefix={swap.prepare()}/"
        merged.run("checkout-index", prefix, "-z", "--stdin", stdin=joined(written))
        if edited := {*written, *deleted}.intersection(
            differing(ledger.at(entry.source, "source"))
        ):
            [message] = naming("nothing was merged, as these changed meanwhile; try again", edited)
            raise Refusal("source-changed", message)
        swap.carry_out(written, deleted, entry.path)
    finally:
        swap.settle()
        registry.end("merge", entry.workspace.id)


class Swap:
    """Replaces files in the source, with a journal by which a crash can be undone."""

    def __init__(self, root: Path, workspace_id: str) -> None:
        self._root = root
        self._folder = root / f".threadfork-merge-{workspace_id}"
        self._journal = self._folder / "journal"

    def prepare(self) -> Path:
        """Make the staging folder, and return the place for the new files."""
        self._folder.mkdir(0o700)
        (self._folder / ".gitignore").write_text("*\n")
        (self._folder / "old").mkdir()
        return self._folder / "new"

    def carry_out(self, written: list[str], deleted: list[str], fork: Path) -> None:
        new = self._folder / "new"
        for path in written:
            original = self._root if os.path.lexists(self._root / path) else fork
            _keep_permissions(original / path, new / path)
        steps = [(path, None) for path in deleted] + [(p, _mark(new / p)) for p in written]
        parents = {parent for path in written for parent in copying.parents(path)}
        folders = copying.Folders(self._root)
        made = sorted(parent for parent in parents if not folders.lead_to(f"{parent}/"))
        disk.create(self._journal, json.dumps({"steps": steps, "made": made}).encode())
        for number, (path, mark) in enumerate(steps):
            place = self._root / path
            if mark:
                place.parent.mkdir(parents=True, exist_ok=True)
            if os.path.realpath(place.parent) != str(place.parent):
                raise NotADirectoryError(0, "a link is in the way", str(place))
            if os.path.lexists(place):
                place.rename(self._folder / "old" / str(number))
            if mark:
                (new / path).rename(place)
        self._journal.unlink()
        disk.sync_path(self._folder)
        self._prune({parent for path in deleted for parent in copying.parents(path)})

    def settle(self) -> None:
        """Undo a swap that did not finish, and clear up."""
        if self._folder.is_symlink() or not self._folder.is_dir():
            return
        if self._journal.exists():
            journal = json.loads(self._journal.read_bytes())
            for number, (path, mark) in reversed(list(enumerate(journal["steps"]))):
                self._undo(path, mark, self._folder / "old" / str(number))
            self._prune(set(journal["made"]))
        copying.delete(self._folder)

    def _undo(self, path: str, mark: list[int] | None, old: Path) -> None:
        """Put one old file back. If the new one was edited since, the old one goes beside it."""
        place = self._root / path
        if not self._is_plain(path):
            return
        if mark and os.path.lexists(place) and _mark(place) == mark:
            place.unlink()
        if not os.path.lexists(old):
            return
        if place.is_dir() and not place.is_symlink():
            for folder, _, _ in os.walk(place, topdown=False):
                with suppress(OSError):
                    os.rmdir(folder)
        if os.path.lexists(place):
            place = place.with_name(f"{place.name}.before-merge-{os.urandom(3).hex()}")
        place.parent.mkdir(parents=True, exist_ok=True)
        old.rename(place)

    def _prune(self, folders: set[str]) -> None:
        for folder in filter(self._is_plain, sorted(folders, reverse=True)):
            with suppress(OSError):
                (self._root / folder).rmdir()

    def _is_plain(self, path: str) -> bool:
        """Whether a path stays inside the root, outside `.git`, and passes through no link.

        This is checked because a sandboxed command can write the journal.
        """
        place = self._root / path
        is_inside = place.parent.is_relative_to(self._root) and not {".git", ".."} & {
            *path.split("/")
        }
        return is_inside and os.path.realpath(place.parent) == str(place.parent)


def _mark(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def _keep_permissions(old: Path, new: Path) -> None:
    """Give a new file the old one's permissions. git records only whether it is executable."""
    with suppress(FileNotFoundError, NotADirectoryError):
        before, after = old.lstat().st_mode, new.lstat().st_mode
        if stat.S_ISREG(before) and stat.S_ISREG(after):
            mode = before & 0o777
            if (before ^ after) & stat.S_IXUSR:
                mode = mode | (mode & 0o444) >> 2 if after & stat.S_IXUSR else mode & 0o666
            new.chmod(mode)
