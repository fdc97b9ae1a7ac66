"""The life of a client on a pair of streams."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import anyio

from threadfork_client.client import Client
from threadfork_protocol import methods
from threadfork_protocol.session import ClientInfo, InitializeCapabilities, InitializeParams


@asynccontextmanager
async def listening(client: Client) -> AsyncIterator[None]:
    """The reader outlives a cancellation from outside, so that the body can still clean up."""
    reader, failure = anyio.CancelScope(shield=True), None

    async def listen() -> None:
        with reader:
            await client._listen()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(listen)
        try:
            yield
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:
            failure = error  # raised below, so that the task group does not wrap it
        finally:
            reader.cancel()
    if failure:
        raise failure


async def greet(client: Client) -> None:
    info = ClientInfo(name="threadfork_client", version=version("threadfork"))
    capabilities = InitializeCapabilities(experimental_api=True, fork_api=True)
    hello = InitializeParams(client_info=info, capabilities=capabilities)
    await client.request(methods.INITIALIZE, hello)
