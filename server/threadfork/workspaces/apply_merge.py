"""Puts a merge's files in place, all or none, even across a crash.

The new files wait in a folder of the source, so that each step is a rename. The old ones move
into that folder, and a journal there says how to put them back.
"""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

from threadfork.system import disk
from threadfork.workspaces import copying


class Swap:
    def __init__(self, root: Path, workspace_id: str) -> None:
        self._root = root
        self._folder = root / f".threadfork-merge-{workspace_id}"
        self._journal = self._folder / "journal"

    def prepare(self) -> Path:
        """The folder to write the new files to."""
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
        """A file that was edited after a crash stays, and the old one is put beside it."""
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
        """A sandboxed command can write the journal, so it may name no place outside the root."""
        place = self._root / path
        is_inside = place.parent.is_relative_to(self._root) and not {".git", ".."} & {
            *path.split("/")
        }
        return is_inside and os.path.realpath(place.parent) == str(place.parent)


def _mark(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def _keep_permissions(old: Path, new: Path) -> None:
    """git knows only whether a file is executable. A private file must stay private."""
    with suppress(FileNotFoundError, NotADirectoryError):
        before, after = old.lstat().st_mode, new.lstat().st_mode
        if stat.S_ISREG(before) and stat.S_ISREG(after):
            mode = before & 0o777
            if (before ^ after) & stat.S_IXUSR:
                mode = mode | (mode & 0o444) >> 2 if after & stat.S_IXUSR else mode & 0o666
            new.chmod(mode)
