"""The Linux namespaces that a thread's commands share, and how a command enters them.

bubblewrap makes new namespaces for each command. It runs inside these, so that the thread has one
private loopback, and so that we can first make the mounts that bubblewrap cannot.
"""

import fcntl
import os
import stat
import struct
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from threadfork import limits
from threadfork.tools.sandbox.syscalls import syscall

_NS_GET_USERNS = 0xB701
_CLONE_NEWNS = 0x20000
_MS_NOSUID_NODEV, _MS_REMOUNT_READ_ONLY, _MS_BIND_RECURSIVELY = 0x6, 0x21, 0x5000
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = 0x1, 0x4
# bubblewrap remounts, by path, any mount that lacks one of these, and that would follow the link.
_READ_ONLY_NOSUID_NODEV = struct.pack("4Q", 0x7, 0, 0, 0)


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
