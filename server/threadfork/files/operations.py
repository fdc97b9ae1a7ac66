"""What a client can do to a file or a folder. Every function here blocks."""

import os
import shutil
import stat
from pathlib import Path

from threadfork import limits
from threadfork.files.access import open_regular, read_bounded, refusing
from threadfork.refusal import Refusal
from threadfork.values import frozen


@frozen
class Entry:
    name: str
    is_folder: bool
    is_file: bool


@frozen
class Metadata:
    is_folder: bool
    is_file: bool
    is_link: bool
    created_ms: int  # 0 where the system does not say
    modified_ms: int
    size: int | None


def read_file(path: Path) -> bytes:
    return read_bounded(path, limits.FILE_READ_BYTES)


def write_file(path: Path, data: bytes) -> None:
    """In place, so that the file keeps its links, owner and mode."""
    with refusing("write", path), open_regular(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def create_folder(path: Path, *, recursive: bool) -> None:
    with refusing("create", path):
        path.mkdir(parents=recursive, exist_ok=recursive)


def metadata(path: Path) -> Metadata:
    with refusing("inspect", path):
        status = path.stat() if os.path.exists(path) else path.lstat()
        is_file = stat.S_ISREG(status.st_mode)
        return Metadata(
            is_folder=stat.S_ISDIR(status.st_mode),
            is_file=is_file,
            is_link=path.is_symlink(),
            created_ms=int(getattr(status, "st_birthtime", 0) * 1000),
            modified_ms=status.st_mtime_ns // 1_000_000,
            size=status.st_size if is_file else None,
        )


def read_folder(path: Path) -> list[Entry]:
    entries: list[Entry] = []
    with refusing("list", path), os.scandir(path) as children:
        for child in children:
            if len(entries) == limits.FOLDER_ENTRIES:
                message = f"cannot list {path}: it has more than {len(entries):,} entries"
                raise Refusal("too-large", message)
            # Unlike the entry's own methods, these take a link that loops for neither kind.
            entries.append(Entry(child.name, os.path.isdir(child), os.path.isfile(child)))
    return sorted(entries, key=lambda entry: entry.name)


def remove(path: Path, *, recursive: bool, force: bool) -> None:
    """A link is removed, never what it leads to."""
    with refusing("remove", path):
        try:
            mode = path.lstat().st_mode
        except FileNotFoundError:
            if force:
                return
            raise
        if not stat.S_ISDIR(mode):
            path.unlink()
        elif recursive:
            shutil.rmtree(path)
        else:
            path.rmdir()


def copy(source: Path, destination: Path, *, recursive: bool) -> None:
    """Links are copied as links. A folder is merged into one that is already there."""
    with refusing("copy", source):
        mode = source.lstat().st_mode
        if stat.S_ISDIR(mode):
            if not recursive:
                message = f"cannot copy {source}: a directory needs `recursive: true`"
                raise Refusal("not-a-file", message)
            if Path(os.path.realpath(destination)).is_relative_to(os.path.realpath(source)):
                raise Refusal("copy-onto-itself", f"cannot copy {source} into itself")
        elif not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            raise Refusal("not-a-file", f"path `{source}` is not a file")
        _copy(source, destination)


def _copy(source: Path, destination: Path) -> None:
    """A socket, FIFO or device inside a folder has no content to copy, and is left out."""
    mode = source.lstat().st_mode
    if stat.S_ISLNK(mode):
        destination.symlink_to(os.readlink(source))
    elif stat.S_ISDIR(mode):
        children = list(source.iterdir())
        destination.mkdir(stat.S_IMODE(mode) | stat.S_IRWXU, parents=True, exist_ok=True)
        for child in children:
            _copy(child, destination / child.name)
    elif stat.S_ISREG(mode):
        if destination.exists() and destination.samefile(source):
            raise Refusal("copy-onto-itself", f"cannot copy {source} onto itself")
        with open_regular(source, "rb") as reader, open_regular(destination, "wb") as writer:
            os.fchmod(writer.fileno(), mode & 0o777)
            shutil.copyfileobj(reader, writer)
