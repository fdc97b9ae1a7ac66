"""Parses a `--listen` URL, and binds the socket that it names."""

import ipaddress
import os
import re
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from threadfork.rpc.transports.guards import ListenError, Token, can_identify_peers

_TCP = re.compile(r"ws://(?:\[([^\]]+)\]|([\w.-]+)):(\d{1,5})/?", re.ASCII)
_DEFAULT_SOCKET = "app-server-control/app-server-control.sock"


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


@dataclass(frozen=True, slots=True)
class Listener:
    sock: socket.socket
    address: Tcp | Unix  # as bound
    token: Token | None


@contextmanager
def listen(address: Tcp | Unix, token: Token | None) -> Iterator[Listener]:
    """Bind and listen. Call it before any thread starts: it changes the umask for a moment."""
    with ExitStack() as stack:
        try:
            if isinstance(address, Tcp):
                sock = stack.enter_context(_bind_tcp(address, guarded=token is not None))
                address = Tcp(*sock.getsockname()[:2])
            else:
                sock = stack.enter_context(_bind_unix(address.path))
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ListenError(f"cannot listen on {address}: {reason}") from None
        sock.setblocking(False)
        yield Listener(sock, address, token)


def _bind_tcp(address: Tcp, *, guarded: bool) -> socket.socket:
    found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    family, *_, resolved = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not (guarded or ipaddress.ip_address(resolved[0]).is_loopback):
        raise ListenError(
            f"{address} is beyond loopback, so it needs --ws-token-file or --ws-token-sha256"
        )
    if not (guarded or can_identify_peers()):
        raise ListenError(
            f"this system cannot tell who connects to {address}, so it needs --ws-token-file or "
            "--ws-token-sha256; unix:// needs neither"
        )
    return socket.create_server(resolved, family=family)


@contextmanager
def _bind_unix(path: Path) -> Iterator[socket.socket]:
    _clear(path)
    with socket.socket(socket.AF_UNIX) as sock:
        umask = os.umask(0o077)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            os.umask(0o177)  # a chmod after the bind would leave a moment in which anyone connects
            sock.bind(str(path))
        finally:
            os.umask(umask)
        ours = path.lstat()
        try:
            sock.listen()
            yield sock
        finally:
            with suppress(OSError):
                if os.path.samestat(path.lstat(), ours):  # not a later server's
                    path.unlink()


def _clear(path: Path) -> None:
    """Remove the socket that a killed server left, and nothing else."""
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(path.lstat().st_mode):
        raise ListenError(f"{path} exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe, suppress(BlockingIOError):  # its queue is full
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except ConnectionRefusedError:
            path.unlink()
            return
    raise ListenError(f"another server is listening on {path}")
