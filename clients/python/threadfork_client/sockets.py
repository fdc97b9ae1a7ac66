"""Connects to a server that is listening."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import anyio
from anyio.abc import ByteStream

from threadfork_client import limits
from threadfork_client.callbacks import OnApproval
from threadfork_client.client import Client
from threadfork_client.errors import CannotConnect
from threadfork_client.handshake import greet, listening
from threadfork_client.session import OnNotice


@asynccontextmanager
async def connect(
    url: str,
    *,
    token: str | None = None,
    on_approval: OnApproval | None = None,
    on_notice: OnNotice | None = None,
) -> AsyncIterator[Client]:
    """Give a client of the server at `ws://HOST:PORT`, `wss://…` or `unix://PATH`.

    On leaving, the server and its running turns go on.
    """
    async with AsyncExitStack() as stack:
        try:
            with anyio.fail_after(limits.CONNECT_SECONDS):
                stream = await stack.enter_async_context(await _open(url, token))
            client = Client(stream, stream, on_approval, on_notice)
            await stack.enter_async_context(listening(client))
            with anyio.fail_after(limits.CONNECT_SECONDS):
                await greet(client)
        except (OSError, anyio.BrokenResourceError, anyio.EndOfStream) as error:
            raise CannotConnect(f"cannot connect to {url}: {_why(error)}") from None
        yield client


async def _open(url: str, token: str | None) -> ByteStream:
    if url.startswith(("ws://", "wss://")):
        from threadfork_client.websocket import open_websocket

        return await open_websocket(url, token)
    if url.startswith("unix://") and (path := url.removeprefix("unix://")):
        return await anyio.connect_unix(os.path.expanduser(path))  # noqa: ASYNC240
    raise CannotConnect(f"expected ws://HOST:PORT, wss://HOST:PORT or unix://PATH, not {url!r}")


def _why(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {limits.CONNECT_SECONDS} s"
    for cause in (error, error.__cause__):
        if isinstance(cause, OSError) and cause.strerror:
            return cause.strerror
    return str(error) or "the connection was closed"
