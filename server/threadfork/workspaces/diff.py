"""Compares a workspace and its source with their base, the files that they last had in common.

All three are read as git trees. Unlike a snapshot, these trees hold large files, and the files of
nested repositories as plain ones. They are stored in the source's repository, or in a private one
if it has none.
"""

import os
import stat
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.system import git
from threadfork.system.git import Git
from threadfork.workspaces import copying, included, indexes
from threadfork.workspaces.indexes import GITLINK, list_work
from threadfork.workspaces.registry import Registration
from threadfork.workspaces.workspace import Change, ChangeStatus, Diff, naming, too_many

_STATUSES: dict[str, ChangeStatus] = {"A": "added", "D": "deleted"}
_EXACT_BYTES = "* -text -filter -ident -working-tree-encoding\n"

UNREAD = "these cannot be read or stored by git, and are left out"
_PATCH = ("diff-tree", "-r", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv")


@dataclass(frozen=True, slots=True)
class Reading:
    """A folder's files as a tree, and what the tree could not hold."""

    tree: str
    unread: set[str]  # these are as in the base, whatever is on disk
    sparse: set[str]
    repositories: list[str]


class Ledger:
    """Keeps a workspace's base, and reads the workspace and its source as trees.

    Callers hold the workspace's `job` lock.
    """

    def __init__(self, entry: Registration, state: Path) -> None:
        self.entry = entry
        self.state = state
        self.git_dir = Path(entry.repository) if entry.repository else state / "git"
        self.store = git.without_files(self.git_dir)
        self._ref = f"refs/threadfork/bases/{entry.workspace.id}"

    def start(self, known: str | None, like: str | None) -> None:
        """Record a new workspace's files as its base.

        `known` is their tree, if the provider gave it. Otherwise they are read, starting from the
        similar tree `like`.
        """
        if not self.entry.repository:
            self.git_dir.mkdir()
            self.store.run("init", "--quiet", "--bare", "--template=")
            self.store.run("config", "core.excludesFile", os.devnull)
            (self.git_dir / "info").mkdir(exist_ok=True)
            (self.git_dir / "info" / "attributes").write_text(_EXACT_BYTES)
        self.advance(known or self.read_fork(like or self.store.empty_tree()).tree)

    def base(self) -> str:
        if self.git_dir.is_dir() and (tree := self.store.resolve(self._ref)):
            return tree
        message = (
            f"{self.entry.path} has nothing to be compared with: git was not installed when it was "
            f"made, or {self._ref} has gone from {self.git_dir}"
        )
        raise Refusal("no-base", message)

    def advance(self, tree: str) -> None:
        self.store.run("update-ref", self._ref, tree)

    def drop(self) -> None:
        self.store.run("update-ref", "-d", self._ref)

    def at(self, folder: Path, index: str) -> Git:
        place = Git(folder, self.git_dir, self.state / f"{index}.index")
        return place.with_settings({"core.sparseCheckout": "false", "core.untrackedCache": "false"})

    def read_fork(self, base: str) -> Reading:
        return self._read(self.entry.path, "fork", base, None)

    def read_source(self, base: str, touched: Collection[str]) -> Reading:
        """Read the source's files as a tree.

        The `touched` paths are read even if ignored or large, so that a merge does not overwrite
        them.
        """
        return self._read(self.entry.source, "source", base, set(touched))

    def changes(self, old: str, new: str, *, renames: bool = True) -> list[Change]:
        flag = "--find-renames" if renames else "--no-renames"
        fields = iter(self.store.fields("diff-tree", "-r", "-z", "--name-status", flag, old, new))
        found = []
        for letter in fields:
            path = next(fields)
            if letter.startswith("R"):
                found.append(Change(next(fields), "renamed", path))
            else:
                found.append(Change(path, _STATUSES.get(letter, "modified")))
        return found

    def _read(self, folder: Path, index: str, base: str, touched: set[str] | None) -> Reading:
        files = self.at(folder, index)
        (self.state / f"{index}.index.lock").unlink(missing_ok=True)  # a crashed process's
        if files.attempt("read-tree", "--reset", base).returncode:
            (self.state / f"{index}.index").unlink(missing_ok=True)
            files.run("read-tree", base)
        entries = [entry.split("\t", 1) for entry in files.fields("ls-files", "-z", "--stage")]
        indexes.update(files, (), [path for about, path in entries if about.startswith(GITLINK)])
        known = {path for about, path in entries if not about.startswith(GITLINK)}
        work = list_work(folder, self.at(folder, "none"))
        new = (work.files | (touched or set())) - known
        if touched is None:
            new -= included.remembered(self.state)
        present, gone, unread = [], [], set(work.closed)
        folders = copying.Folders(folder)
        for path in sorted(new.union(differing(files)) - work.sparse):
            place = f"{folder}/{path}"
            try:
                status = os.lstat(place) if folders.lead_to(path) else None
            except FileNotFoundError:
                status = None
            except OSError:
                unread.add(path)
                continue
            if status is None or stat.S_ISDIR(status.st_mode):
                gone += [path] * (path in known)
            elif not indexes.is_storable(place, status):
                unread.add(path)
            elif (
                touched is None
                or path in touched
                or path in known
                or status.st_size <= limits.SNAPSHOT_FILE_BYTES
            ):
                present.append(path)
        unread.update(indexes.update(files, present, gone))
        return Reading(files.line("write-tree"), unread, work.sparse, work.repositories)


def differing(files: Git) -> list[str]:
    """The paths whose file is not what the index says."""
    files.attempt("update-index", "-q", "--refresh")
    return files.fields("diff-files", "-z", "--name-only")


def diff(ledger: Ledger) -> Diff:
    """Return what changed in the workspace since its base."""
    base = ledger.base()
    fork = ledger.read_fork(base)
    files = ledger.changes(base, fork.tree)
    warnings = naming(UNREAD, fork.unread) + too_many(files, "changed files")
    # Past this size git calls a file binary, and does not load it.
    large = {"core.bigFileThreshold": str(limits.WORKSPACE_DIFF_BYTES)}
    git = ledger.at(ledger.entry.path, "fork").with_settings(large)
    with git.start(*_PATCH, base, fork.tree) as process:
        assert process.stdout
        patch = process.stdout.read(limits.WORKSPACE_DIFF_BYTES + 1)
        if len(patch) > limits.WORKSPACE_DIFF_BYTES:
            process.kill()
            patch = patch[: patch.rfind(b"\ndiff --git ") + 1 or patch.rfind(b"\n") + 1]
            warnings.append("the diff is too long and was cut short; a merge takes all of it")
        elif process.wait():
            raise Refusal("git-failed", f"`git diff-tree` failed in {git.folder}")
    return Diff(files[: limits.WORKSPACE_CHANGES], patch.decode(errors="replace"), warnings)


def base_file(ledger: Ledger, path: str) -> bytes | None:
    """Return a file of the base as git would check it out, with the same line endings."""
    place = PurePosixPath(os.path.normpath(ledger.entry.path / path))
    if "\0" in path or not place.is_relative_to(ledger.entry.path):
        raise Refusal("path-outside-workspace", f"{path!r} is not in {ledger.entry.path}")
    name, git = str(place.relative_to(ledger.entry.path)), ledger.at(ledger.entry.path, "fork")
    if name == ".":
        return None
    entries = git.fields("ls-tree", "-z", "--long", ledger.base(), "--", f":(literal){name}")
    if not entries:
        return None
    mode, kind, blob, size = entries[0].partition("\t")[0].split()
    if kind != "blob":
        return None
    if int(size) > limits.FILE_READ_BYTES:
        raise Refusal("too-large", f"{name} was larger than {limits.FILE_READ_BYTES:,} bytes")
    how = ("blob",) if mode == "120000" else ("--filters", f"--path={name}")
    return git.run("cat-file", *how, blob).stdout
