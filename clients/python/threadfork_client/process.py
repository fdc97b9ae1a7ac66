"""Starts a server as a child process."""

import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version

import anyio

from threadfork_client.client import Client
from threadfork_protocol import methods
from threadfork_protocol.session import ClientInfo, InitializeCapabilities, InitializeParams

_EXIT_SECONDS = 10


@asynccontextmanager
async def spawn(
    *,
    home: str | os.PathLike[str] | None = None,
    config: Sequence[str] = (),
    command: Sequence[str] | None = None,
    env: Mapping[str, str] | None = None,
) -> AsyncIterator[Client]:
    """Run a server, and give a client that has made the handshake.

    `config` holds `key=value` overrides. `command` defaults to the threadfork that is installed
    beside this package, and `env` is added to this process's environment. On leaving, the server
    stores its running turns as interrupted and exits.
    """
    argv = [*(command or (sys.executable, "-P", "-m", "threadfork")), "app-server"]
    argv += ["--home", os.fspath(home)] if home else []
    argv += [word for setting in config for word in ("-c", setting)]
    process = await anyio.open_process(argv, stderr=None, env={**os.environ, **(env or {})})
    assert process.stdin
    assert process.stdout
    client, failure = Client(process.stdout, process.stdin), None
    async with process, anyio.create_task_group() as tasks:
        tasks.start_soon(client._listen)
        try:
            info = ClientInfo(name="threadfork_client", version=version("threadfork"))
            capabilities = InitializeCapabilities(experimental_api=True, fork_api=True)
            hello = InitializeParams(client_info=info, capabilities=capabilities)
            await client.request(methods.INITIALIZE, hello)
            yield client
        except Exception as error:
            failure = error  # raised below, so that the task group does not wrap it
        finally:
            with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                with suppress(OSError, anyio.BrokenResourceError):
                    await process.stdin.aclose()
                await process.wait()
            if process.returncode is None:
                process.kill()
            tasks.cancel_scope.cancel()
    if failure:
        raise failure
