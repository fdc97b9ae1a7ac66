"""Puts the parts of the thread manager together, and takes them down in order."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from threadfork.config.source import ConfigSource
from threadfork.providers.registry import Providers
from threadfork.store.store import Store
from threadfork.threads.audience import Audience, Client
from threadfork.threads.editing import Editor
from threadfork.threads.equipment import Equipment
from threadfork.threads.errands import Errands
from threadfork.threads.lanes import Lanes
from threadfork.threads.launching import Launcher
from threadfork.threads.live import LiveThreads
from threadfork.threads.opening import Opener
from threadfork.threads.questions import Questions
from threadfork.threads.reading import Reader
from threadfork.threads.running import Stage
from threadfork.threads.turns import Turns
from threadfork.threads.unloading import Unloader
from threadfork.tools.mcp import McpLease, McpPool


@dataclass(frozen=True, slots=True)
class Manager:
    """A call that names a thread must be made inside that thread's lane."""

    config: ConfigSource
    store: Store
    audience: Audience
    questions: Questions
    threads: LiveThreads
    lanes: Lanes
    opener: Opener
    reader: Reader
    editor: Editor
    turns: Turns
    errands: Errands
    unloader: Unloader
    mcp: McpLease  # for questions that name no thread
    tasks: TaskGroup  # for work that outlives its request; it is cancelled on exit

    def disconnect(self, client: Client) -> None:
        """Its running turns go on, and their threads are unloaded afterwards."""
        client.closed.set()
        self.questions.forget(client)
        for thread_id in self.audience.leave(client):
            self.unloader.review(thread_id, by_choice=False)


@asynccontextmanager
async def open_manager(config: ConfigSource) -> AsyncIterator[Manager]:
    """On leaving, running turns are stored as interrupted."""
    audience, lanes, providers = Audience(), Lanes(), Providers()
    with closing(Store(config.home)) as store:
        async with anyio.create_task_group() as tasks:
            questions, mcp = Questions(audience), McpPool(tasks)
            threads = LiveThreads(store, audience, lambda: Equipment(config, tasks, mcp))
            launcher = Launcher(
                Stage(store, audience, threads, questions), config, providers, tasks
            )
            yield Manager(
                config,
                store,
                audience,
                questions,
                threads,
                lanes,
                Opener(store, config, audience, threads, questions),
                Reader(store, threads),
                Editor(store, audience, threads),
                Turns(config, audience, threads, launcher),
                Errands(config, threads, launcher),
                Unloader(config, audience, threads, lanes, tasks),
                mcp.lease(),
                tasks,
            )
            tasks.cancel_scope.cancel()
        await providers.close()
