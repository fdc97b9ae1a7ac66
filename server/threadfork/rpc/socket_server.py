"""Runs the app server for many clients, until it is told to stop."""

import logging
import socket
from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.config.source import ConfigSource
from threadfork.ids import now_ms
from threadfork.rpc.listener import Listener
from threadfork.rpc.server import on_stop_signal, running
from threadfork.rpc.socket_client import SocketClient
from threadfork.threads.manager import Manager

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

    async def _admit(self, manager: Manager, clients: TaskGroup) -> None:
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

    async def _serve(self, client: SocketClient, manager: Manager) -> None:
        try:
            async with client.connected() as connection:
                try:
                    if connection:
                        await connection.serve(manager)
                finally:
                    client.answered.set()
                    if connection and not self._accepting.cancel_called:
                        connection.leave(manager)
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
