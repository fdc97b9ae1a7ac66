"""Puts the parts of the thread manager together, and takes them down in order."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from threadfork.config.source import ConfigSource
from threadfork.providers.registry import Providers
from threadfork.refusal import Refusal
from threadfork.store.store import Store
from threadfork.threads.audience import Audience, Client
from threadfork.threads.blocking import Crew, blocking
from threadfork.threads.deleting import Deleter
from threadfork.threads.editing import Editor
from threadfork.threads.equipment import Equipment
from threadfork.threads.erasure import tidy
from threadfork.threads.errands import Errands
from threadfork.threads.forking import Forker
from threadfork.threads.lanes import Lanes
from threadfork.threads.launching import Launcher
from threadfork.threads.live import LiveThreads
from threadfork.threads.merging import Merger
from threadfork.threads.neighbours import Neighbours
from threadfork.threads.opening import Opener
from threadfork.threads.questions import Questions
from threadfork.threads.reading import Reader
from threadfork.threads.running import Stage
from threadfork.threads.surroundings import Scout
from threadfork.threads.turns import Turns
from threadfork.threads.unloading import Unloader
from threadfork.tools.mcp import McpLease, McpPool
from threadfork.values import frozen
from threadfork.workspaces.service import Workspaces


@frozen
class Manager:
    """A call that names a thread must be made inside that thread's lane."""

    config: ConfigSource
    store: Store
    workspaces: Workspaces
    audience: Audience
    questions: Questions
    threads: LiveThreads
    lanes: Lanes
    opener: Opener
    forker: Forker
    reader: Reader
    editor: Editor
    deleter: Deleter
    merger: Merger
    neighbours: Neighbours
    turns: Turns
    errands: Errands
    unloader: Unloader
    mcp: McpLease  # for questions that name no thread
    tasks: TaskGroup  # for work that outlives its request; it is cancelled on exit

    async def attend(self) -> None:
        """What the server does unasked, until cancelled. No request has to wait for it."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.neighbours.follow)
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
    audience, lanes, providers = Audience(), Lanes(), Providers()
    with closing(Store(config.home)) as store:
        async with anyio.create_task_group() as tasks:
            workspaces = Workspaces(config.home, store.has_file)
            store.bulletin.follow(began_ms)
            with suppress(OSError, Refusal):  # before any request; it is one listing if all is well
                workspaces.recover()
            questions, mcp = Questions(audience), McpPool(tasks)
            threads = LiveThreads(
                store, workspaces, audience, lambda: Equipment(config, tasks, mcp)
            )
            launcher = Launcher(
                Stage(store, audience, threads, questions, Crew()),
                Scout(store, workspaces, config),
                providers,
                tasks,
            )
            opener = Opener(store, config, audience, threads, questions)
            forker = Forker(store, workspaces, config, audience, threads, opener)
            manager = Manager(
                config,
                store,
                workspaces,
                audience,
                questions,
                threads,
                lanes,
                opener,
                forker,
                Reader(store, threads),
                Editor(store, audience, threads, forker),
                Deleter(store, audience, threads),
                Merger(store, workspaces, audience, threads),
                Neighbours(store, workspaces, audience, threads),
                Turns(config, audience, threads, launcher),
                Errands(config, threads, launcher),
                Unloader(config, audience, threads, lanes, tasks),
                mcp.lease(),
                tasks,
            )
            yield manager
            store.catalog.stopping = True
            tasks.cancel_scope.cancel()
        store.catalog.stopping = False
        await threads.close()
        await providers.close()
