"""What a `--listen` URL means."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

_TCP = re.compile(r"ws://(?:\[([^\]]+)\]|([\w.-]+)):(\d{1,5})/?", re.ASCII)
_DEFAULT_SOCKET = "app-server-control/app-server-control.sock"


class ListenError(Exception):
    """Why the server cannot start, in one line."""


@dataclass(frozen=True, slots=True)
class Stdio:
    pass


@dataclass(frozen=True, slots=True)
class Tcp:
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"ws://{host}:{self.port}"


@dataclass(frozen=True, slots=True)
class Unix:
    path: Path

    def __str__(self) -> str:
        return f"unix://{self.path}"


def parse_address(url: str, home: Path) -> Stdio | Tcp | Unix:
    if url == "stdio://":
        return Stdio()
    if url == "unix://":
        return Unix(_default_folder(home) / _DEFAULT_SOCKET)
    if url.startswith("unix://"):
        return Unix(_absolute(url.removeprefix("unix://")))
    if (match := _TCP.fullmatch(url)) and int(match[3]) < 2**16:
        return Tcp(match[1] or match[2], int(match[3]))
    raise ListenError(f"--listen takes stdio://, ws://HOST:PORT or unix://[PATH], not {url!r}")


def _default_folder(home: Path) -> Path:
    """The default socket's folder: $CODEX_HOME, where clients look, if the home is in it."""
    codex_home = os.environ.get("CODEX_HOME")
    return home.parent if codex_home and home.parent == _absolute(codex_home) else home


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
