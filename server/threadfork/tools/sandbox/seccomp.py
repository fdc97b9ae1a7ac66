"""The system call filter, for what namespaces leave open, and the raw calls that Python lacks.

A Unix socket is reached through its file, even on a read-only mount and with no network, and the
program behind it (this server, Docker, D-Bus) is not confined. A filter cannot read an address, so
it passes each call that may hold one to `broker.py`. Where no broker can work, it refuses to make
a Unix socket at all.
"""

import ctypes
import errno
import os
import socket
import struct
from contextlib import suppress
from functools import cache

# A call's number on x86-64 and on AArch64. Those from 424 on are the same everywhere.
_NUMBERS = {
    "socket": (41, 198),
    "connect": (42, 203),
    "sendto": (44, 206),
    "sendmsg": (46, 211),
    "bind": (49, 200),
    "socketpair": (53, 199),
    "capset": (126, 91),
    "prctl": (157, 167),
    "mount": (165, 40),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "unshare": (272, 97),
    "sendmmsg": (307, 269),
    "setns": (308, 268),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "seccomp": (317, 277),
    "memfd_create": (319, 279),
    "io_uring_setup": (425, 425),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "pidfd_open": (434, 434),
    "pidfd_getfd": (438, 438),
    "mount_setattr": (442, 442),
}
MACHINE = os.uname().machine
NUMBERS = {name: numbers[MACHINE == "aarch64"] for name, numbers in _NUMBERS.items()}

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long


def syscall(name: str, *arguments: int | bytes | None) -> int:
    """Make a system call. Bytes are passed as a pointer to them. Raises OSError."""
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = _syscall(ctypes.c_long(NUMBERS[name]), *words)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


class Buffer:
    """Memory that a system call reaches through a pointer inside a structure."""

    def __init__(self, content: bytes | int) -> None:
        self._array = ctypes.create_string_buffer(bytes(content), len(bytes(content)))
        self.address = ctypes.addressof(self._array)
        self.size = len(self._array)

    def __bytes__(self) -> bytes:
        return self._array.raw


_AUDIT_ARCHES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_ABSENT_CALLS = ("io_uring_setup", "add_key", "request_key", "keyctl")  # a ring evades the filter
_FIRST_X32_CALL = 0x40000000
_AF_NETLINK = 16  # the C library lists interfaces through it
_SOCKET_TYPE_MASK = 0xF

_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_NEW_LISTENER = 0x08
_WAIT_KILLABLE = 0x20  # from Linux 5.19: a signal does not restart a call that the broker has begun

# Classic BPF, the offsets in `struct seccomp_data`, and the verdicts.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16
_ALLOW, _NOTIFY, _FAIL, _KILL = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
_STEP = struct.Struct("=HBBI")


@cache
def program(*, brokered: bool, network: bool) -> bytes:
    """The filter, as BPF. `network` says whether the command shares the host's network."""
    if MACHINE not in _AUDIT_ARCHES:
        raise OSError(f"there is no system call filter for {MACHINE}")
    allow, notify = _verdict(_ALLOW), _verdict(_NOTIFY)
    refuse, absent = _verdict(_FAIL | errno.EPERM), _verdict(_FAIL | errno.ENOSYS)
    # A datagram socket can send to any address, even if it is one of a pair.
    by_type = [
        _argument(1),
        _step(_AND, _SOCKET_TYPE_MASK),
        *_among((socket.SOCK_STREAM, socket.SOCK_SEQPACKET), allow),
        *(notify if brokered else refuse),
    ]
    calls = dict.fromkeys(_ABSENT_CALLS, absent)
    calls["socketpair"] = by_type
    calls["socket"] = [
        _argument(0),
        *_among((socket.AF_INET, socket.AF_INET6, _AF_NETLINK), allow),
        *_among((socket.AF_UNIX,) if brokered else (), by_type),
        *refuse,
    ]
    if brokered:
        calls |= dict.fromkeys(("connect", "sendmsg", "sendmmsg"), notify)
        calls["sendto"] = [_argument(5), *_among((0,), allow), *notify]  # the address's length
        calls["bind"] = notify if network else allow
    steps = [
        _step(_LOAD, _ARCH),
        _step(_IF_EQUAL, _AUDIT_ARCHES[MACHINE], skip_if_true=1),
        *_verdict(_KILL),  # another ABI numbers its calls differently
        _step(_LOAD, _NUMBER),
        _step(_IF_AT_LEAST, _FIRST_X32_CALL, skip_if_false=1),
        *absent,
        *(step for name, then in calls.items() for step in _among((NUMBERS[name],), then)),
        *allow,
    ]
    return b"".join(steps)


def install(brokered: bytes | None, plain: bytes) -> int | None:
    """Filter this process from now on. Returns the descriptor on which a broker hears its calls.

    A process can have only one broker. Under another, as in WSL, it gets the `plain` filter.
    """
    syscall("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if brokered:
        for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
            with suppress(OSError):
                return _load(brokered, flags)
    _load(plain, 0)
    return None


def _load(steps: bytes, flags: int) -> int:
    code = Buffer(steps)
    header = struct.pack("HP", code.size // _STEP.size, code.address)
    return syscall("seccomp", _SET_MODE_FILTER, flags, header)


def _among(values: tuple[int, ...], then: list[bytes]) -> list[bytes]:
    """The steps that run `then`, which ends in a verdict, if the loaded word is one of `values`."""
    return [s for value in values for s in (_step(_IF_EQUAL, value, 0, len(then)), *then)]


def _argument(position: int) -> bytes:
    return _step(_LOAD, _ARGUMENTS + 8 * position)


def _verdict(value: int) -> list[bytes]:
    return [_step(_RETURN, value)]


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return _STEP.pack(code, skip_if_true, skip_if_false, value)
