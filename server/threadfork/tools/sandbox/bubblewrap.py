"""The sandbox on Linux: namespaces, a read-only view of the files, and a system call filter."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from threadfork import limits
from threadfork.tools.bounds import Bounds, is_under
from threadfork.tools.sandbox import seccomp
from threadfork.tools.sandbox.command import Command
from threadfork.tools.sandbox.paths import anchors, guarded, prepare_roots
from threadfork.tools.sandbox.placeholders import reserved

_ISOLATION = (
    *("--unshare-user", "--cap-drop", "ALL"),  # else root could undo the mounts
    *("--unshare-pid", "--unshare-ipc"),
    "--die-with-parent",  # which is the spawning thread, so spawn from the event loop's
)
_TEMPORARY = "/dev/tmp"  # `/dev` is the sandbox's own, so a folder there hides no real one


@contextmanager
def confine(program: str, bounds: Bounds, command: Command) -> Iterator[Command]:
    with ExitStack() as stack:
        roots = prepare_roots(bounds)
        kept = guarded(bounds, roots)  # only once: each placeholder changes the answer
        for path in kept:
            stack.enter_context(reserved(path, as_file=path in bounds.configs))
        rules = stack.enter_context(_readable(seccomp.program(os.uname().machine)))
        argv = [program, *_ISOLATION, "--seccomp", str(rules)]
        argv += [] if bounds.network else ["--unshare-net"]
        argv += [*_writable_mounts(roots, anchors(roots, kept)), *_protecting_mounts(bounds, kept)]
        if not _has_temporary_folder(command, roots, bounds):
            argv += [*_size_limit(program), "--tmpfs", _TEMPORARY, "--setenv", "TMPDIR", _TEMPORARY]

        # These would let a library from a writable folder into bwrap itself, before it confines.
        env = dict(command.env)
        for name in [name for name in env if name.startswith("LD_")]:
            argv += ["--setenv", name, env.pop(name)]

        argv += ["--chdir", command.cwd, "--"]
        terminal = command.terminal
        if terminal and (setsid := shutil.which("setsid", path=os.defpath)):
            # If bwrap shared the terminal, Ctrl-C would end it, and so a program that catches it.
            argv += [setsid, "-c", "--"]
            terminal = None
        yield Command((*argv, *command.argv), "/", env, terminal, (rules,))


def _writable_mounts(roots: list[Path], fixed: list[Path]) -> list[str]:
    """A mount point cannot be renamed or removed, which is what holds the `fixed` folders."""
    mounts = [(path, ["--bind", str(path), str(path)]) for path in (*roots, *fixed)]
    mounts += [(Path("/dev"), ["--dev", "/dev"]), (Path("/proc"), ["--proc", "/proc"])]
    mounts.sort(key=lambda mount: len(mount[0].parts))
    return ["--ro-bind", "/", "/", *(word for _, words in mounts for word in words)]


def _protecting_mounts(bounds: Bounds, kept: list[Path]) -> list[str]:
    words: list[str] = []
    for path in kept:
        # What is missing here could not be reserved, so the command cannot create it either.
        words += ["--ro-bind-try", str(path), str(path)]
    for path in bounds.hidden:
        if is_under(path.parent, bounds.hidden):
            continue
        if os.path.isdir(path):
            words += ["--tmpfs", str(path), "--remount-ro", str(path)]
        elif os.path.exists(path):
            words += ["--ro-bind", os.devnull, str(path)]
    return words


def _has_temporary_folder(command: Command, roots: list[Path], bounds: Bounds) -> bool:
    folder = Path(os.path.realpath(Path(command.cwd, command.env.get("TMPDIR") or "/tmp")))
    return is_under(folder, roots) and not is_under(folder, bounds.protected)


@cache
def _size_limit(program: str) -> tuple[str, ...]:
    """An older bubblewrap lacks the option, and the kernel's limit holds: half of the memory.

    The probe asks first, in its thread, so the event loop never waits for this.
    """
    usage = subprocess.run(
        (program, "--help"),
        env={},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=limits.SANDBOX_PROBE_SECONDS,
    )
    return ("--size", str(limits.SANDBOX_TEMPORARY_BYTES)) if b"--size" in usage.stdout else ()


@contextmanager
def _readable(data: bytes) -> Iterator[int]:
    reading, writing = os.pipe()
    try:
        with open(writing, "wb") as pipe:
            pipe.write(data)
        yield reading
    finally:
        os.close(reading)
