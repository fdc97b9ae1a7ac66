"""A program in a tmux server of its own, seen as its user sees it."""

import subprocess
import tempfile
import time

from tests.support.model import PATIENCE

_POLL_SECONDS = 0.05


class Terminal:
    def __init__(self, argv, env, cwd):
        # Not under tmp_path, whose name can be too long for a socket.
        self._folder = tempfile.TemporaryDirectory(prefix="tmux-")
        self._env = env | {"LANG": "C.UTF-8"}
        size = ("-x", "140", "-y", "60")
        self._tmux(
            *("set", "-g", "remain-on-exit", "on", ";"),  # so that a failure shows its last words
            *("new-session", "-d", *size, "-c", str(cwd), *argv),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._tmux("kill-server")
        self._folder.cleanup()

    def _tmux(self, *args):
        argv = ["tmux", "-S", f"{self._folder.name}/socket", "-f", "/dev/null", *args]
        return subprocess.check_output(argv, env=self._env, encoding="utf-8", timeout=PATIENCE)

    @property
    def screen(self):
        return self._tmux("capture-pane", "-p", "-J")

    def await_screen(self, holds, what):
        deadline = time.monotonic() + PATIENCE
        while not holds(screen := self.screen):
            assert "Pane is dead" not in screen, f"the program ended before {what}:\n{screen}"
            assert time.monotonic() < deadline, f"the screen never showed {what}:\n{screen}"
            time.sleep(_POLL_SECONDS)
        return screen

    def await_text(self, *texts):
        return self.await_screen(lambda screen: all(text in screen for text in texts), texts)

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def paste(self, text):
        """A bracketed paste. Keys typed at a machine's speed make the next Enter a new line."""
        self._tmux("set-buffer", "--", text, ";", "paste-buffer", "-p")
