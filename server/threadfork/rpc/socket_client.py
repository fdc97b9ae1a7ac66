"""One accepted socket, from its first byte to its last."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from threadfork import limits
from threadfork.rpc.connection import Connection
from threadfork.rpc.lines import LineTransport
from threadfork.rpc.peer_identity import is_own_user
from threadfork.rpc.socket_outbox import SocketOutbox
from threadfork.rpc.stream import Stream
from threadfork.rpc.tokens import Token
from threadfork.rpc.transport import Transport
from threadfork.rpc.websocket import WebSocketTransport


class SocketClient:
    def __init__(self, sock: socket.socket, token: Token | None) -> None:
        self.answered = anyio.Event()  # it will ask nothing more of the manager
        self._socket = sock
        self._token = token
        self._stream = Stream(sock.fileno(), sock.fileno())
        self._connection: Connection | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Connection | None]:
        """None for a probe, a refused handshake, or a client that left without a word."""
        with self._socket:
            transport = None
            with suppress(OSError, anyio.EndOfStream, anyio.BrokenResourceError):
                transport = await self._greet()
            if transport is None:
                yield None
            else:
                outbox = SocketOutbox(transport, self._stream, self.cut)
                self._connection = Connection(transport, outbox)
                async with self._connection.writing():
                    yield self._connection
            await self._hang_up(transport)

    def stop(self) -> None:
        self._stream.stop_reading()
        if self._connection:
            self._connection.stop()

    def cut(self) -> None:
        """End every read and write, those that wait included."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    async def _greet(self) -> Transport | None:
        self._socket.setblocking(False)
        if self._socket.family != socket.AF_UNIX:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        elif not (await self._stream.peek()).startswith(b"G"):  # of GET; no JSON starts so
            return LineTransport(self._stream)
        websocket = WebSocketTransport(self._stream)
        return websocket if await websocket.accept(self._token, self._is_own_user) else None

    def _is_own_user(self) -> bool:
        """A Unix socket's mode lets nobody else in, and the sandbox lets no command reach it."""
        return self._socket.family == socket.AF_UNIX or is_own_user(self._socket)

    async def _hang_up(self, transport: Transport | None) -> None:
        """Closing with input unread resets the connection, and the client loses our last words."""
        with (
            anyio.move_on_after(limits.SOCKET_LINGER_SECONDS),
            suppress(OSError, anyio.BrokenResourceError),
        ):
            if isinstance(transport, WebSocketTransport):
                await transport.close()
            self._socket.shutdown(socket.SHUT_WR)
            rest = Stream(self._socket.fileno(), self._socket.fileno())
            while await rest.read():
                pass
