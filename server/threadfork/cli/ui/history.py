"""The file of messages that the chat's arrow keys bring back. It holds no secret."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import FileHistory

from threadfork import limits
from threadfork.config.secrecy import looks_secret, redacted, without_secrets
from threadfork.system import disk


class History(FileHistory):
    """A private file of bounded size. The chat works on if it cannot be read or written."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path = path

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            if self._path.stat().st_size > limits.CLI_HISTORY_BYTES:
                newer = self._path.read_bytes()[-limits.CLI_HISTORY_BYTES // 2 :]
                disk.create(self._path, b"".join(newer.partition(b"\n#")[1:]))
            return super().load_history_strings()
        return ()

    def store_string(self, string: str) -> None:
        if len(string) <= limits.CLI_HISTORY_BYTES // 64 and not _holds_a_secret(string):
            with suppress(OSError):
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
                super().store_string(string)


def _holds_a_secret(text: str) -> bool:
    known = [value for name, value in os.environ.items() if looks_secret(name, value)]
    return looks_secret("", text) or text != redacted(without_secrets(text, is_shell=True), known)
