"""Tells this server's clients what other servers do to the threads of the same home.

It also answers those servers, when one wants a thread or follows a turn.
"""

import logging
import threading
from contextlib import suppress
from importlib import import_module

import anyio

from threadfork import limits
from threadfork.refusal import Refusal
from threadfork.store.change_log import Kind
from threadfork.threads import events
from threadfork.threads.blocking import blocking
from threadfork.threads.following import Following
from threadfork.threads.services import Services

log = logging.getLogger(__name__)


class PeerWatcher:
    def __init__(self, services: Services, following: Following) -> None:
        self._services = services
        self._following = following
        self._store = services.store
        self._subscriptions = services.subscriptions
        self._threads = services.threads
        self._in_order = anyio.Lock(fast_acquire=True)
        self._active: set[str] = set()  # the threads that clients were told are running elsewhere

    async def follow(self) -> None:
        """Runs until cancelled. It begins with all that was posted since the server started."""
        stop = threading.Event()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._watch, stop)
            try:
                while True:  # also for a watch that cannot start, or whose folder is replaced
                    await self._relay()
                    await self._notice_deaths()
                    await anyio.sleep(limits.CHANGE_LOG_TICK_SECONDS)
            finally:
                stop.set()

    async def _watch(self, stop: threading.Event) -> None:
        try:
            while not (folder := self._store.change_log.folder()):  # noqa: ASYNC110
                await anyio.sleep(limits.CHANGE_LOG_TICK_SECONDS)
            watchfiles = await anyio.to_thread.run_sync(import_module, "watchfiles")
            async for _ in watchfiles.awatch(
                folder,
                watch_filter=None,
                debounce=limits.WATCH_BATCH_MS,
                step=limits.WATCH_STEP_MS,
                stop_event=stop,
                recursive=False,
            ):
                await self._relay()
        except Exception as error:  # such as too many watches or threads on this system
            log.info("other servers' changes are only polled: %s", error)

    async def _notice_deaths(self) -> None:
        """A server that is killed posts nothing, but its locks go."""
        for thread_id in list(self._active):
            if not self._store.runs_elsewhere(thread_id):
                await self._broadcast("status", thread_id)

    async def _relay(self) -> None:
        async with self._in_order:
            for kind, thread_id in self._store.change_log.news():
                if kind == "wanted":
                    self._services.tasks.start_soon(self._hand_over, thread_id)
                elif kind == "kept":
                    self._threads.note_kept(thread_id)
                elif kind == "followed":
                    self._services.tasks.start_soon(self._start_feed, thread_id)
                else:
                    await self._broadcast(kind, thread_id)

    async def _hand_over(self, thread_id: str) -> None:
        """Give up a thread if it is idle. Its subscribers go on hearing it."""
        async with self._services.locks.holding(thread_id):
            if (live := self._threads.get(thread_id)) is None:
                return
            family = (live, *live.ancestors(), *live.descendants())  # of sub-agents
            if any(each.is_busy for each in family):
                self._store.change_log.post("kept", thread_id)
            else:
                self._following.begin(thread_id)
                await self._threads.unload(live, keeps_subscribers=True)

    async def _start_feed(self, thread_id: str) -> None:
        async with self._services.locks.holding(thread_id):  # a turn may be just beginning
            if (live := self._threads.get(thread_id)) and live.turn:
                live.turn.start_feed()

    async def _broadcast(self, kind: Kind, thread_id: str) -> None:
        if kind == "status":
            self._active.discard(thread_id)
        elif kind == "deleted":
            self._store.clear_caches()
        with suppress(Refusal):  # it is gone again, and a later post says so
            if event := await self._event(kind, thread_id):
                self._subscriptions.broadcast(thread_id, event)
        self._following.look_soon(thread_id)

    async def _event(self, kind: Kind, thread_id: str) -> events.Event | None:
        match kind:
            case "archived" | "unarchived" | "reverted" | "deleted":
                return events.Changed(kind)
            case "removed":
                workspace = await blocking(self._services.workspaces.get, thread_id)
                return events.WorkspaceRemoved(workspace) if workspace else None
        view = self._threads.view(await self._threads.info(thread_id))
        if view.info.runs_elsewhere:
            self._active.add(thread_id)
        match kind:
            case "started":
                return events.Started(view)
            case "renamed":
                return events.Renamed(name) if (name := view.info.summary.name) else None
            case "status":
                return None if self._threads.get(thread_id) else events.StatusChanged(view.status)
        return None
