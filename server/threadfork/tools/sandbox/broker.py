"""Connects and sends on behalf of a confined command, so that it reaches only its own Unix sockets.

The kernel pauses the command's call and reports it here (see seccomp_unotify(2)). Checking the
address and letting the call go on would not be safe: another thread of the command can change the
address, or the descriptor, after the check. So the broker makes the call itself, on copies of both.
"""

import errno
import fcntl
import os
import re
import select
import socket
import struct
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from threadfork import limits
from threadfork.tools.sandbox.seccomp import NUMBERS, Buffer, syscall

THREAD_NAME = "socket broker"

# For sock_diag(7), which tells a thread's Unix sockets from the host's.
_AF_NETLINK, _NETLINK_SOCK_DIAG = 16, 4
_HEADER = struct.Struct("=IH10x")  # of a netlink message: its size and kind
_SOCKET = struct.Struct("=xBBxI8x")  # struct unix_diag_msg: the socket's type, state and inode
_CONNECTED = 1  # TCP_ESTABLISHED
_ATTRIBUTE = struct.Struct("=HH")
_BY_FAMILY, _DUMP, _ALL_STATES, _SHOW_NAME_AND_FILE = 20, 0x301, 0xFFFFFFFF, 0x3
_LIST_ALL = struct.pack(
    "=IHH8xB3xI4xI8x", 40, _BY_FAMILY, _DUMP, socket.AF_UNIX, _ALL_STATES, _SHOW_NAME_AND_FILE
)
_NAME, _FILE = 0, 1
_FAMILY = struct.pack("=H", socket.AF_UNIX)
_REPLY_BYTES = 65536


# For seccomp_unotify(2), and the calls that it reports.
_RECEIVE, _ANSWER, _IS_WAITING = 0xC0502100, 0xC0182101, 0x80082102
_HAND_OVER = struct.Struct("=iii")
_NOTICE = struct.Struct("=QI4xi12x6Q")  # its id, the caller, and the call with its arguments
_REPLY = struct.Struct("=QqiI")  # the id, a result, an error, and whether the call goes on
_MESSAGE = struct.Struct("=QI4xQQQQ8x")  # struct msghdr: an address, data and control data
_CONTROL = struct.Struct("=Qii")  # struct cmsghdr
_SPAN = struct.Struct("=QQ")  # struct iovec
_NO_CAPABILITIES = (struct.pack("=Ii", 0x20080522, 0), bytes(24))
_NAMES = {number: name for name, number in NUMBERS.items()}
_ADDRESS_BYTES, _SPANS = 128, 1024  # the kernel's own limits
_INT = 0xFFFFFFFF  # the upper half of a register that holds an int is arbitrary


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
    """The inodes of the sockets that can be reached by this name or file.

    An accepted connection is listed under its listener's address, though nobody can connect to it.
    """
    directory.send(_LIST_ALL)
    inodes: list[int] = []
    while True:
        for kind, body in _records(directory.recv(_REPLY_BYTES), _HEADER):
            if kind != _BY_FAMILY:  # the end, or an error
                return inodes
            type_, state, inode = _SOCKET.unpack_from(body)
            reachable = type_ == socket.SOCK_DGRAM or state != _CONNECTED
            if reachable and attribute in _records(body[_SOCKET.size :], _ATTRIBUTE):
                inodes.append(inode)


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        size, kind = header.unpack_from(data, start)
        yield kind, data[start + header.size : start + size]
        start += size + -size % 4


@cache
def works() -> bool:
    """Whether we may copy a child's descriptors: from Linux 5.6, unless ptrace is forbidden."""
    with subprocess.Popen(("/bin/sh", "-c", "read end"), stdin=subprocess.PIPE, env={}) as child:
        with suppress(OSError), ExitStack() as stack:
            _Caller(child.pid, stack).descriptor(0)
            return True
        return False


@contextmanager
def serving(sockets: UnixSockets, *, network: bool) -> Iterator[socket.socket]:
    """Start a broker for one command. Yields the channel for that command's `hand_over`."""
    ours, theirs = socket.socketpair()
    with theirs:
        work = (ours, sockets, network)
        threading.Thread(target=_serve, name=THREAD_NAME, args=work, daemon=True).start()
        yield theirs


