"""Changes to a thread other than turns: its name, its place, and how far its history goes."""

from collections.abc import Mapping
from dataclasses import replace

from threadfork.history.records import GitInfo, Named
from threadfork.refusal import Refusal
from threadfork.store.store import Store, no_rollout
from threadfork.threads.audience import Audience, Caller
from threadfork.threads.blocking import blocking
from threadfork.threads.events import Changed, Renamed, ThreadView
from threadfork.threads.live import LiveThreads
from threadfork.threads.names import checked_name
from threadfork.threads.opening import refuse_if_archived


class Editor:
    def __init__(self, store: Store, audience: Audience, threads: LiveThreads) -> None:
        self._store = store
        self._audience = audience
        self._threads = threads

    async def rename(self, caller: Caller, thread_id: str, name: str) -> None:
        name = checked_name(name)
        caller.hold(thread_id)
        async with self._threads.writing(thread_id):
            await blocking(self._store.note, thread_id, Named(name))
        self._audience.tell_all(thread_id, Renamed(name))

    async def patch_git_info(self, thread_id: str, patch: Mapping[str, str | None]) -> ThreadView:
        if patch:
            async with self._threads.writing(thread_id):
                known = (await self._threads.info(thread_id)).summary.git_info or GitInfo()
                await blocking(self._store.note, thread_id, replace(known, **patch))
        return self._threads.view(await self._threads.info(thread_id))

    async def archive(self, caller: Caller, thread_id: str) -> None:
        info = await self._threads.info(thread_id)
        if info.archived or info.ephemeral:
            state = "already archived" if info.archived else "ephemeral"
            raise Refusal("thread-not-found", f"{no_rollout(thread_id).message}: it is {state}")
        caller.hold(thread_id)
        live = self._threads.get(thread_id)
        if live:
            await live.stop_turn()
        async with self._threads.writing(thread_id):
            await blocking(self._store.move, thread_id, archived=True)
        if live:
            await self._threads.unload(live)
        self._audience.tell_all(thread_id, Changed("archived"))

    async def unarchive(self, caller: Caller, thread_id: str) -> ThreadView:
        info = await blocking(self._store.info, thread_id)
        if not (info and info.archived):
            message = f"no archived rollout found for thread id {thread_id}"
            raise Refusal("thread-not-found", message)
        caller.hold(thread_id)
        async with self._threads.writing(thread_id):
            await blocking(self._store.move, thread_id, archived=False)
        self._audience.tell_all(thread_id, Changed("unarchived"))
        return self._threads.view(await self._threads.info(thread_id))

    async def revert(self, caller: Caller, thread_id: str, before_turn_id: str) -> ThreadView:
        refuse_if_archived(await self._threads.info(thread_id))
        caller.hold(thread_id)
        if (live := self._threads.get(thread_id)) and live.turn:
            # An unknown turn must be refused before it costs the user the running one.
            await blocking(self._store.check_turn, thread_id, before_turn_id)
            await live.stop_turn()
        async with self._threads.writing(thread_id):
            settings = await blocking(self._store.revert, thread_id, before_turn_id)
        if live:
            live.settings = settings
        self._audience.tell_all(thread_id, Changed("reverted"))
        return self._threads.view(await self._threads.info(thread_id))
