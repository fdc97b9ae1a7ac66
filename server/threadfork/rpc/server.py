"""Runs the app server for one client on stdio, until its input ends or it is told to stop."""

import gc
import signal
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio

from threadfork.config.source import ConfigSource
from threadfork.ids import now_ms
from threadfork.rpc.connection import Connection
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.transports.stream import claim_stdio

_FAREWELL_SECONDS = 0.01  # for a client that only wanted the handshake to leave


async def serve_stdio(config: ConfigSource) -> None:
    """Answer `initialize` first, and only then load the rest of the server."""
    began_ms = now_ms()
    async with stdio_connection() as connection:
        await connection.greet(config)
        if await has_left(connection):
            return
        with importing():
            from threadfork.rpc.session import open_session, running
        async with running(config, began_ms) as manager:
            if session := await open_session(connection, manager):
                await session.serve()


@asynccontextmanager
async def stdio_connection() -> AsyncIterator[Connection]:
    """The connection on standard input and output. A signal to stop ends its input."""
    with claim_stdio() as transport:
        connection = Connection(transport, Outbox(transport))
        async with on_stop_signal(connection.stop), connection.writing():
            yield connection


async def has_left(connection: Connection) -> bool:
    """Write the reply to `initialize`, and see whether the client wanted no more than that."""
    with anyio.move_on_after(_FAREWELL_SECONDS):
        await connection.outbox.flushed()
        return not await connection.has_more()
    return False


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector, since imports make many objects and no garbage."""
    gc.disable()
    yield
    gc.freeze()  # no collection need visit the modules again, not even the one at exit
    gc.enable()


@asynccontextmanager
async def on_stop_signal(stop: Callable[[], None]) -> AsyncIterator[None]:
    """Call `stop` on SIGTERM, SIGINT or SIGHUP. Afterwards, ignore those signals."""

    async def watch(signals: AsyncIterator[signal.Signals]) -> None:
        async for _ in signals:
            stop()

    stoppers = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        stoppers.append(signal.SIGHUP)
    with anyio.open_signal_receiver(*stoppers) as signals:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch, signals)
            yield
            tasks.cancel_scope.cancel()
    for stopper in stoppers:  # clients send SIGTERM right after they end the input
        signal.signal(stopper, signal.SIG_IGN)
