"""Changes to a thread other than turns: its name, its place, and how far its history goes."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from threadfork.history.records import Gap, GitInfo, Named
from threadfork.refusal import Refusal
from threadfork.store.cuts import At, AtCheckpoint, AtTurn
from threadfork.store.queries import no_rollout
from threadfork.store.store import Store
from threadfork.threads.audience import Audience, Caller
from threadfork.threads.blocking import blocking
from threadfork.threads.events import Changed, Renamed, ThreadView
from threadfork.threads.forking import Forker
from threadfork.threads.live import LiveThreads
from threadfork.threads.names import checked_name
from threadfork.threads.opening import refuse_if_archived
from threadfork.threads.repairing import repair_for


class Editor:
    def __init__(
        self, store: Store, audience: Audience, threads: LiveThreads, forker: Forker
    ) -> None:
        self._forker = forker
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
        at = AtTurn("before", before_turn_id)
        async with self._going_back(caller, thread_id, at):
            pass
        return self._threads.view(await self._threads.info(thread_id))

    async def restore(
        self, caller: Caller, thread_id: str, checkpoint_id: str
    ) -> tuple[ThreadView, str]:
        """The thread, and the id of the fork that keeps what it was."""
        ephemeral = (await self._threads.info(thread_id)).ephemeral
        async with self._going_back(caller, thread_id, AtCheckpoint(checkpoint_id)):
            kept_id = await self._forker.keep(caller, thread_id, ephemeral=ephemeral)
        return self._threads.view(await self._threads.info(thread_id)), kept_id

    async def repair(self, thread_id: str) -> tuple[ThreadView, Sequence[Gap]]:
        """The thread, and the gaps that are accepted now."""
        async with self._threads.writing(thread_id):
            gaps, bodies = await blocking(repair_for, self._store, thread_id)
            if bodies:
                await self._threads.append(thread_id, bodies)
        return self._threads.view(await self._threads.info(thread_id)), gaps

    @asynccontextmanager
    async def _going_back(self, caller: Caller, thread_id: str, at: At) -> AsyncIterator[None]:
        """The body runs once the thread stands still, and before it goes back."""
        caller.hold(thread_id)
        # An unknown cut must be refused before it costs the user the running turn.
        await blocking(self._store.check_cut, thread_id, at)
        if live := self._threads.get(thread_id):
            await live.stop_turn()
        async with self._threads.writing(thread_id):
            yield
            settings = await blocking(self._store.revert, thread_id, at)
        if live:
            live.settings = settings
        self._audience.tell_all(thread_id, Changed("reverted"))
