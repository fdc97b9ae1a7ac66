"""Imports conversations into a running server, and tells its clients what has changed."""

from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from anyio import from_thread

from threadfork.refusal import Refusal
from threadfork.threads import events
from threadfork.threads.blocking import blocking
from threadfork.threads.services import Services
from threadfork.threads.settings import settings_for_import
from threadfork.threads.subscriptions import Caller
from threadfork.transfer.plan import Plan, Result
from threadfork.transfer.reconcile import ThreadChange, WriterNeeded
from threadfork.transfer.run import Import
from threadfork.transfer.source import Source


async def import_path(
    services: Services, caller: Caller, path: Path, *, dry_run: bool
) -> list[Result]:
    store, settings = services.store, settings_for_import(services.configurer.source.load())
    plan = await blocking(Plan, [path], store.home)
    run = await blocking(
        Import,
        store,
        settings,
        plan,
        dry_run=dry_run,
        on_read=lambda _: from_thread.check_cancelled(),
    )
    with closing(run):
        for source in plan.sources:
            await _take(services, caller, run, source)
    for thread_id in run.started:
        caller.hold(thread_id)
    services.tasks.start_soon(_introduce, services, run.started)
    return plan.results


async def _introduce(services: Services, thread_ids: list[str]) -> None:
    """Announce new threads. The reply does not wait for this, which outlines each rollout."""
    for thread_id in thread_ids:
        with suppress(Refusal):
            if not (info := await services.threads.info(thread_id)).archived:
                services.subscriptions.broadcast(
                    thread_id, events.Started(services.threads.view(info))
                )


async def _take(services: Services, caller: Caller, run: Import, source: Source) -> None:
    """Import one source. When it must change one more thread, start again with its lock."""
    writing: set[str] = set()
    while True:
        async with AsyncExitStack() as held:
            await held.enter_async_context(services.locks.holding(*writing))
            try:
                for thread_id in writing:
                    await held.enter_async_context(services.threads.writing(thread_id))
                    if (live := services.threads.get(thread_id)) and live.turn:
                        raise Refusal("turn-running", f"a turn is running in thread {thread_id}")
            except Refusal as refusal:
                return run.postpone(source, refusal)
            try:
                changes = await blocking(run.take, source, writing)
            except WriterNeeded as needed:
                writing.add(needed.thread_id)
                continue
            for change in changes:
                await _announce(services, caller, change)
            return None


async def _announce(services: Services, caller: Caller, change: ThreadChange) -> None:
    thread_id, what = change
    if (info := await blocking(services.store.info, thread_id)) is None:
        return
    caller.hold(thread_id)
    live = services.threads.get(thread_id)
    if what == "renamed":
        services.subscriptions.broadcast(thread_id, events.Renamed(info.summary.name or ""))
    elif what != "extended":
        if live and what == "archived":
            await services.threads.unload(live)
        services.subscriptions.broadcast(thread_id, events.Changed(what))
    elif live:
        live.settings = await blocking(services.store.settings, info)
