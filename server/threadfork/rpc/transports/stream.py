"""The byte stream below every transport, and the `Transport` protocol above it."""

import os
import select
from collections.abc import Sequence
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
