"""Makes file permissions bind root too, so that tests of them run as any user."""

import ctypes
import functools
import os
from concurrent.futures import ThreadPoolExecutor

_OVERRIDES = (1, 2)  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
_PR_CAPBSET_DROP = 24
_CAPABILITY_VERSION_3 = 0x20080522


def bound_by_permissions(function):
    """Wrap a function so that it, and each process that it starts, obeys file permissions.

    On Linux, capabilities belong to a thread. Root's call runs in a thread that has given up the
    two that override permissions, so the rest of the process keeps them.
    """

    @functools.wraps(function)
    def call(*args, **kwargs):
        if os.geteuid() != 0:
            return function(*args, **kwargs)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_drop_overrides).result()
            return thread.submit(function, *args, **kwargs).result()

    return call


def _drop_overrides():
    libc = ctypes.CDLL(None, use_errno=True)
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    sets = (ctypes.c_uint32 * 6)()  # effective, permitted, inheritable: low halves, then high
    _check(libc.capget(header, sets))
    for capability in _OVERRIDES:
        # Without this, root gets the capability back with each program that it starts.
        _check(libc.prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability)))
        for index in range(3):
            sets[index] &= ~(1 << capability)
    _check(libc.capset(header, sets))


def _check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), "cannot drop root's capabilities")
