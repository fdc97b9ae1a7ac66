"""The Linux system calls that the sandbox needs and not every Python offers."""

import ctypes
import os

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
