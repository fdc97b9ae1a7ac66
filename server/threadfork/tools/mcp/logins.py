"""Where the OAuth tokens of remote MCP servers are kept: in the home, which sandboxes hide."""

import hashlib
from contextlib import suppress
from pathlib import Path

from threadfork import jsontext
from threadfork.jsontext import JsonObject
from threadfork.system import disk


class LoginFile:
    """One server's tokens and registration. They are for its URL, so no other address gets them."""

    def __init__(self, home: Path, name: str, url: str) -> None:
        digest = hashlib.sha256(jsontext.dumps([name, url])).hexdigest()[:32]
        self._path = home / "mcp-logins" / f"{digest}.json"

    def read(self) -> JsonObject:
        """What is stored. Empty if the user has not logged in, or the file is damaged."""
        with suppress(OSError, ValueError):
            if isinstance(stored := jsontext.loads(self._path.read_bytes()), dict):
                return stored
        return {}

    def write(self, values: JsonObject) -> None:
        disk.create(self._path, jsontext.dumps(values))

    def remove(self) -> None:
        disk.remove(self._path)
