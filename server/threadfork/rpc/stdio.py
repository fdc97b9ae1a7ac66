"""The protocol over standard input and output."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import anyio

from threadfork import limits
from threadfork.rpc.framing import Frame, LineSplitter

_READ_BYTES = 256 * limits.KIB


class StdioTransport:
    """The descriptors do not block, so it waits only on pipes and terminals, never on files."""

    def __init__(self, reader: int, writer: int) -> None:
        self._reader = reader
        self._writer = writer
        self._lines = LineSplitter()
        self._reads_left: float = float("inf")
        self._waiting = anyio.CancelScope()
        self._stopping = False

    async def receive(self) -> Sequence[Frame]:
        await anyio.lowlevel.checkpoint()
        while self._reads_left:
            try:
                chunk = os.read(self._reader, _READ_BYTES)
            except BlockingIOError:
                if self._stopping:
                    break
                with anyio.CancelScope() as self._waiting:
                    await anyio.wait_readable(self._reader)
                continue
            except OSError:  # a terminal that hung up
                chunk = b""
            self._reads_left = self._reads_left - 1 if chunk else 0
            return self._lines.feed(chunk) if chunk else self._lines.finish()
        raise anyio.EndOfStream

    async def send(self, messages: Sequence[bytes]) -> None:
        view = memoryview(b"\n".join([*messages, b""]))
        while view:
            try:
                view = view[os.write(self._writer, view) :]
            except BlockingIOError:
                await anyio.wait_writable(self._writer)
            except OSError as error:
                raise anyio.BrokenResourceError from error

    def stop_receiving(self) -> None:
        self._stopping = True
        self._reads_left = min(self._reads_left, 1)  # for what is in the pipe already
        self._waiting.cancel()


@contextmanager
def claim_stdio() -> Iterator[StdioTransport]:
    """Move the wire to private descriptors, where no stray print or child can touch it."""
    reader, writer = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    was_blocking = {fd: os.get_blocking(fd) for fd in (reader, writer)}
    for fd in was_blocking:
        os.set_blocking(fd, False)
    try:
        yield StdioTransport(reader, writer)
    finally:
        for fd, blocking in was_blocking.items():
            os.set_blocking(fd, blocking)  # a terminal's flag is shared with its shell
            os.close(fd)
