"""The sandbox on Linux: namespaces, a view of the files that obeys the bounds, and a filter.

bubblewrap makes new namespaces for each command. It runs inside namespaces that the thread's
commands share, so that they have one private loopback, and so that we can first make the mounts
that bubblewrap cannot.
"""

import fcntl
import os
import shutil
import stat
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from threadfork import limits
from threadfork.tools.bounds import ROOT
from threadfork.tools.file_access import FileAccess
from threadfork.tools.sandbox import broker, seccomp
from threadfork.tools.sandbox.broker import UnixSockets
from threadfork.tools.sandbox.command import Command
from threadfork.tools.sandbox.paths import anchors, boundaries, make_roots, reserved, vacancies
from threadfork.tools.sandbox.seccomp import syscall

_ISOLATION = (
    *("--unshare-user", "--cap-drop", "ALL"),  # else root could undo the mounts
    *("--unshare-pid", "--unshare-ipc"),
    "--die-with-parent",  # which is the spawning thread, so spawn from the event loop's
)
_TEMPORARY = "/dev/tmp"  # `/dev` is the sandbox's own, so a folder there hides no real one
_CLOSE_ON_EXEC = 1
_CANNOT_START = 126

_Mount = tuple[Path, list[str]]  # where, and bubblewrap's words for it

_NS_GET_USERNS = 0xB701
_CLONE_NEWNS = 0x20000
_MS_NOSUID_NODEV, _MS_REMOUNT_READ_ONLY, _MS_BIND_RECURSIVELY = 0x6, 0x21, 0x5000
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = 0x1, 0x4
# bubblewrap remounts, by path, any mount that lacks one of these, and that would follow the link.
_READ_ONLY_NOSUID_NODEV = struct.pack("4Q", 0x7, 0, 0, 0)


class Bubblewrap:
    """Confines the commands of one thread, which share a loopback and their Unix sockets."""

    def __init__(self, program: str) -> None:
        """Blocks. Raises OSError."""
        self._program = program
        self._size_limit = _size_limit(program)
        self._is_brokered = broker.works()
        self._sockets = UnixSockets()
        self._namespaces = Namespaces(program)

    def close(self) -> None:
        self._namespaces.close()

    @contextmanager
    def confine(self, files: FileAccess, network: bool, command: Command) -> Iterator[Command]:
        with ExitStack() as stack:
            make_roots(files)
            vacant = vacancies(files)  # only once: each placeholder changes the answer
            for path in vacant:
                if path.parent not in files.fixed:
                    stack.enter_context(reserved(path))
            files = replace(files, entries=files.entries | vacant)
            covers = _covers(files)
            texts = {p: stack.enter_context(_readable(text)) for p, text in files.blanked.items()}
            argv = [self._program, *_ISOLATION, *_mounts(files, covers, texts)]
            if not _has_temporary_folder(command, files, covers):
                argv += [*self._size_limit, "--tmpfs", _TEMPORARY, "--setenv", "TMPDIR", _TEMPORARY]

            # These would let a library from a writable folder into bwrap, before it confines.
            env = dict(command.env)
            for name in [name for name in env if name.startswith("LD_")]:
                argv += ["--setenv", name, env.pop(name)]

            is_visible = files.at(Path(os.path.realpath(command.cwd))) != "deny"
            argv += ["--chdir", command.cwd if is_visible else "/", "--"]
            terminal = command.terminal
            if terminal and (setsid := shutil.which("setsid", path=os.defpath)):
                # If bwrap shared the terminal, Ctrl-C would end it, and a program that catches it.
                argv += [setsid, "-c", "--"]
                terminal = None

            links = [link for link in files.links if files.at(link.parent) == "write"]
            brokered = seccomp.program(brokered=self._is_brokered, network=network)
            plain = seccomp.program(brokered=False, network=network)
            channel = stack.enter_context(broker.serving(self._sockets, network=network))

            def before_exec() -> None:
                try:
                    self._namespaces.enter(network=network, links=links, covers=covers)
                    listener = seccomp.install(brokered if self._is_brokered else None, plain)
                    if listener is not None:
                        broker.hand_over(channel, listener)
                except OSError as error:
                    os.write(2, os.fsencode(f"The sandbox could not be set up: {error}\n"))
                    os._exit(_CANNOT_START)

            argv += command.argv
            yield Command(tuple(argv), "/", env, terminal, tuple(texts.values()), before_exec)


def _covers(files: FileAccess) -> dict[Path, list[str]]:
    """The folders that a command sees with only the entries listed here, outermost first.

    A mount over a file is lost when the file is saved by renaming, and a file that comes later has
    none. In a covered folder neither shows. But nothing can be created there either, so a writable
    folder is covered only for the sake of the settings in it.
    """
    denied = [path for path, access in files.entries.items() if access == "deny"]
    parents = {path.parent for path in (*denied, *files.blanked)}
    folders = {folder for folder in parents if files.at(folder) == "read"}
    folders |= {folder for folder in files.fixed if files.at(folder) != "deny"}
    needed = {f for path, access in files.entries.items() if access != "deny" for f in path.parents}
    left_out = set(map(str, set(denied) - needed))
    covers = {}
    for folder in sorted(folders - {ROOT}):
        if os.access(folder, os.R_OK) and os.path.isdir(folder):
            names = os.listdir(folder)
            if len(names) <= limits.COVERED_ENTRIES or folder in files.fixed:
                covers[folder] = [name for name in names if f"{folder}/{name}" not in left_out]
    return covers


