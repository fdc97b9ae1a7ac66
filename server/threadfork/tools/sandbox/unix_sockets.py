"""Tells the Unix sockets that a thread's commands have made from the host's."""

import errno
import os
import re
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

_AF_NETLINK, _NETLINK_SOCK_DIAG = 16, 4
_HEADER = struct.Struct("=IH10x")  # of a netlink message: its size and kind
_SOCKET = struct.Struct("=4xI8x")  # struct unix_diag_msg: the socket's inode
_ATTRIBUTE = struct.Struct("=HH")
_BY_FAMILY, _DUMP, _ALL_STATES, _SHOW_NAME_AND_FILE = 20, 0x301, 0xFFFFFFFF, 0x3
_LIST_ALL = struct.pack(
    "=IHH8xB3xI4xI8x", 40, _BY_FAMILY, _DUMP, socket.AF_UNIX, _ALL_STATES, _SHOW_NAME_AND_FILE
)
_NAME, _FILE = 0, 1
_FAMILY = struct.pack("=H", socket.AF_UNIX)
_REPLY_BYTES = 65536


def open_directory() -> socket.socket:
    """A socket on which the kernel lists the sockets of the caller's network namespace."""
    return socket.socket(_AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)


class UnixSockets:
    """What one thread's commands have done with Unix sockets."""

    def __init__(self) -> None:
        self.has_datagrams = False
        self.bound: set[int] = set()  # the inodes of those that are in the host's network

    def own_address(
        self, address: bytes, pid: int, private: socket.socket | None, stack: ExitStack
    ) -> bytes:
        """The address at which this server reaches the socket that process `pid` has named.

        `private` is the directory of the thread's own network, if the process is in it. The
        address holds until `stack` closes. Raises OSError unless the socket is the thread's.
        """
        name = address.removeprefix(_FAMILY)
        if name in (address, b""):
            return address  # of another family
        key = (_NAME, name)
        if path := name.partition(b"\0")[0]:
            # From here on only the descriptor counts, so it does not matter where the path leads.
            file = os.open(_as_seen_by(pid, path), os.O_PATH)
            stack.callback(os.close, file)
            key, address = (_FILE, _identity(file, pid)), b"%b/proc/self/fd/%d" % (_FAMILY, file)
        if private and (not path or any(_sockets_with(key, private))):
            return address  # abstract names never leave their network
        with open_directory() as host:
            inodes = set(_sockets_with(key, host))
        if inodes and inodes <= self.bound:
            return address
        # A program takes "refused" for a stale socket, and deletes the file.
        raise OSError(errno.EPERM if inodes else errno.ECONNREFUSED, "not the sandbox's socket")


def _as_seen_by(pid: int, path: bytes) -> bytes:
    if path.startswith(b"/proc/self/"):
        return path.replace(b"self", b"%d" % pid, 1)
    return b"/proc/%d/%b/%b" % (pid, b"root" if path.startswith(b"/") else b"cwd", path)


def _identity(file: int, pid: int) -> bytes:
    """The file's inode and device, as the directory has them. On btrfs, `stat` gives another."""
    found = os.fstat(file)
    major, minor = os.major(found.st_dev), os.minor(found.st_dev)
    mount = re.findall(rb"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{file}").read_bytes())[0]
    mounts = Path(f"/proc/{pid}/mountinfo").read_bytes()
    if device := re.search(rb"^%b \d+ (\d+):(\d+) " % mount, mounts, re.MULTILINE):
        major, minor = map(int, device.groups())
    return struct.pack("=II", found.st_ino & 0xFFFFFFFF, major << 20 | minor)


def _sockets_with(attribute: tuple[int, bytes], directory: socket.socket) -> list[int]:
    """The inodes of the sockets that have this name or file."""
    directory.send(_LIST_ALL)
    inodes: list[int] = []
    while True:
        for kind, body in _records(directory.recv(_REPLY_BYTES), _HEADER):
            if kind != _BY_FAMILY:  # the end, or an error
                return inodes
            if attribute in _records(body[_SOCKET.size :], _ATTRIBUTE):
                inodes.append(_SOCKET.unpack_from(body)[0])


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        size, kind = header.unpack_from(data, start)
        yield kind, data[start + header.size : start + size]
        start += size + -size % 4
