"""Binds the listening socket. Whoever can connect to it can run commands as this user."""

import ipaddress
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from threadfork.rpc.addresses import ListenError, Tcp, Unix
from threadfork.rpc.peer_identity import can_identify_peers
from threadfork.rpc.tokens import Token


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