def _mounts(files: FileAccess, covers: dict[Path, list[str]], texts: dict[Path, int]) -> list[str]:
    """List the mounts for a command.

    Anchors are mounted too, because a mount point cannot be renamed or removed.
    """
    mounts: list[_Mount] = [(Path("/dev"), ["--dev", "/dev"]), (Path("/proc"), ["--proc", "/proc"])]
    emptied = [] if files.at(ROOT) != "deny" else [ROOT]
    for path, access in (dict.fromkeys(anchors(files), "write") | boundaries(files)).items():
        is_left_out = path.parent in covers and path.name not in covers[path.parent]
        if is_left_out or not os.path.exists(path):
            continue  # if it could not be reserved, the command cannot create it either
        if access != "deny":
            option = "--bind-try" if access == "write" else "--ro-bind-try"
            mounts.append((path, [option, str(path), str(path)]))
        elif os.path.isdir(path):
            mounts.append((path, ["--tmpfs", str(path)]))
            emptied.append(path)
        else:
            mounts.append((path, ["--ro-bind", os.devnull, str(path)]))
    for link, text in files.links.items():
        target = Path(os.path.realpath(link))
        if files.at(link.parent) == "deny" and files.at(target) != "deny":  # such as /bin
            mounts.append((link, ["--symlink", text, str(link)]))
    mounts += ((path, ["--ro-bind-data", str(fd), str(path)]) for path, fd in texts.items())
    mounts.sort(key=lambda mount: len(mount[0].parts))
    words = [word for _, words in mounts for word in words]
    return words + [word for path in emptied for word in ("--remount-ro", str(path))]


def _has_temporary_folder(
    command: Command, files: FileAccess, covers: dict[Path, list[str]]
) -> bool:
    folder = Path(os.path.realpath(Path(command.cwd, command.env.get("TMPDIR") or "/tmp")))
    return files.at(folder) == "write" and folder not in covers


@cache
def _size_limit(program: str) -> tuple[str, ...]:
    """Return the option that limits a tmpfs, if this bubblewrap has it.

    Without it, the kernel's limit holds: half of the memory.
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
    with open(syscall("memfd_create", b"blanked", _CLOSE_ON_EXEC), "w+b") as file:
        file.write(data)
        file.seek(0)
        yield file.fileno()


class Namespaces:
    """A user namespace and a network namespace with only a loopback. Descriptors keep them."""

    def __init__(self, bwrap: str) -> None:
        """Blocks. Raises OSError, with bubblewrap's words, where they cannot be made."""
        options = ("--unshare-user", "--unshare-net", "--ro-bind", "/", "/")
        with subprocess.Popen(
            (bwrap, *options, "/bin/sh", "-c", "echo $$; read end"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
            env={},
        ) as holder:
            assert holder.stdout
            if not (pid := holder.stdout.readline().strip()).isdigit():
                said = holder.communicate()[1].decode(errors="replace").strip()
                raise OSError(said[: limits.ERROR_TEXT_CHARS] or "it ended without a word")
            self._network = os.open(f"/proc/{int(pid)}/ns/net", os.O_RDONLY)
            self._user = fcntl.ioctl(self._network, _NS_GET_USERNS)

    def enter(
        self, *, network: bool, links: Sequence[Path], covers: Mapping[Path, Sequence[str]]
    ) -> None:
        """Move this process in, between fork and exec. With `network`, it keeps the host's.

        It can then not replace the `links`, and sees only the named entries of each covered folder.
        """
        syscall("setns", self._user, 0)
        if not network:
            syscall("setns", self._network, 0)
        syscall("unshare", _CLONE_NEWNS)
        for link in links:
            _pin(bytes(link))
        for folder, names in covers.items():
            _cover(bytes(folder), names)

    def close(self) -> None:
        os.close(self._network)
        os.close(self._user)


def _pin(link: bytes) -> None:
    """Mount a symlink on itself, so that it cannot be removed or replaced."""
    flags = _OPEN_TREE_CLONE | _AT_SYMLINK_NOFOLLOW | os.O_CLOEXEC
    mount = syscall("open_tree", _AT_FDCWD, link, flags)
    attributes = _READ_ONLY_NOSUID_NODEV
    syscall("mount_setattr", mount, b"", _AT_EMPTY_PATH, attributes, len(attributes))
    syscall("move_mount", mount, b"", _AT_FDCWD, link, _MOVE_MOUNT_F_EMPTY_PATH)


def _cover(folder: bytes, names: Sequence[str]) -> None:
    """Mount an empty folder over this one, and the named entries back into it.

    bubblewrap could, but it reads all mounts again for each: 0.5 s for 400 entries.
    """
    real = os.open(folder, os.O_PATH)
    mode = b"mode=%o" % stat.S_IMODE(os.fstat(real).st_mode)
    syscall("mount", b"tmpfs", folder, b"tmpfs", _MS_NOSUID_NODEV, mode)
    for name in map(os.fsencode, names):
        source, target = b"/proc/self/fd/%d/%b" % (real, name), b"%b/%b" % (folder, name)
        with suppress(OSError):  # it has gone, or it is another user's mount
            kind = os.lstat(source).st_mode
            if stat.S_ISLNK(kind):
                os.symlink(os.readlink(source), target)
                continue
            (os.mkdir if stat.S_ISDIR(kind) else os.mknod)(target)
            syscall("mount", source, target, None, _MS_BIND_RECURSIVELY, None)
    syscall("mount", None, folder, None, _MS_REMOUNT_READ_ONLY | _MS_NOSUID_NODEV, None)
    os.close(real)
