"""Reading threads, loaded or not."""

import os

from threadfork.history.turns import Turn
from threadfork.refusal import Refusal
from threadfork.store import layout
from threadfork.store.checkpoints import Checkpoint
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import Page, PageQuery, TurnItem
from threadfork.store.store import Store
from threadfork.threads.blocking import blocking
from threadfork.threads.events import ThreadView
from threadfork.threads.family import parents_first
from threadfork.threads.live import LiveThreads


class Reader:
    def __init__(self, store: Store, threads: LiveThreads) -> None:
        self._store = store
        self._threads = threads

    async def thread(self, thread_id: str) -> ThreadView:
        if info := await blocking(self._store.info, thread_id):
            return self._threads.view(info)
        raise Refusal("thread-not-found", f"thread not loaded: {thread_id}")

    async def threads(self, query: ThreadQuery) -> list[ThreadView]:
        return [self._threads.view(info) for info in await blocking(self._store.select, query)]

    async def family(self, thread_id: str) -> list[ThreadView]:
        members = parents_first(await blocking(self._store.family, thread_id))
        return [self._threads.view(info) for info in members]

    def loaded_ids(self) -> list[str]:
        return sorted(live.id for live in self._threads.loaded())

    async def turns(self, thread_id: str, query: PageQuery) -> Page[Turn]:
        live = self._threads.get(thread_id)
        running_id = live.turn.id if live and live.turn else None
        return await blocking(self._store.turns, thread_id, query, running_id)

    async def items(self, thread_id: str, query: PageQuery, turn_id: str | None) -> Page[TurnItem]:
        return await blocking(self._store.items, thread_id, query, turn_id)

    async def checkpoints(
        self, thread_id: str, after_id: str | None, limit: int
    ) -> Page[Checkpoint]:
        return await blocking(self._store.checkpoints, thread_id, after_id, limit)

    async def checkpoint(self, thread_id: str, checkpoint_id: str) -> Checkpoint:
        return await blocking(self._store.checkpoint, thread_id, checkpoint_id)

    def id_at(self, path: str) -> str | None:
        """The thread that a path in the home names, even if its file has moved since."""
        home = os.path.realpath(self._store.home)
        folders = tuple(
            os.path.realpath(f"{home}/{f}") + "/" for f in (layout.LIVE, layout.ARCHIVE)
        )
        thread_id = layout.thread_id_in(path)
        if thread_id and "\0" not in path:
            folder = os.path.realpath(os.path.join(home, os.path.dirname(path)))
            if f"{folder}/".startswith(folders):
                return thread_id
        return None
