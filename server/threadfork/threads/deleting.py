"""Deleting a thread."""

import logging

from threadfork.refusal import Refusal
from threadfork.store.store import Store
from threadfork.threads.audience import Audience, Caller
from threadfork.threads.blocking import blocking
from threadfork.threads.erasure import erase
from threadfork.threads.events import Changed
from threadfork.threads.live import LiveThreads

log = logging.getLogger(__name__)


class Deleter:
    def __init__(self, store: Store, audience: Audience, threads: LiveThreads) -> None:
        self._store = store
        self._audience = audience
        self._threads = threads

    async def delete(self, caller: Caller, thread_id: str) -> None:
        info = await self._threads.info(thread_id)
        caller.hold(thread_id)
        live = self._threads.get(thread_id)
        if live:
            await live.stop_turn()
            info = await self._threads.info(thread_id)
        try:
            if info.on_disk:
                await blocking(erase, self._store, thread_id)
        except Refusal as refusal:
            if await blocking(self._store.info, thread_id):
                raise
            log.warning("%s; `threadfork doctor --fix` erases the rest", refusal.message)
        if live:
            await self._threads.unload(live)
        self._store.catalog.clear_caches()  # also for a thread that was only in memory
        self._audience.tell_all(thread_id, Changed("deleted"))
