"""Reads the files that a patch touches, and writes its changes: all or none.

Both go through descriptors of the folders that were checked, and follow no link on the way.
"""

import os
import secrets
import stat
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from threadfork import limits
from threadfork.files.access import open_folder
from threadfork.system import disk
from threadfork.tools.tool import ToolError


@dataclass(frozen=True, slots=True)
class FileState:
    """A regular file, or a symlink and what it points at."""

    data: bytes = field(repr=False)
    mode: int | None = None  # None for a new file, which follows the umask
    owner: tuple[int, int] | None = None
    is_link: bool = False


@dataclass(frozen=True, slots=True)
class Change:
    before: FileState | None
    after: FileState | None


def read_entry(path: Path) -> FileState | None:
    try:
        folder = open_folder(path.parent)
        try:
            return read_in(folder, path)
        finally:
            os.close(folder)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise ToolError(f"Could not read {path}: {error.strerror}.") from None


def read_in(folder: int, path: Path) -> FileState:
    found = os.stat(path.name, dir_fd=folder, follow_symlinks=False)
    if stat.S_ISLNK(found.st_mode):
        return FileState(os.fsencode(os.readlink(path.name, dir_fd=folder)), is_link=True)
    _check(path, found.st_mode, found.st_size)  # merely opening a device can have effects
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    descriptor = os.open(path.name, flags, dir_fd=folder)
    try:
        found = os.fstat(descriptor)
        _check(path, found.st_mode, found.st_size)
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(limits.PATCH_FILE_BYTES + 1)
    finally:
        os.close(descriptor)
    _check(path, found.st_mode, len(data))
    return FileState(data, stat.S_IMODE(found.st_mode), (found.st_uid, found.st_gid))


def _check(path: Path, mode: int, size: int) -> None:
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}.")
    if size > limits.PATCH_FILE_BYTES:
        raise ToolError(f"{path} is larger than {limits.PATCH_FILE_BYTES // limits.MIB} MiB.")


def write_all(changes: Mapping[Path, Change]) -> None:
    with ExitStack() as descriptors:
        transaction = _Transaction(descriptors)
        # Removals go first, because a new folder may take a removed file's name.
        for path in sorted(changes, key=lambda path: changes[path].after is not None):
            try:
                transaction.write(path, changes[path])
            except (OSError, ToolError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                outcome = transaction.undo()
                raise ToolError(f"Could not write {path}: {why}. {outcome}") from None
        transaction.finish()


class _Transaction:
    """Writes files so that all can be undone.

    Old files are kept under spare names until the end, so undoing needs no free space.
    """

    def __init__(self, descriptors: ExitStack) -> None:
        self._descriptors = descriptors
        self._folders: dict[Path, int] = {}
        self._undo: list[tuple[Path, Callable[[], None]]] = []
        self._spares: list[tuple[int, str]] = []

    def write(self, path: Path, change: Change) -> None:
        folder = self._folder(path)
        if change.before is None:
            if change.after:
                self._create(folder, path.name, path, change.after)
            return
        staged = _spare_name()
        if change.after:
            self._create(folder, staged, path, change.after)
        if read_in(folder, path) != change.before:
            raise ToolError("it changed while the patch was being applied")
        self._set_aside(folder, path, stays=change.after is not None)
        if change.after:
            _rename(folder, staged, path.name)

    def undo(self) -> str:
        stuck = set()
        for path, action in reversed(self._undo):
            try:
                action()
            except OSError:
                stuck.add(str(path))
        if stuck:
            return f"These could not be put back as they were: {', '.join(sorted(stuck))}."
        return "No file was changed."

    def finish(self) -> None:
        for folder, name in self._spares:
            with suppress(OSError):
                _remove(folder, name)

    def _folder(self, path: Path) -> int:
        if path.parent not in self._folders:
            folder = open_folder(path.parent, partial(self._make_folder, path))
            self._folders[path.parent] = self._held(folder)
        return self._folders[path.parent]

    def _make_folder(self, path: Path, parent: int, name: str) -> None:
        parent = self._held(os.dup(parent))
        os.mkdir(name, dir_fd=parent)
        self._undo.append((path.parent, partial(os.rmdir, name, dir_fd=parent)))

    def _held(self, descriptor: int) -> int:
        self._descriptors.callback(os.close, descriptor)
        return descriptor

    def _create(self, folder: int, name: str, path: Path, entry: FileState) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(name, flags, 0o666 if entry.mode is None else 0o600, dir_fd=folder)
        self._undo.append((path, partial(_remove, folder, name)))
        try:
            disk.write(descriptor, entry.data, mode=entry.mode, owner=entry.owner)
        finally:
            os.close(descriptor)

    def _set_aside(self, folder: int, path: Path, *, stays: bool) -> None:
        spare = _spare_name()
        # With a second link, a file that is being replaced is never missing.
        if not (stays and _linked(folder, path.name, spare)):
            _rename(folder, path.name, spare)
        self._undo.append((path, partial(_restore, folder, spare, path.name)))
        self._spares.append((folder, spare))


def _spare_name() -> str:
    return f".threadfork-{secrets.token_hex(8)}"


def _linked(folder: int, name: str, spare: str) -> bool:
    try:
        os.link(name, spare, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except (OSError, NotImplementedError):
        return False
    return True


def _restore(folder: int, spare: str, name: str) -> None:
    _rename(folder, spare, name)
    _remove(folder, spare)  # renaming one link of a file onto another leaves both


def _rename(folder: int, old: str, new: str) -> None:
    os.rename(old, new, src_dir_fd=folder, dst_dir_fd=folder)


def _remove(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
