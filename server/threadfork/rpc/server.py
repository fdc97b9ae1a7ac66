"""Runs the app server until its input ends or it is told to stop."""

import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from threadfork.config.source import ConfigSource
from threadfork.rpc.connection import Connection
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.stdio import claim_stdio
from threadfork.threads.manager import open_manager


async def serve_stdio(config: ConfigSource) -> None:
    with claim_stdio() as transport:
        connection = Connection(transport, Outbox(transport))
        async with (
            on_stop_signal(connection.stop),
            connection.writing(),
            open_manager(config) as manager,
        ):
            await connection.serve(manager)


@asynccontextmanager
async def on_stop_signal(stop: Callable[[], None]) -> AsyncIterator[None]:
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
