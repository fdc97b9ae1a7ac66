"""Notes where commands are running, so that no server removes a workspace from under one.

Each has a file `commands/<process id>` in the home, which its server keeps locked.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from threadfork import limits
from threadfork.snapshots.store import names_in
from threadfork.system.git import joined, split
from threadfork.system.locks import Lock
from threadfork.system.processes import cwds_under, kill_session, process_name


@contextmanager
def running(home: Path, pid: int, folders: Iterable[str]) -> Iterator[None]:
    """Note that a command, which leads its own session, works in these folders."""
    with ExitStack() as stack:
        with suppress(OSError):  # a full home must not stop the command that would make room
            file = home / "commands" / process_name(pid)
            file.parent.mkdir(0o700, exist_ok=True)
            stack.enter_context(Lock(file))
            stack.callback(file.unlink, missing_ok=True)
            file.write_bytes(joined(map(os.path.realpath, folders)))
        yield


def commands_in(home: Path, folder: Path) -> list[Path]:
    """Return the notes of the commands that are running in a folder."""
    found = []
    for file in (
        home / "commands" / name for name in names_in(home / "commands") if name[0].isdigit()
    ):
        with suppress(FileNotFoundError):
            folders = split(file.read_bytes())
            if folders and _has_ended(file, 0):
                file.unlink()  # its server was killed
            elif any(
                Path(each).is_relative_to(folder) for each in (*folders, *cwds_under(_pid(file)))
            ):
                found.append(file)
    return found


def stop(notes: list[Path]) -> None:
    """Kill these commands, and wait until their servers have seen them end."""
    for file in notes:
        pid = _pid(file)
        with suppress(ProcessLookupError):
            if process_name(pid) == file.name:  # a server in another container has other ids
                kill_session(pid)
    for file in notes:
        with suppress(FileNotFoundError):
            _has_ended(file, limits.COMMAND_REAP_SECONDS)


def _pid(note: Path) -> int:
    return int(note.name.partition("-")[0])


def _has_ended(file: Path, timeout: float) -> bool:
    with suppress(BlockingIOError), Lock(file, shared=True, create=False, timeout=timeout):
        return True
    return False
