"""Binds the socket that a `--listen` URL names, and decides who may connect to it.

Whoever connects can run commands as this user. So over TCP, only a client with the bearer token
or the server's own user may.
"""

import hashlib
import hmac
import ipaddress
import os
import re
import socket
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import IPv6Address, ip_address
from pathlib import Path

from threadfork import limits
from threadfork.system.text import InvalidText, plain_text

_BROKER = "anon_inode:seccomp notify"


class ListenError(Exception):
    """Why the server cannot start, in one line."""


@dataclass(frozen=True, slots=True)
class Token:
    """The bearer token that a client must send. Only its digest is kept."""

    digest: bytes = field(repr=False)

    def admits(self, authorizations: Sequence[str]) -> bool:
        """Whether a request's Authorization headers are exactly one, with this token."""
        match [value.split(None, 1) for value in authorizations]:
            case [[scheme, shown]] if scheme.lower() == "bearer" and shown.isascii():
                return hmac.compare_digest(hashlib.sha256(shown.encode()).digest(), self.digest)
        return False


def token_from_file(path: str) -> Token:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.TOKEN_FILE_BYTES + 1)
    except OSError as error:
        raise ListenError(f"cannot read the token file {path}: {error.strerror}") from None
    if len(data) > limits.TOKEN_FILE_BYTES:
        raise ListenError(f"the token file {path} is over {limits.TOKEN_FILE_BYTES} bytes")
    try:
        text = plain_text(data, f"the token file {path}").strip()
    except InvalidText as error:
        raise ListenError(error.message) from None
    if not text:
        raise ListenError(f"the token file {path} is empty")
    if not (text.isascii() and text.isprintable()):  # no client could put it in a header
        raise ListenError(f"the token file {path} must hold one line of printable ASCII")
    return Token(hashlib.sha256(text.encode()).digest())


def token_from_digest(text: str) -> Token:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text.strip()):
        raise ListenError("--ws-token-sha256 must be 64 hexadecimal digits")
    if (digest := bytes.fromhex(text)) == hashlib.sha256().digest():
        raise ListenError("--ws-token-sha256 is the digest of an empty token")
    return Token(digest)


def can_identify_peers() -> bool:
    return os.path.exists("/proc/self/net/tcp")


def is_own_user(sock: socket.socket) -> bool:
    """Whether the peer is a process of this user's that no sandbox confines.

    The peer's socket must be found among the open files of such a process. A confined process can
    hide its socket, but only the sandbox's broker ever holds a copy, so brokers are skipped.
    """
    with suppress(OSError):
        ends = _address(sock.getpeername()), _address(sock.getsockname())
        if (inode := _own_socket(ends)) is not None:
            return any(
                f"socket:[{inode}]" in held and _BROKER not in held for held in _unconfined()
            )
    return False


def _own_socket(ends: tuple[str, str]) -> str | None:
    """The inode of this user's socket that has these two ends."""
    for table in ("/proc/self/net/tcp", "/proc/self/net/tcp6"):
        with suppress(FileNotFoundError), open(table) as rows:
            for _, local, remote, *_, user, _, inode in (
                row.split()[:10] for row in list(rows)[1:]
            ):
                if (_listed(local), _listed(remote)) == ends and inode != "0":
                    return inode if int(user) == os.geteuid() else None
    return None


def _unconfined() -> Iterator[set[str]]:
    """The open files of each process in our own user namespace, the newest process first."""
    ours = os.readlink("/proc/self/ns/user")
    for pid in sorted(filter(str.isdecimal, os.listdir("/proc")), key=int, reverse=True):
        with suppress(OSError):  # it has ended, or it is not ours to look at
            if os.readlink(f"/proc/{pid}/ns/user") == ours:
                yield {_target(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")}


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except FileNotFoundError:
        return ""


def _listed(text: str) -> str:
    """Parse an address in /proc/net/tcp, where each four bytes are in the machine's order."""
    host, _, port = text.partition(":")
    words = (int(host[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(host), 8))
    return _address((b"".join(words), int(port, 16)))


def _address(end: tuple[str | bytes, int]) -> str:
    host = ip_address(end[0])
    return f"{(isinstance(host, IPv6Address) and host.ipv4_mapped) or host}:{end[1]}"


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
