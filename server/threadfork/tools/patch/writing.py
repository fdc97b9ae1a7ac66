"""Reads the files that a patch touches, following no link, and hands its changes to the journal."""

import os
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from threadfork import limits
from threadfork.files.access import open_folder
from threadfork.refusal import Refusal
from threadfork.snapshots.journal import FileChanged, NewFile, Replacement, version_of_bytes
from threadfork.tools.tool import ToolError

ApplyAll = Callable[[Sequence[Replacement]], None]


@dataclass(frozen=True, slots=True)
class FileState:
    """A regular file, or a symlink and what it points at."""

    data: bytes = field(repr=False)
    mode: int | None = None  # None for a new file, which follows the umask
    read_from: Path | None = field(default=None, compare=False)  # has its owner and attributes
    is_link: bool = False

    def version(self) -> str:
        return version_of_bytes(self.data, is_link=self.is_link)

    def as_new_file(self) -> NewFile:
        return NewFile(self.version(), lambda: [self.data], self.mode, self.read_from)


@dataclass(frozen=True, slots=True)
class FileWrite:
    """One file before and after a patch. None means that it does not exist."""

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
    return FileState(data, stat.S_IMODE(found.st_mode), path)


def _check(path: Path, mode: int, size: int) -> None:
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}.")
    if size > limits.PATCH_FILE_BYTES:
        raise ToolError(f"{path} is larger than {limits.PATCH_FILE_BYTES // limits.MIB} MiB.")


def write_all(changes: Mapping[Path, FileWrite], apply: ApplyAll) -> None:
    """Make a patch's changes, or raise ToolError and make none."""
    replacements = [
        Replacement(
            path,
            change.before.version() if change.before else None,
            change.after.as_new_file() if change.after else None,
        )
        for path, change in changes.items()
    ]
    try:
        apply(replacements)
    except FileChanged as changed:
        why = "it changed while the patch was being applied, or a program has it open for writing"
        raise ToolError(f"Could not write {changed}: {why}. No file was changed.") from None
    except OSError as error:
        place = error.filename or "the files"
        raise ToolError(
            f"Could not write {place}: {error.strerror}. No file was changed."
        ) from None
    except Refusal as refusal:
        raise ToolError(f"Could not write the files: {refusal}.") from None
