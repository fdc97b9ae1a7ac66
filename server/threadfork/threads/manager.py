"""Puts the parts of the thread manager together, and takes them down in order."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup

from threadfork.config.source import ConfigSource
from threadfork.providers.registry import Providers
from threadfork.refusal import Refusal
from threadfork.store.store import Store
from threadfork.threads.audience import Audience, Client
from threadfork.threads.blocking import Crew, blocking
from threadfork.threads.configuring import Configurer
from threadfork.threads.equipment import Equipment
from threadfork.threads.lanes import Lanes
from threadfork.threads.launching import Launcher
from threadfork.threads.live import LiveThreads
from threadfork.threads.opening import Opener
from threadfork.threads.questions import Questions
from threadfork.threads.reading import Reader
from threadfork.threads.running import Stage
from threadfork.threads.surroundings import Scout
from threadfork.threads.turns import Turns
from threadfork.threads.unloading import Unloader
from threadfork.tools.mcp import McpPool
from threadfork.workspaces.service import Workspaces

if TYPE_CHECKING:
    from threadfork.threads.deleting import Deleter
    from threadfork.threads.editing import Editor
    from threadfork.threads.errands import Errands
    from threadfork.threads.forking import Forker
    from threadfork.threads.merging import Merger


class Manager:
    """A call that names a thread must be made inside that thread's lane.

    The parts that a first turn does not need are imported when they are first used.
    """

    def __init__(
        self, config: ConfigSource, store: Store, providers: Providers, tasks: TaskGroup
    ) -> None:
        self.config = config
        self.store = store
        self.tasks = tasks  # for work that outlives its request; it is cancelled on exit
        self.workspaces = workspaces = Workspaces(config.home, store.has_file)
        self.audience = audience = Audience()
        self.questions = Questions(audience)
        self.lanes = Lanes()
        pool = McpPool(tasks)
        self.mcp = pool.lease()  # for questions that name no thread
        self.threads = threads = LiveThreads(
            store,
            Configurer(config, workspaces),
            audience,
            lambda: Equipment(workspaces, tasks, pool),
        )
        stage = Stage(store, audience, threads, self.questions, Crew())
        self._launcher = Launcher(stage, Scout(store, workspaces), providers, tasks)
        self.opener = Opener(store, audience, threads, self.questions)
        self.reader = Reader(store, threads)
        self.turns = Turns(audience, threads, self._launcher)
        self.unloader = Unloader(config, audience, threads, self.lanes, tasks)

    @cached_property
    def forker(self) -> "Forker":
        from threadfork.threads.forking import Forker

        return Forker(self.store, self.workspaces, self.audience, self.threads, self.opener)

    @cached_property
    def editor(self) -> "Editor":
        from threadfork.threads.editing import Editor

        return Editor(self.store, self.audience, self.threads, self.forker)

    @cached_property
    def deleter(self) -> "Deleter":
        from threadfork.threads.deleting import Deleter

        return Deleter(self.store, self.audience, self.threads)

    @cached_property
    def merger(self) -> "Merger":
        from threadfork.threads.merging import Merger

        return Merger(self.store, self.workspaces, self.audience, self.threads)

    @cached_property
    def errands(self) -> "Errands":
        from threadfork.threads.errands import Errands

        return Errands(self.threads, self._launcher)

    async def attend(self) -> None:
        """What the server does unasked, until cancelled. No request has to wait for it."""
        from threadfork.threads.erasure import tidy
        from threadfork.threads.neighbours import Neighbours

        neighbours = Neighbours(self.store, self.workspaces, self.audience, self.threads)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(neighbours.follow)
            for chore in (self.store.catch_up, partial(tidy, self.store)):
                with suppress(Refusal):  # the request that meets the same trouble reports it
                    await blocking(chore)

    def disconnect(self, client: Client) -> None:
        """Its running turns go on, and their threads are unloaded afterwards."""
        client.closed.set()
        self.questions.forget(client)
        for thread_id in self.audience.leave(client):
            self.unloader.review(thread_id, by_choice=False)


@asynccontextmanager
async def open_manager(config: ConfigSource, began_ms: int) -> AsyncIterator[Manager]:
    """On leaving, running turns are stored as interrupted."""
    providers = Providers()
    with closing(Store(config.home)) as store:
        async with anyio.create_task_group() as tasks:
            manager = Manager(config, store, providers, tasks)
            store.bulletin.follow(began_ms)
            with suppress(OSError, Refusal):  # before any request; it is one listing if all is well
                manager.workspaces.recover()
            yield manager
            store.catalog.stopping = True
            tasks.cancel_scope.cancel()
        store.catalog.stopping = False
        await manager.threads.close()
        await providers.close()