def hand_over(channel: socket.socket, listener: int) -> None:
    """Have the broker copy the filter's descriptor. Runs in the command's process.

    To send it would be a call that waits for the broker.
    """
    with open_directory() as directory:
        os.write(channel.fileno(), _HAND_OVER.pack(os.getpid(), listener, directory.fileno()))
        if not os.read(channel.fileno(), 1):
            raise OSError("the broker of its sockets did not start")


def _serve(channel: socket.socket, sockets: UnixSockets, network: bool) -> None:
    """Runs until the command has ended and `serving` is left."""
    with channel, ExitStack() as stack, suppress(OSError):
        stack.callback(channel.shutdown, socket.SHUT_WR)  # the child holds this end too
        syscall("capset", *_NO_CAPABILITIES)  # of this thread: it lends the command none of root's
        if given := channel.recv(_HAND_OVER.size):
            pid, *numbers = _HAND_OVER.unpack(given)
            listener, directory = map(_Caller(pid, stack).descriptor, numbers)
            channel.send(b".")
            private = stack.enter_context(socket.socket(fileno=os.dup(directory)))
            _Broker(listener, sockets, None if network else private).run(channel)


class _Caller:
    """A thread of the command, whose memory and descriptors are read while its call waits."""

    def __init__(self, pid: int, stack: ExitStack) -> None:
        self.pid = pid
        self.stack = stack
        process = re.findall(rb"^Tgid:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes(), re.M)[0]
        self._process = self._keep(syscall("pidfd_open", int(process), 0))

    def descriptor(self, number: int) -> int:
        return self._keep(syscall("pidfd_getfd", self._process, number & _INT, 0))

    def read(self, address: int, size: int, most: int = limits.BROKERED_MESSAGE_BYTES) -> bytes:
        if size > most:
            raise OSError(errno.EINVAL, "too long")
        return bytes(self._copy("process_vm_readv", Buffer(size), address))

    def write(self, address: int, data: bytes) -> None:
        self._copy("process_vm_writev", Buffer(data), address)

    def _copy(self, call: str, ours: Buffer, address: int) -> Buffer:
        spans = _SPAN.pack(ours.address, ours.size), 1, _SPAN.pack(address, ours.size), 1
        if syscall(call, self.pid, *spans, 0) < ours.size:
            raise OSError(errno.EFAULT, "bad address")
        return ours

    def _keep(self, descriptor: int) -> int:
        self.stack.callback(os.close, descriptor)
        return descriptor


class _Broker:
    def __init__(self, listener: int, sockets: UnixSockets, private: socket.socket | None) -> None:
        self._listener = listener
        self._sockets = sockets
        self._private = private
        self._listing = threading.Lock()
        self._workers = threading.Semaphore(limits.BROKERED_CALLS)

    def run(self, channel: socket.socket) -> None:
        events = select.poll()
        events.register(self._listener, select.POLLIN)
        events.register(channel, select.POLLIN)
        while events.poll() == [(self._listener, select.POLLIN)]:
            with suppress(FileNotFoundError):  # the caller was interrupted
                self._take(fcntl.ioctl(self._listener, _RECEIVE, bytes(_NOTICE.size)))
        for _ in range(limits.BROKERED_CALLS):  # the workers need the listener
            self._workers.acquire()

    def _take(self, notice: bytes) -> None:
        call, pid, number, *arguments = _NOTICE.unpack(notice)
        name = _NAMES[number]
        if name in ("socket", "socketpair"):
            self._sockets.has_datagrams = True
            self._answer(call, None)
        elif name.startswith("send") and not self._sockets.has_datagrams:
            self._answer(call, None)  # no other Unix socket takes an address when it sends
        else:  # the call may block
            self._workers.acquire()
            work = (call, pid, name, arguments)
            threading.Thread(target=self._work, args=work, daemon=True).start()

    def _work(self, call: int, pid: int, name: str, arguments: list[int]) -> None:
        result: int | None = -errno.EIO
        try:
            with ExitStack() as stack:
                caller = _Caller(pid, stack)
                fcntl.ioctl(self._listener, _IS_WAITING, struct.pack("=Q", call))  # so `pid` is its
                result = self._perform(caller, name, caller.descriptor(arguments[0]), arguments[1:])
        except OSError as error:
            result = -(error.errno or errno.EIO)
        finally:
            self._answer(call, result)
            self._workers.release()

    def _answer(self, call: int, result: int | None) -> None:
        """Answer a paused call. None lets it go on, and a negative result is an error."""
        reply = _REPLY.pack(call, max(result or 0, 0), min(result or 0, 0), result is None)
        with suppress(FileNotFoundError):
            fcntl.ioctl(self._listener, _ANSWER, reply)

    def _perform(self, caller: _Caller, name: str, sock: int, given: list[int]) -> int | None:
        match name, given:
            case "connect", [pointer, size, *_]:
                address = self._address(caller, pointer, size)
                return syscall("connect", sock, address, len(address))
            case "sendto", [data, length, flags, pointer, size]:
                address = self._address(caller, pointer, size)
                return _send(sock, address, _gather(caller, [(data, length)]), b"", flags)
            case "sendmsg", [message, flags, *_]:
                return self._send_message(caller, sock, message, flags)
            case "sendmmsg", [message, count, flags, *_] if count & _INT:
                sent = self._send_message(caller, sock, message, flags)
                caller.write(message + _MESSAGE.size, struct.pack("=I", sent))
                return 1  # a caller sends the rest again
            case "bind", _:
                self._sockets.bound.add(os.fstat(sock).st_ino)
                return None
        return 0

    def _send_message(self, caller: _Caller, sock: int, message: int, flags: int) -> int:
        fields = _MESSAGE.unpack(caller.read(message, _MESSAGE.size))
        pointer, size, spans, count, control, control_size = fields
        address = self._address(caller, pointer, size if pointer else 0)
        listed = caller.read(spans, count * _SPAN.size, _SPANS * _SPAN.size)
        data = _gather(caller, list(_SPAN.iter_unpack(listed)))
        return _send(sock, address, data, _control(caller, control, control_size), flags)

    def _address(self, caller: _Caller, pointer: int, size: int) -> bytes:
        address = caller.read(pointer, size & _INT, _ADDRESS_BYTES)
        with self._listing:
            return self._sockets.own_address(address, caller.pid, self._private, caller.stack)


def _gather(caller: _Caller, spans: list[tuple[int, ...]]) -> bytes:
    """The data to send. A stream takes the first part, and a datagram is never that long."""
    data = bytearray()
    for address, size in spans:
        data += caller.read(address, min(size, limits.BROKERED_MESSAGE_BYTES - len(data)))
    return bytes(data)


def _control(caller: _Caller, pointer: int, size: int) -> bytes:
    """A message's control data, with our copies in place of the descriptors that it passes."""
    rest, control = caller.read(pointer, size, limits.BROKERED_CONTROL_BYTES), b""
    while len(rest) >= _CONTROL.size:
        length, level, kind = _CONTROL.unpack_from(rest)
        if not _CONTROL.size <= length <= len(rest):
            raise OSError(errno.EINVAL, "bad control data")
        body, rest = rest[_CONTROL.size : length], rest[length + -length % 8 :]
        if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS):
            numbers = struct.unpack_from(f"={len(body) // 4}i", body)
            body = struct.pack(f"={len(numbers)}i", *map(caller.descriptor, numbers))
        control += _CONTROL.pack(_CONTROL.size + len(body), level, kind) + body
        control += bytes(-len(body) % 8)
    return control


def _send(sock: int, address: bytes, data: bytes, control: bytes, flags: int) -> int:
    name, body, extra = Buffer(address), Buffer(data), Buffer(control)
    span = Buffer(_SPAN.pack(body.address, body.size))
    message = _MESSAGE.pack(name.address, name.size, span.address, 1, extra.address, extra.size)
    return syscall("sendmsg", sock, message, flags & _INT | socket.MSG_NOSIGNAL)
