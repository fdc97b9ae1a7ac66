"""Ends all that a command has started, also when the server gets no chance to."""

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
    signal_group(leader, signal.SIGKILL)
    # A shell with job control gives each job a group of its own. Only /proc can list those.
    with suppress(FileNotFoundError):
        for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(pid) == leader:
                    signal_group(os.getpgid(pid), signal.SIGKILL)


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
