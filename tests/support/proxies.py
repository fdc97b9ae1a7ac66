"""A stand-in for a proxy, on loopback. It forwards nothing."""

from contextlib import asynccontextmanager, suppress

import anyio

SOCKS_CONNECTED = b"\5\0\0\1" + bytes(6)


@asynccontextmanager
async def answering(*replies):
    """A server that sends each reply after it has been sent something."""

    async def serve(stream):
        async with stream:
            with suppress(anyio.EndOfStream, anyio.BrokenResourceError):
                for reply in replies:
                    await stream.receive()
                    await stream.send(reply)
                await stream.send_eof()
                async for _ in stream:
                    pass

    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, serve)
        yield f"127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
        tasks.cancel_scope.cancel()
