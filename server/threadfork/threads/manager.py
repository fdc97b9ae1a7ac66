"""Puts the parts of the thread manager together, and takes them down in order."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

import anyio

from threadfork.config.source import ConfigSource
from threadfork.providers.registry import Providers
from threadfork.store.store import Store
from threadfork.threads.audience import Audience
from threadfork.threads.editing import Editor
from threadfork.threads.lanes import Lanes
from threadfork.threads.live import LiveThreads
from threadfork.threads.opening import Opener
from threadfork.threads.reading import Reader
from threadfork.threads.turns import Turns


@dataclass(frozen=True, slots=True)
class Manager:
    """A call that names a thread must be made inside that thread's lane."""

    config: ConfigSource
    audience: Audience
    lanes: Lanes
    opener: Opener
    reader: Reader
    editor: Editor
    turns: Turns


@asynccontextmanager
async def open_manager(config: ConfigSource) -> AsyncIterator[Manager]:
    """On leaving, running turns are stored as interrupted."""
    audience, providers = Audience(), Providers()
    with closing(Store(config.home)) as store:
        threads = LiveThreads(store, audience)
        async with anyio.create_task_group() as tasks:
            yield Manager(
                config,
                audience,
                Lanes(),
                Opener(store, config, audience, threads),
                Reader(store, threads),
                Editor(store, audience, threads),
                Turns(store, config, audience, threads, providers, tasks),
            )
            tasks.cancel_scope.cancel()
        await providers.close()
