"""Removes a workspace, says what depends on it, and lets its threads go on without it."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from threadfork.history.records import SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.refusal import Refusal
from threadfork.threads.blocking import blocking
from threadfork.threads.events import Reconfigured, ThreadView, WorkspaceRemoved
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Caller
from threadfork.threads.workspace_merge import busy_folders
from threadfork.threads.workspace_paths import chain_of, moved_out
from threadfork.workspaces.service import Removed, Workspaces
from threadfork.workspaces.workspace import Standing


async def standing(
    services: Services, thread_id: str, workspace_id: str
) -> tuple[Standing, list[str]]:
    """What a removal would meet, and the ids of the other threads that work in the workspace."""
    found = await blocking(services.workspaces.standing, workspace_id, await busy_folders(services))
    family = []
    with suppress(Refusal):  # a workspace outlives its thread
        family = await blocking(services.store.family, thread_id)
    return found, sorted(
        info.id
        for info in family
        if (info.brief_settings.workspaces or [])[-1:] == [workspace_id]
        and not (info.id == thread_id or info.summary.header.deleted)
    )


async def remove(
    services: Services,
    caller: Caller,
    thread_id: str,
    path: str,
    *,
    force: bool,
    discard: bool = False,
) -> Removed:
    caller.hold(thread_id)
    busy = await busy_folders(services)
    removed = await blocking(services.workspaces.remove, thread_id, path, force, busy, discard)
    services.store.change_log.post("removed", thread_id)
    services.subscriptions.broadcast(thread_id, WorkspaceRemoved(removed.workspace))
    return removed


async def leave(services: Services, caller: Caller, thread_id: str) -> ThreadView:
    """Move a thread from a workspace that is gone to the nearest source that is still there."""
    caller.hold(thread_id)
    threads = services.threads
    async with threads.writing(thread_id):
        await move_out(services, thread_id)
    return threads.view(await threads.info(thread_id))


async def move_out(services: Services, thread_id: str) -> None:
    """Store the settings with which a thread leaves its workspace. The caller is its writer."""
    threads = services.threads
    live, info = threads.get(thread_id), await threads.info(thread_id)
    before = live.settings if live else await blocking(services.store.settings, info)
    if before.workspaces:
        settings = await blocking(_outside, before, services.workspaces)
        await threads.append(thread_id, [SettingsChanged(settings_to_json(settings))])
        if live:
            live.settings = settings
        services.subscriptions.tell_subscribers(thread_id, None, Reconfigured(settings))


def _outside(settings: Settings, workspaces: Workspaces) -> Settings:
    chain = chain_of(settings, workspaces)
    if chain and chain[-1].status == "active":
        fact = f"the thread works in {chain[-1].path}, which still exists"
        raise Refusal("workspace-exists", f"{fact}; merge its work and remove it first")
    if not chain:
        raise Refusal("workspace-damaged", "its workspace is unknown; fork the thread with a `cwd`")
    while chain and chain[-1].status != "active":
        source = chain.pop().source_path
    settings = moved_out(settings, workspaces, chain)
    if Path(settings.cwd).is_relative_to(source) and not os.path.isdir(settings.cwd):
        return replace(settings, cwd=source)  # only the workspace had that subfolder
    return settings
