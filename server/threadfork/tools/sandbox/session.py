"""One thread's use of this system's sandbox, which is found and tried when it is first needed."""

import os
import subprocess
import sys
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import anyio

from threadfork import limits
from threadfork.tools.bounds import ROOT, Bounds, access_at
from threadfork.tools.file_access import FileAccess, file_access
from threadfork.tools.sandbox import seatbelt
from threadfork.tools.sandbox.bubblewrap import Bubblewrap
from threadfork.tools.sandbox.caches import with_usable_caches
from threadfork.tools.sandbox.command import Command, Confiner
from threadfork.tools.sandbox.seatbelt import Seatbelt

_SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin")


class NoSandbox(Exception):
    """Commands cannot be confined here. The message says why."""


class SandboxSession:
    """Confines commands so that they can reach each other, and no other session's."""

    def __init__(self) -> None:
        self._sandbox: Bubblewrap | Seatbelt | None = None

    async def confiner(self, bounds: Bounds) -> tuple[Confiner | None, FileAccess]:
        """How to start a command now, and what it may reach. Raises NoSandbox."""
        files = await anyio.to_thread.run_sync(file_access, bounds, abandon_on_cancel=True)
        if not bounds.confined:
            return None, files
        if self._sandbox is None:
            program = await working_program(bounds)
            try:
                self._sandbox = await anyio.to_thread.run_sync(_open, program)
            except OSError as error:
                raise NoSandbox(f"{program} does not work: {error}") from None
        confine = partial(self._sandbox.confine, files, bounds.network)
        return lambda command: confine(with_usable_caches(command, files, bounds.network)), files

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()
            self._sandbox = None


async def working_program(bounds: Bounds) -> str:
    """The sandbox's program, once it has been tried. Raises NoSandbox."""
    program = _program(bounds)
    if fault := await anyio.to_thread.run_sync(_fault, program, abandon_on_cancel=True):
        raise NoSandbox(f"{program} does not work: {fault}")
    return program


def _program(bounds: Bounds) -> str:
    if sys.platform == "darwin":
        return seatbelt.PROGRAM
    # An approved command may write anywhere, but it is a confined one that could plant a program.
    granted = {Path(os.path.realpath(path)): access for path, access in bounds.granted.items()}
    # The system's comes first: PATH may hold a folder that another thread's commands can write.
    for folder in filter(os.path.isabs, (*_SYSTEM_FOLDERS, *os.get_exec_path())):
        found = Path(folder, "bwrap")
        steps = [Path(os.path.realpath(step)) for step in (found, *found.parents)]
        is_exposed = bounds.protective and any(access_at(s, granted) == "write" for s in steps)
        if os.access(found, os.X_OK) and not is_exposed:
            return str(steps[0])
    raise NoSandbox("bubblewrap (bwrap) is not installed outside the writable folders")


def _open(program: str) -> Bubblewrap | Seatbelt:
    return Seatbelt() if program == seatbelt.PROGRAM else Bubblewrap(program)


@cache
def _fault(program: str) -> str | None:
    """Try the sandbox's program, and return why it fails, if it does.

    Being installed is not enough: containers and some distributions forbid user namespaces.
    """
    trial = Command(("/bin/sh", "-c", ":"), "/", {})
    try:
        with (
            closing(_open(program)) as sandbox,
            sandbox.confine(FileAccess({ROOT: "read"}), False, trial) as command,
        ):
            tried = subprocess.run(
                command.argv,
                env=command.env,
                preexec_fn=command.before_exec,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=limits.SANDBOX_PROBE_SECONDS,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error) if isinstance(error, OSError) else "it did not finish"
    said = tried.stderr.decode(errors="replace").strip()[: limits.ERROR_TEXT_CHARS]
    return (said or f"it exited with code {tried.returncode}") if tried.returncode else None
