"""`thread/import`, and the import of a thread that a request names by its path."""

from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

from anyio import from_thread

from threadfork.files.access import absolute
from threadfork.importers.merging import Change, WriterNeeded
from threadfork.importers.plan import Plan, Result
from threadfork.importers.run import Import
from threadfork.importers.source import Source
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.store.layout import thread_id_in
from threadfork.threads import events
from threadfork.threads.blocking import blocking
from threadfork.threads.manager import Manager
from threadfork_protocol import methods
from threadfork_protocol.library import ThreadImportParams


@serves(methods.THREAD_IMPORT)
async def import_threads(call: Call, params: ThreadImportParams) -> JsonObject:
    results = await _import(call, _path(params.path), None, dry_run=bool(params.dry_run))
    return {"data": [result.as_row() for result in results], "nextCursor": None}


async def thread_at(call: Call, path: str) -> str:
    """Import one file and the ancestors that it needs, from the lane that its name gives."""
    file = _path(path)
    if await blocking(file.is_dir):
        raise Refusal("import-failed", f"{file} is a folder; use thread/import")
    result = (await _import(call, file, thread_id_in(path), dry_run=False))[0]
    if result.thread_id is None or result.error:
        raise Refusal("import-failed", result.error or f"{file} holds no conversation")
    return result.thread_id


def _path(path: str) -> Path:
    if not path:
        raise Refusal("invalid-input", "`path` must not be empty")
    return Path(absolute("path", path))


async def _import(call: Call, path: Path, lane: str | None, *, dry_run: bool) -> list[Result]:
    store, config = call.manager.store, call.manager.config.load({})
    plan = await blocking(Plan, [path], store.home)
    run = await blocking(
        Import,
        store,
        config,
        plan,
        dry_run=dry_run,
        on_read=lambda _: from_thread.check_cancelled(),
    )
    with closing(run):
        for source in plan.sources:
            await _take(call, run, source, lane)
    for thread_id in run.started:
        call.hold(thread_id)
    call.manager.tasks.start_soon(_introduce, call.manager, run.started)
    return plan.results


async def _introduce(manager: Manager, thread_ids: list[str]) -> None:
    """The reply does not wait for this, which outlines each new rollout."""
    for thread_id in thread_ids:
        with suppress(Refusal):
            if not (info := await manager.threads.info(thread_id)).archived:
                manager.audience.tell_all(thread_id, events.Started(manager.threads.view(info)))


async def _take(call: Call, run: Import, source: Source, own_lane: str | None) -> None:
    manager, writing = call.manager, set[str]()
    async with AsyncExitStack() as held:
        while True:
            try:
                changes = await blocking(run.take, source, writing)
                break
            except WriterNeeded as needed:
                thread_id = needed.thread_id
            try:
                if thread_id != own_lane:
                    await held.enter_async_context(manager.lanes.enter(thread_id))
                await held.enter_async_context(manager.threads.writing(thread_id))
                if (live := manager.threads.get(thread_id)) and live.turn:
                    raise Refusal("turn-running", f"a turn is running in thread {thread_id}")
            except Refusal as refusal:
                run.postpone(source, refusal)
                return
            writing.add(thread_id)
        for change in changes:
            await _announce(call, change)


async def _announce(call: Call, change: Change) -> None:
    manager, (thread_id, what) = call.manager, change
    if (info := await blocking(manager.store.info, thread_id)) is None:
        return
    call.hold(thread_id)
    live = manager.threads.get(thread_id)
    if what == "renamed":
        manager.audience.tell_all(thread_id, events.Renamed(info.summary.name or ""))
    elif what != "extended":
        if live and what == "archived":
            await manager.threads.unload(live)
        manager.audience.tell_all(thread_id, events.Changed(what))
    elif live:
        live.settings = await blocking(manager.store.settings, info)
