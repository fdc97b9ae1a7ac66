"""Bytes to and from one client, over pipes or a socket."""

import os

import anyio

from threadfork import limits

_READ_BYTES = 256 * limits.KIB


class Stream:
    """The descriptors must not block. It then waits on pipes and sockets, but never on files."""

    def __init__(self, reader: int, writer: int) -> None:
        self.bytes_written = 0
        self._reader = reader
        self._writer = writer
        self._unread = b""
        self._reads_left: float = float("inf")
        self._waiting = anyio.CancelScope()
        self._stopping = False

    async def read(self) -> bytes:
        """Empty at the end of the input. Raises anyio.EndOfStream once reading was stopped."""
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
        """Raises anyio.BrokenResourceError when the client is gone."""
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

    def stop_reading(self) -> None:
        self._stopping = True
        self._reads_left = min(self._reads_left, 1)  # for what has arrived already
        self._waiting.cancel()
