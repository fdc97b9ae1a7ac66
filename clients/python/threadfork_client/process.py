"""Starts a server as a child process."""

import os
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import IO, Any

import anyio

from threadfork_client import limits
from threadfork_client.callbacks import OnApproval
from threadfork_client.client import Client
from threadfork_client.errors import CannotConnect
from threadfork_client.handshake import greet, listening
from threadfork_client.session import OnNotice


@asynccontextmanager
async def spawn(
    *,
    home: str | os.PathLike[str] | None = None,
    config: str | Sequence[str] = (),
    command: str | os.PathLike[str] | Sequence[str] | None = None,
    env: Mapping[str, str] | None = None,
    stderr: IO[Any] | None = None,
    on_approval: OnApproval | None = None,
    on_notice: OnNotice | None = None,
) -> AsyncIterator[Client]:
    """Run a server, and give a client that has made the handshake.

    `config` holds `key=value` overrides. `command` is a program, or a list of it and its
    arguments; by default, the threadfork that is installed beside this package. `env` is added to
    this process's environment. On leaving, the server stores its running turns as interrupted and
    exits.
    """
    if isinstance(config, Mapping):
        raise TypeError('config is a list of text, such as ["model=gpt-5"]')
    if isinstance(command, str | os.PathLike):
        command = [os.fspath(command)]
    overrides = [config] if isinstance(config, str) else config
    argv = [*(command or (sys.executable, "-P", "-m", "threadfork")), "app-server"]
    argv += ["--home", os.fspath(home)] if home else []
    argv += [word for setting in overrides for word in ("-c", setting)]
    # In a session of its own, Ctrl-C does not reach it. It ends with its input, however we end.
    try:
        process = await anyio.open_process(
            argv, stderr=stderr, env={**os.environ, **(env or {})}, start_new_session=True
        )
    except OSError as error:
        raise CannotConnect(f"cannot start {argv[0]}: {error.strerror}") from None
    assert process.stdin
    assert process.stdout
    client = Client(process.stdout, process.stdin, on_approval, on_notice)
    async with process, listening(client):
        try:
            await greet(client)
            yield client
        finally:
            with anyio.move_on_after(limits.EXIT_SECONDS, shield=True):
                with suppress(OSError, anyio.BrokenResourceError):
                    await process.stdin.aclose()
                await process.wait()
            if process.returncode is None:
                process.kill()
