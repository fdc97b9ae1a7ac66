"""Takes over standard input and output for the protocol."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from threadfork import limits
from threadfork.rpc.transports.lines import LineTransport
from threadfork.rpc.transports.stream import Stream


@contextmanager
def claim_stdio() -> Iterator[LineTransport]:
    """Move the wire to private descriptors, where no stray print or child can touch it."""
    reader, writer = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    was_blocking = {fd: os.get_blocking(fd) for fd in (reader, writer)}
    for fd in was_blocking:
        os.set_blocking(fd, False)
    if sys.platform == "linux":
        with suppress(OSError):  # it is no pipe, or the user's quota is spent
            fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, limits.PIPE_BYTES)
    try:
        yield LineTransport(Stream(reader, writer))
    finally:
        for fd, blocking in was_blocking.items():
            os.set_blocking(fd, blocking)  # a terminal's flag is shared with its shell
            os.close(fd)
