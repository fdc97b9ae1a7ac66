"""Kills a command and all that it started, even if the server dies first."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

# The second `read` returns when the server's end of the pipe closes, however the server died.
_WATCHDOG = 'read group || exit; read never; kill -s KILL -- "-$group"'


def signal_group(leader: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def kill_session(leader: int) -> None:
    """Kill every process group in a session. A shell with job control makes one for each job."""
    signal_group(leader, signal.SIGKILL)
    import psutil  # slow to import

    with suppress(FileNotFoundError, IndexError):  # Linux with no /proc, or an empty one
        for pid in psutil.pids():
            with suppress(ProcessLookupError, PermissionError):
                if pid and os.getsid(pid) == leader:  # macOS lists 0, which here means ourselves
                    signal_group(os.getpgid(pid), signal.SIGKILL)


def process_name(pid: int) -> str:
    """Name a process so that no other which gets its id has the same name."""
    import psutil

    try:
        return f"{pid}-{round(psutil.Process(pid).create_time() - psutil.boot_time(), 2)}"
    except psutil.Error:
        raise ProcessLookupError(pid) from None


def cwds_under(pid: int) -> list[str]:
    """List the folders that a process and its descendants are in now."""
    import psutil

    found = []
    with suppress(psutil.Error):
        for process in (top := psutil.Process(pid), *top.children(recursive=True)):
            with suppress(psutil.Error):
                found.append(process.cwd())
    return found


@contextmanager
def watchdog() -> Iterator[Callable[[int], object]]:
    """Yields a function that takes the process group to kill if the server dies."""
    with subprocess.Popen(
        ("/bin/sh", "-c", _WATCHDOG),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,  # a client may kill the server's whole group
    ) as process:
        assert process.stdin
        pipe = process.stdin.fileno()
        try:
            yield lambda group: os.write(pipe, b"%d\n" % group)
        finally:
            process.kill()
