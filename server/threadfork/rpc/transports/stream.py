"""The `Transport` protocol, the byte stream below it, and the transport of one message a line.

That transport serves standard input and output, and Unix sockets.
"""

import fcntl
import os
import select
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Protocol

import anyio

from threadfork import limits

EDGE_BYTES = 256  # at either end of a message that cannot be parsed, in which its id is looked for

_READ_BYTES = 256 * limits.KIB
_HUNG_UP = select.POLLHUP | getattr(select, "POLLRDHUP", 0)  # the second is a socket's, on Linux


@dataclass(frozen=True, slots=True)
class Oversized:
    """A message past the limit, or too large for the memory. Only its first bytes were kept."""

    head: bytes
    is_out_of_memory: bool = False


Frame = bytes | Oversized


class Stream:
    """Bytes to and from one client: pipes, files or a socket. The descriptors must not block."""

    def __init__(self, reader: int, writer: int) -> None:
        self.bytes_written = 0
        self._reader = reader
        self._writer = writer
        self._unread = b""
        self._reads_left: float = float("inf")
        self._waiting = anyio.CancelScope()
        self._stopping = False

    async def read(self) -> bytes:
        """The next bytes; empty at the end of the input. Raises anyio.EndOfStream after that."""
        await anyio.lowlevel.checkpoint()
        if self._unread:
            chunk, self._unread = self._unread, b""
            return chunk
        while self._reads_left:
            try:
                chunk = os.read(self._reader, _READ_BYTES)
            except BlockingIOError:
                if self._stopping:
                    break
                with anyio.CancelScope() as self._waiting:
                    await anyio.wait_readable(self._reader)
                continue
            except OSError:  # a terminal that hung up, or a connection that was reset
                chunk = b""
            self._reads_left = self._reads_left - 1 if chunk else 0
            return chunk
        raise anyio.EndOfStream

    async def peek(self) -> bytes:
        """What the next `read` will give."""
        self._unread = await self.read()
        return self._unread

    async def write(self, data: bytes) -> None:
        """Write all of `data`. Raises anyio.BrokenResourceError when the client is gone."""
        view = memoryview(data)
        while view:
            try:
                written = os.write(self._writer, view)
            except BlockingIOError:
                await anyio.wait_writable(self._writer)
            except OSError as error:
                raise anyio.BrokenResourceError from error
            else:
                self.bytes_written += written
                view = view[written:]

    def input_is_closed(self) -> bool:
        """Whether the client has closed its end, even if some of what it sent is still unread."""
        poll = select.poll()
        poll.register(self._reader, select.POLLIN | _HUNG_UP)
        return not self._reads_left or any(events & _HUNG_UP for _, events in poll.poll(0))

    def stop_reading(self) -> None:
        self._stopping = True
        self._reads_left = min(self._reads_left, 1)  # for what has arrived already
        self._waiting.cancel()


class Transport(Protocol):
    """Carries whole messages to and from one client."""

    stream: Stream

    async def receive(self) -> Sequence[Frame]:
        """The next messages. Raises anyio.EndOfStream when there will be no more."""

    async def send(self, messages: Sequence[bytes]) -> None:
        """Write the messages. Raises anyio.BrokenResourceError when the client is gone."""

    def stop_receiving(self) -> None:
        """Make `receive` end, once it has given what has already arrived."""


class LineSplitter:
    """Splits a byte stream into lines, and drops those that are too long."""

    def __init__(self, max_bytes: int = limits.MESSAGE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._line = bytearray()
        self._dropping = False

    def feed(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        for position, piece in enumerate(chunk.split(b"\n")):
            if position:
                frames += self.finish()
            if not self._dropping:
                frames += self._extend(piece)
        return frames

    def finish(self) -> list[Frame]:
        """End the current line. A blank one is no message."""
        try:
            line = bytes(self._line).removeprefix(b"\xef\xbb\xbf").strip()
            return [line] if line else []
        except MemoryError:
            return self._drop(is_out_of_memory=True)
        finally:
            self._line, self._dropping = bytearray(), False

    def _extend(self, piece: bytes) -> list[Frame]:
        try:
            self._line += piece
        except MemoryError:
            return self._drop(is_out_of_memory=True)
        return self._drop(is_out_of_memory=False) if len(self._line) > self._max_bytes else []

    def _drop(self, *, is_out_of_memory: bool) -> list[Frame]:
        head = bytes(self._line[: min(EDGE_BYTES, self._max_bytes)])
        self._line, self._dropping = bytearray(), True
        return [Oversized(head, is_out_of_memory)]


class LineTransport:
    """Carries one JSON message a line."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self._lines = LineSplitter()

    async def receive(self) -> Sequence[Frame]:
        chunk = await self.stream.read()
        return self._lines.feed(chunk) if chunk else self._lines.finish()

    async def send(self, messages: Sequence[bytes]) -> None:
        small: list[bytes] = []
        for message in messages:
            if len(message) > limits.JOINED_BYTES:  # to copy it would stall the event loop
                await self.stream.write(b"\n".join([*small, b""]))
                await self.stream.write(message)
                small = [b""]
            else:
                small.append(message)
        await self.stream.write(b"\n".join([*small, b""]))

    def stop_receiving(self) -> None:
        self.stream.stop_reading()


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
