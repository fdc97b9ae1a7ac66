"""Reports changes to a file, or to a folder's direct children. The path need not exist yet.

The system watches an inode, not a name. So the folders around the path are watched instead, and
are chosen again whenever the path comes to lead somewhere else.
"""

import os
import stat
import threading
from collections.abc import Awaitable, Callable, Generator
from contextlib import closing
from pathlib import Path

import anyio

from threadfork import limits
from threadfork.files.access import refusing
from threadfork.refusal import Refusal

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
