"""Finds this system's sandbox, and tries it once."""

import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import anyio

from threadfork import limits
from threadfork.tools.bounds import Bounds, is_under
from threadfork.tools.sandbox import bubblewrap, seatbelt
from threadfork.tools.sandbox.command import Command, Confiner

_SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin")


class NoSandbox(Exception):
    """Commands cannot be confined here. The message says why."""


async def find_confiner(bounds: Bounds) -> Confiner | None:
    """None for bounds that confine nothing. Raises NoSandbox."""
    if not bounds.confined:
        return None
    program = _program(bounds)
    if fault := await anyio.to_thread.run_sync(_fault, program, abandon_on_cancel=True):
        raise NoSandbox(f"{program} does not work: {fault}")
    return _confiner(program, bounds)


def _program(bounds: Bounds) -> str:
    if sys.platform == "darwin":
        return seatbelt.PROGRAM
    # The system's comes first: PATH may hold a folder that another thread's commands can write.
    for folder in filter(os.path.isabs, (*_SYSTEM_FOLDERS, *os.get_exec_path())):
        found = Path(folder, "bwrap")
        steps = [Path(os.path.realpath(step)) for step in (found, *found.parents)]
        if os.access(found, os.X_OK) and not any(is_under(s, bounds.writable) for s in steps):
            return str(steps[0])
    raise NoSandbox("bubblewrap (bwrap) is not installed outside the writable folders")


def _confiner(program: str, bounds: Bounds) -> Confiner:
    confine = seatbelt.confine if sys.platform == "darwin" else bubblewrap.confine
    return partial(confine, program, bounds)


@cache
def _fault(program: str) -> str | None:
    """Being installed is not enough: containers and some distributions forbid user namespaces."""
    confine = _confiner(program, Bounds(True, False, (), ()))
    try:
        with confine(Command(("/bin/sh", "-c", ":"), "/", {})) as command:
            tried = subprocess.run(
                command.argv,
                env=command.env,
                pass_fds=command.descriptors,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=limits.SANDBOX_PROBE_SECONDS,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error) if isinstance(error, OSError) else "it did not finish"
    said = tried.stderr.decode(errors="replace").strip()[: limits.ERROR_TEXT_CHARS]
    return (said or f"it exited with code {tried.returncode}") if tried.returncode else None
