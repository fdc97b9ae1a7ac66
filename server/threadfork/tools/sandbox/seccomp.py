"""A system call filter for what namespaces leave open.

A Unix socket is reached through its file, even on a read-only mount and with no network, and the
program behind it (this server, Docker, D-Bus) is not confined. A filter cannot read the address,
so it refuses to make such a socket at all.
"""

import errno
import socket
import struct

from threadfork.values import frozen


@frozen
class _Abi:
    audit_arch: int
    socket: int
    socketpair: int
    keyring: tuple[int, ...]  # add_key, request_key and keyctl


_ABIS = {
    "x86_64": _Abi(0xC000003E, 41, 53, (248, 249, 250)),
    "aarch64": _Abi(0xC00000B7, 198, 199, (217, 218, 219)),
}
_IO_URING_SETUP = 425  # a ring makes sockets without calling socket()
_FIRST_X32_CALL = 0x40000000
_AF_NETLINK = 16  # the C library lists interfaces through it
_SOCKET_TYPE_MASK = 0xF

# Classic BPF, the offsets in `struct seccomp_data`, and the verdicts.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _FAIL, _KILL = 0x7FFF0000, 0x00050000, 0x80000000


def program(machine: str) -> bytes:
    abi = _ABIS.get(machine)
    if abi is None:
        raise OSError(f"there is no system call filter for {machine}")
    families = (socket.AF_INET, socket.AF_INET6, _AF_NETLINK)
    # One of a pair of datagram sockets can still send to any address.
    pairs = (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    absent = [_step(_RETURN, _FAIL | errno.ENOSYS)]
    steps = [
        _step(_LOAD, _ARCH),
        _step(_IF_EQUAL, abi.audit_arch, skip_if_true=1),
        _step(_RETURN, _KILL),  # another ABI numbers its calls differently
        _step(_LOAD, _NUMBER),
        *_when(_IF_AT_LEAST, _FIRST_X32_CALL, absent),
        *(s for call in (_IO_URING_SETUP, *abi.keyring) for s in _when(_IF_EQUAL, call, absent)),
        *_when(_IF_EQUAL, abi.socket, [_step(_LOAD, _FIRST_ARGUMENT), *_only(families)]),
        *_when(
            _IF_EQUAL,
            abi.socketpair,
            [_step(_LOAD, _SECOND_ARGUMENT), _step(_AND, _SOCKET_TYPE_MASK), *_only(pairs)],
        ),
        _step(_RETURN, _ALLOW),
    ]
    return b"".join(steps)


def _only(values: tuple[int, ...]) -> list[bytes]:
    allowed = [s for value in values for s in _when(_IF_EQUAL, value, [_step(_RETURN, _ALLOW)])]
    return [*allowed, _step(_RETURN, _FAIL | errno.EPERM)]


def _when(test: int, value: int, steps: list[bytes]) -> list[bytes]:
    return [_step(test, value, skip_if_false=len(steps)), *steps]


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)
