"""`threadfork` on a real pseudo-terminal, and the screen that its output makes."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pyte

from tests.support.model import PATIENCE
from tests.support.servers import THREADFORK

# A session's first terminal becomes its controlling one, whose Ctrl-C is a signal.
ON_ITS_TERMINAL = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0']
ESC, UP, CTRL_C, CTRL_D = "\x1b", "\x1b[A", "\x03", "\x04"


class Terminal:
    def __init__(self, site, *args, screen=None, env=None):
        self.screen = screen or pyte.Screen(160, 200)
        rows, columns = self.screen.lines, self.screen.columns
        self._near, self._far = pty.openpty()
        fcntl.ioctl(self._far, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self._unread = self.everything = b""
        self._emulator = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            [*ON_ITS_TERMINAL, os.ttyname(self._far), THREADFORK, *args],
            env=site.env | {"TERM": "xterm", "LANG": "C.UTF-8"} | (env or {}),
            cwd=site.project,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._near)
        os.close(self._far)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._near)[3] & termios.ECHO)

    @property
    def text(self):
        """What is on the screen now."""
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        lines = ("".join(row[x].data for x in range(max(row, default=-1) + 1)) for row in rows)
        return "\n".join(line.rstrip() for line in lines).rstrip()

    def type(self, keys):
        os.write(self._near, keys.encode(errors="surrogateescape"))

    def shows(self, pattern):
        """Wait for this to be written, after what was last waited for. Colours are passed over."""
        while True:
            self._unread = re.sub(rb"\x1b\[[0-9;?]*[A-Za-z]", b"", self._unread)
            if found := re.search(pattern.encode(), self._unread):
                self._unread = self._unread[found.end() :]
                return found[0].decode()
            self._read(pattern)

    def has(self, pattern):
        """Wait until this is on the screen."""
        while not (found := re.search(pattern, self.text)):
            self._read(pattern)
        return found[0]

    def rests(self, after=""):
        """Wait until the chat has shown this, and its prompt is empty with no turn running."""
        return self.has(rf"(?:{after})(?:(?!Esc stops|↳)[\s\S])*\n\n\S*>\n+.* · .*\Z")

    def enter(self, line, outcome=""):
        """Send a line to a chat at rest, and wait until it is at rest again."""
        self.type(f"{line}\r")
        return self.rests(rf"> {re.escape(line)}\n[\s\S]*?(?:{outcome})")

    def _read(self, awaited):
        assert select.select([self._near], [], [], PATIENCE)[0], f"no {awaited} in:\n{self.text}"
        data = os.read(self._near, 65536)
        self._unread += data
        self.everything += data
        self._emulator.feed(data)
