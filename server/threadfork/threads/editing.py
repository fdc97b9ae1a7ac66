"""Changes to a thread other than turns: its name, its place, its repair and its end."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from threadfork.agent.instructions import BASE_INSTRUCTIONS
from threadfork.history.items import Message, Text
from threadfork.history.names import checked_name
from threadfork.history.records import Body, Context, Gap, GitInfo, Named, Repaired, SettingsChanged
from threadfork.history.settings import settings_to_json
from threadfork.refusal import Refusal
from threadfork.store.queries import no_rollout
from threadfork.store.store import Store
from threadfork.threads.blocking import blocking
from threadfork.threads.events import Changed, Renamed, ThreadView
from threadfork.threads.garbage import erase
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Caller

log = logging.getLogger(__name__)


async def rename(services: Services, caller: Caller, thread_id: str, name: str) -> None:
    name = checked_name(name)
    caller.hold(thread_id)
    async with services.threads.writing(thread_id):
        await blocking(services.store.note, thread_id, Named(name))
    services.subscriptions.broadcast(thread_id, Renamed(name))


async def patch_git_info(
    services: Services, thread_id: str, patch: Mapping[str, str | None]
) -> ThreadView:
    if patch:
        async with services.threads.writing(thread_id):
            known = (await services.threads.info(thread_id)).summary.git_info or GitInfo()
            await blocking(services.store.note, thread_id, replace(known, **patch))
    return services.threads.view(await services.threads.info(thread_id))


async def archive(services: Services, caller: Caller, thread_id: str) -> None:
    caller.hold(thread_id)
    live = services.threads.get(thread_id)
    if live:
        await live.stop_turn()
    async with services.threads.writing(thread_id, "archive"):
        await blocking(services.store.move, thread_id, archived=True)
    if live:
        await services.threads.unload(live)
    services.subscriptions.broadcast(thread_id, Changed("archived"))


async def unarchive(services: Services, caller: Caller, thread_id: str) -> ThreadView:
    caller.hold(thread_id)
    async with services.threads.writing(thread_id, "unarchive"):
        await blocking(services.store.move, thread_id, archived=False)
    services.subscriptions.broadcast(thread_id, Changed("unarchived"))
    return services.threads.view(await services.threads.info(thread_id))


async def delete(services: Services, caller: Caller, thread_id: str) -> None:
    caller.hold(thread_id)
    if live := services.threads.get(thread_id):
        await live.stop_turn()
    try:
        await blocking(erase, services.store, thread_id)
    except Refusal as refusal:
        if await blocking(services.store.info, thread_id):
            raise
        log.warning("%s; `threadfork doctor --fix` erases the rest", refusal.message)
    if live:
        await services.threads.unload(live)
    services.store.clear_caches()  # also for a thread that was only in memory
    services.subscriptions.broadcast(thread_id, Changed("deleted"))


async def repair(services: Services, thread_id: str) -> tuple[ThreadView, Sequence[Gap]]:
    """Accept a thread's lost history. Returns the thread, and the gaps that were accepted."""
    async with services.threads.writing(thread_id):
        gaps, bodies = await blocking(repair_for, services.store, thread_id)
        if bodies:
            await services.threads.append(thread_id, bodies)
    return services.threads.view(await services.threads.info(thread_id)), gaps


def repair_for(store: Store, thread_id: str) -> tuple[list[Gap], list[Body]]:
    """What a thread has lost, and the records by which it goes on all the same. Blocking."""
    if (info := store.info(thread_id)) is None:
        raise no_rollout(thread_id)
    _, gaps = store.history(thread_id)
    bodies = acceptance(gaps) if gaps else []
    settings, lost = store.blobs.surviving_settings(thread_id, info.summary.settings)
    if lost:
        settings = replace(
            settings, base_instructions=settings.base_instructions or BASE_INSTRUCTIONS
        )
        bodies.append(SettingsChanged(settings_to_json(settings)))
    return [*gaps, *lost], bodies


_NOTICE = (
    "Some earlier turns of this conversation, or parts of them, are missing: they were lost from "
    "storage. Do not guess what they held; ask the user if it matters."
)


def acceptance(gaps: Sequence[Gap]) -> list[Body]:
    """The records that accept gaps. The notice is first, so a torn write hides no loss."""
    return [Context(Message("developer", (Text(_NOTICE),))), Repaired(tuple(g.key for g in gaps))]
