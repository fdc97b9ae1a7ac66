"""Runs the app server for many clients on a socket, until it is told to stop."""

import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.config.source import ConfigSource
from threadfork.ids import now_ms
from threadfork.rpc.connection import Connection
from threadfork.rpc.outbox import SocketOutbox
from threadfork.rpc.server import on_stop_signal
from threadfork.rpc.session import open_session, running
from threadfork.rpc.transports.listening import Listener, Token, is_own_user
from threadfork.rpc.transports.stream import LineTransport, Stream, Transport
from threadfork.rpc.transports.websocket import WebSocketTransport
from threadfork.threads.manager import ThreadManager

log = logging.getLogger(__name__)


async def serve_socket(config: ConfigSource, listener: Listener, ready: Callable[[], None]) -> None:
    await _SocketServer(listener).run(config, ready)


class _SocketServer:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._clients: set[SocketClient] = set()
        self._accepting = anyio.CancelScope()
        self._turns_stored = anyio.Event()

    async def run(self, config: ConfigSource, ready: Callable[[], None]) -> None:
        async with on_stop_signal(self._accepting.cancel), anyio.create_task_group() as deadline:
            async with anyio.create_task_group() as clients:
                async with running(config, now_ms()) as manager:
                    ready()
                    with self._accepting:
                        await self._admit(manager, clients)
                    deadline.start_soon(self._cut_stragglers)
                    for client in self._clients:
                        client.stop()
                    for client in list(self._clients):
                        await client.answered.wait()
                self._turns_stored.set()
            deadline.cancel_scope.cancel()

    async def _admit(self, manager: ThreadManager, clients: TaskGroup) -> None:
        while True:
            sock = await self._accept()
            if len(self._clients) >= limits.SOCKET_CLIENTS:
                log.warning("refused a client: %d are connected", len(self._clients))
                sock.close()
                continue
            client = SocketClient(sock, self._listener.token)
            self._clients.add(client)
            clients.start_soon(self._serve, client, manager)

    async def _accept(self) -> socket.socket:
        while True:
            await anyio.wait_readable(self._listener.sock)
            try:
                return self._listener.sock.accept()[0]
            except (BlockingIOError, ConnectionError):  # it left while it waited
                continue
            except OSError as error:  # out of descriptors, until some client leaves
                log.warning("cannot accept a client: %s", error.strerror)
                await anyio.sleep(limits.ACCEPT_RETRY_SECONDS)

    async def _serve(self, client: "SocketClient", manager: ThreadManager) -> None:
        try:
            async with client.connected() as connection:
                session = connection and await open_session(connection, manager)
                try:
                    if session:
                        await session.serve()
                finally:
                    client.answered.set()
                    if session and not self._accepting.cancel_called:
                        session.leave()
                if self._accepting.cancel_called:  # it has yet to hear how its turns ended
                    await self._turns_stored.wait()
        except Exception:  # our bug with one client must not end the others
            log.exception("a connection failed")
        finally:
            client.answered.set()
            self._clients.discard(client)

    async def _cut_stragglers(self) -> None:
        await anyio.sleep(limits.SHUTDOWN_FLUSH_SECONDS)
        for client in self._clients:
            client.cut()


class SocketClient:
    """One accepted socket, from its first byte to its last."""

    def __init__(self, sock: socket.socket, token: Token | None) -> None:
        self.answered = anyio.Event()  # it will ask nothing more of the manager
        self._socket = sock
        self._token = token
        self._stream = Stream(sock.fileno(), sock.fileno())
        self._connection: Connection | None = None

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Connection | None]:
        """The client's connection; None for a probe, a refused handshake or a silent client."""
        with self._socket:
            transport = None
            with suppress(OSError, anyio.EndOfStream, anyio.BrokenResourceError):
                transport = await self._greet()
            if transport is None:
                yield None
            else:
                outbox = SocketOutbox(transport, self.cut)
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
        """Whether the peer is this user. A Unix socket's mode and the sandbox see to that."""
        return self._socket.family == socket.AF_UNIX or is_own_user(self._socket)

    async def _hang_up(self, transport: Transport | None) -> None:
        """Close, and drain the input: unread input causes a reset, which loses our last reply."""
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
