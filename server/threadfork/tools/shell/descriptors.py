"""Our end of a process's pipe or terminal."""

import errno
import fcntl
import os
import struct
import termios
from dataclasses import dataclass

import anyio

from threadfork import limits


@dataclass(frozen=True, slots=True)
class Size:
    rows: int = 24
    columns: int = 80


class End:
    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor = descriptor
        self._closed = False
        self._writing = anyio.Lock()

    async def readable(self) -> None:
        await anyio.wait_readable(self._descriptor)

    def read(self) -> bytes | None:
        """Read what is there. Returns None if there is nothing yet, and no bytes at the end."""
        try:
            return os.read(self._descriptor, limits.COMMAND_READ_BYTES)
        except BlockingIOError:
            return None
        except OSError as error:
            if error.errno == errno.EIO:  # how a terminal ends on Linux
                return b""
            raise

    async def write(self, data: bytes) -> bool:
        """Write the data. Returns False if nothing reads it any more."""
        left = memoryview(data)
        async with self._writing:
            while left and not self._closed:
                try:
                    await anyio.wait_writable(self._descriptor)
                    if not self._closed:
                        left = left[os.write(self._descriptor, left) :]
                except BlockingIOError:
                    continue
                except (OSError, anyio.ClosedResourceError):
                    break
        return not left

    def resize(self, size: Size) -> None:
        if not self._closed:
            window = struct.pack("HHHH", size.rows, size.columns, 0, 0)
            fcntl.ioctl(self._descriptor, termios.TIOCSWINSZ, window)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            anyio.notify_closing(self._descriptor)
            os.close(self._descriptor)
