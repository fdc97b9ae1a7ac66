"""What a client can do to a file or a folder: read, write, list, copy, remove and watch it.

All but `watch` block.

The system watches an inode, not a name. So a watch is on the folders around its path, and these
are chosen again whenever the path comes to lead somewhere else.
"""

import os
import shutil
import stat
import threading
import uuid
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from threadfork import limits
from threadfork.files.access import open_regular, read_bounded, refusing
from threadfork.refusal import Refusal
from threadfork.system import disk


@dataclass(frozen=True, slots=True)
class DirectoryEntry:
    name: str
    is_folder: bool
    is_file: bool


@dataclass(frozen=True, slots=True)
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
    """Write in place, so that the file keeps its links, owner and mode."""
    with refusing("write", path), open_regular(path, "wb") as file:
        disk.write(file.fileno(), data)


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


def read_folder(path: Path) -> list[DirectoryEntry]:
    entries: list[DirectoryEntry] = []
    with refusing("list", path), os.scandir(path) as children:
        for child in children:
            if len(entries) == limits.FOLDER_ENTRIES:
                message = f"cannot list {path}: it has more than {len(entries):,} entries"
                raise Refusal("too-large", message)
            # Unlike the entry's own methods, these take a link that loops for neither kind.
            entries.append(DirectoryEntry(child.name, os.path.isdir(child), os.path.isfile(child)))
    return sorted(entries, key=lambda entry: entry.name)


def remove(path: Path, *, recursive: bool, force: bool) -> None:
    """Remove a file or a folder. A link is removed, never what it leads to."""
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
    """Copy a file, a link as a link, or a folder, which merges into one that is there."""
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
    """Copy recursively, leaving out sockets, FIFOs and devices."""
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


def claim_folder(path: Path, through: Path, children: Sequence[str]) -> tuple[Path, bool]:
    """Create a folder at `path`, or under the first free name like it, with `children` inside.

    Returns the folder, and whether all children were made. Links are followed only up to `through`.
    """
    _check_claim(path, through, children)
    parent = Path(os.path.realpath(through))
    with refusing("create", path), ExitStack() as opened:

        def enter(name: str | Path, within: int | None) -> int:
            fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=within)
            opened.callback(os.close, fd)
            return fd

        parent.mkdir(parents=True, exist_ok=True)
        fd = enter(parent, None)
        for name in path.parent.relative_to(through).parts:
            parent /= name
            if parent.is_symlink():
                message = f"cannot create {path}: {parent} is a link; see `resolveSymlinksThrough`"
                raise Refusal("invalid-path", message)
            _make_folder(name, fd)
            fd = enter(name, fd)
        name = next(name for name in _names_like(path.name) if _make_folder(name, fd))
        made = 0
        with suppress(OSError):  # the name is claimed, so the caller must still learn it
            fd = enter(name, fd)
            made = sum(_make_folder(child, fd) for child in children)
        return parent / name, made == len(children)


def _check_claim(path: Path, through: Path, children: Sequence[str]) -> None:
    if through not in path.parents:
        problem = f"{through} is not a folder above it"
    elif len(os.fsencode(path.name)) > limits.UNIQUE_NAME_BYTES:
        problem = f"its name is longer than {limits.UNIQUE_NAME_BYTES} bytes"
    elif len(children) > limits.UNIQUE_CHILDREN or len(set(children)) < len(children):
        problem = f"`subdirectories` takes up to {limits.UNIQUE_CHILDREN} distinct names"
    elif any(child in ("", ".", "..") or "/" in child or "\0" in child for child in children):
        problem = "`subdirectories` takes names, not paths"
    else:
        return
    raise Refusal("invalid-path", f"cannot create {path}: {problem}")


def _names_like(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in range(2, limits.UNIQUE_NUMBERS + 1))
    while True:
        yield f"{name}-{uuid.uuid4()}"


def _make_folder(name: str, within: int) -> bool:
    try:
        os.mkdir(name, dir_fd=within)
    except FileExistsError:
        return False
    return True


OnChange = Callable[[list[Path]], Awaitable[None]]


async def watch(path: Path, on_active: Callable[[], None], on_change: OnChange) -> None:
    """Report each change after `on_active` to `on_change`, until cancelled. Raises Refusal."""
    stop = threading.Event()
    own_thread = anyio.CapacityLimiter(1)  # a long wait must not take a slot from short calls

    async def stop_when_cancelled() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            stop.set()

    async def following(batches: Generator[set[Path], None, None]) -> set[Path]:
        return await anyio.to_thread.run_sync(lambda: next(batches, set()), limiter=own_thread)

    failure = None
    with closing(_batches(path, stop)) as batches:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stop_when_cancelled)
            try:
                changed = await following(batches)
                on_active()
                while True:
                    if changed:
                        await on_change(sorted(changed))
                    changed = await following(batches)
            except Refusal as refusal:  # raised below, where no exception group wraps it
                failure = refusal
                tasks.cancel_scope.cancel()
    if failure:
        raise failure


def _batches(path: Path, stop: threading.Event) -> Generator[set[Path], None, None]:
    """Batches of changed paths. The first, which may be empty, says that the watch is active."""
    import watchfiles  # slow to import

    state, active = _state(path), False
    pending: set[Path] = set()
    while not stop.is_set():
        folders = _folders_around(path)
        ticks = watchfiles.watch(
            *folders,
            watch_filter=None,
            debounce=limits.WATCH_BATCH_MS,
            step=limits.WATCH_STEP_MS,
            rust_timeout=limits.WATCH_STEP_MS,
            yield_on_timeout=True,
            stop_event=stop,
            recursive=False,
            ignore_permission_denied=True,
        )
        with refusing("watch", path), closing(ticks):
            try:
                for events in ticks:
                    changed = _concerning(path, {Path(name) for _, name in events})
                    before, state = state, _state(path)
                    if state != before:
                        changed.add(path)
                    # A folder made again under its old name can get its old inode too.
                    replaced = any(Path(name) in folders for _, name in events)
                    if replaced or folders != _folders_around(path):
                        # Report once the new watch is active, so that nothing falls between.
                        pending |= changed | ({path} if state else set())
                        break
                    changed, pending = changed | pending, set()
                    if changed or not active:
                        active = True
                        yield changed
            except (FileNotFoundError, RuntimeError) as error:
                # A folder just went, or a name is not UTF-8: start again, and say "look anew".
                if isinstance(error, RuntimeError) and "decode" not in str(error):
                    raise Refusal("fs-failed", f"cannot watch {path}: {error}") from None
                pending.add(path)
                stop.wait(limits.WATCH_STEP_MS / 1000)


def _folders_around(path: Path) -> dict[Path, object]:
    """The folders to watch: the path's parent, its target's parent, and the target itself."""
    real = _real(path)
    starts = (_real(path.parent), real.parent, real)
    nearest = (next(filter(os.path.isdir, (start, *start.parents))) for start in starts)
    return {folder: _state(folder) for folder in nearest}


def _concerning(path: Path, touched: set[Path]) -> set[Path]:
    """The touched paths that are `path` or in it, spelled as the client spelled `path`."""
    if not touched:
        return set()
    real = _real(path)
    changed = {path / each.name for each in touched if each.parent == real}
    return changed | {path} if touched & {real, _real(path.parent) / path.name} else changed


def _state(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return status.st_ino
    return status.st_ino, status.st_mtime_ns, status.st_size


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a link that loops
