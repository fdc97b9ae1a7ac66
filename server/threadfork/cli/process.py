"""Sets the process up to be a server. It does not need click, which is slow to import."""

import gc
import logging
import signal
import sys
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from threadfork import limits
from threadfork.config.toml_file import ConfigError

if TYPE_CHECKING:
    from threadfork.acp.commands import Command
    from threadfork.config.source import ConfigSource


def begin() -> None:
    """Set up signals and logging. Call it before the slow imports, which come late for that."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until there is something to save
    logging.basicConfig(format="threadfork: %(message)s", level=logging.WARNING)
    gc.disable()  # until the imports are done: they make many objects and no garbage


def check(config: "ConfigSource") -> None:
    """Log a config that is not valid, and exit if `--strict-config` was given."""
    try:
        config.load()
    except ConfigError as error:  # an editor shows the warning; a terminal needs this
        logging.error("%s", error.message)
        if config.flags.get("strict_config"):
            sys.exit(1)


def serve_stdio(config: "ConfigSource") -> None:
    from threadfork.rpc import server

    check(config)
    run(server.serve_stdio, config)


def serve_acp(config: "ConfigSource") -> None:
    from threadfork.acp import server

    run(server.serve_stdio, config, _run_slash_command)


async def _run_slash_command(command: "Command") -> None:
    from threadfork.cli.editor_chat import run_command  # loads the client and the chat

    await run_command(command)


def run(serve: Callable[..., Awaitable[None]], *args: object) -> None:
    """Run `serve` on an event loop."""
    import anyio

    threading.stack_size(limits.WORKER_STACK_BYTES)
    # A history is many objects and no cycle. A collection holds up every request, so the young
    # ones are small, and the full one is rare.
    gc.set_threshold(2000, 0, 100)
    gc.freeze()
    gc.enable()
    anyio.run(serve, *args)
