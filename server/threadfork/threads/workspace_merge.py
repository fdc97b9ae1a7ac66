"""Merges a workspace's files into its source, or updates it from there, and tells the models."""

from collections.abc import Sequence
from dataclasses import replace

from threadfork import limits
from threadfork.history.operations import listing
from threadfork.refusal import Refusal
from threadfork.store.index import ThreadQuery
from threadfork.threads.blocking import blocking
from threadfork.threads.events import WorkspaceMerged
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Caller
from threadfork.tools.events import Warned
from threadfork.workspaces.service import Change, Merge, MergeOptions
from threadfork.workspaces.update import Update
from threadfork.workspaces.workspace import naming

_UPDATED = (
    "The present files of the project that this fork came from were brought into it. They show as "
    "uncommitted changes; do not discard them, or a merge would take them out of the project."
)
_CONFLICTS = "These conflict. Resolve git's markers in them, if they have any, before a merge"


async def merge(services: Services, caller: Caller, thread_id: str, options: MergeOptions) -> Merge:
    caller.hold(thread_id)
    merge = await blocking(services.workspaces.merge, thread_id, options)
    if merge.status == "merged" and not options.dry_run:
        is_told = options.operation and not options.operation.files_apart  # by the summary
        if merge.files and not is_told:
            try:
                await blocking(_tell_parent, services, thread_id, merge.files)
            except Refusal as refusal:
                untold = f"The files are merged, but the parent's model is not told: {refusal}"
                merge = replace(merge, warnings=[*merge.warnings, untold])
        services.subscriptions.broadcast(thread_id, WorkspaceMerged(merge.files))
    for warning in merge.warnings:
        caller.client.send_event(thread_id, None, Warned(warning))
    return merge


async def update(
    services: Services, caller: Caller, thread_id: str, options: MergeOptions
) -> Update:
    caller.hold(thread_id)
    busy = await busy_folders(services)
    done = await blocking(services.workspaces.update, thread_id, options, busy)
    if (done.files or done.conflicts) and not options.dry_run:
        news = [_UPDATED, *naming(_CONFLICTS, done.conflicts), *done.warnings, "What changed:"]
        try:
            for told in filter(None, (thread_id, options.thread_id)):
                await blocking(tell_model, services, told, "\n".join(news), done.files)
        except Refusal as refusal:
            untold = f"The files are updated, but the fork's model is not told: {refusal}"
            done = replace(done, warnings=[*done.warnings, untold])
    return done


async def busy_folders(services: Services) -> list[str]:
    """The folders in which a turn runs, in this server or in another."""
    query = ThreadQuery(limits.REMOVAL_RECENT_THREADS, sort_key="updated_at")
    recent = await blocking(services.store.select, query)
    elsewhere = (info.brief_settings.cwd for info in recent if info.runs_elsewhere)
    return [*elsewhere, *(live.settings.cwd for live in services.threads.loaded() if live.turn)]


def _tell_parent(services: Services, thread_id: str, files: Sequence[Change]) -> None:
    if workspace := services.workspaces.get(thread_id):
        fork = f'the fork "{workspace.name}"' if workspace.name else "a fork"
        head = f"The work of {fork} was merged into {workspace.source_path}, without a commit:"
        tell_model(services, workspace.source_thread_id, head, files)


def tell_model(services: Services, thread_id: str, head: str, files: Sequence[Change]) -> None:
    """Leave a thread news of files for its next turn, since another window may be its writer."""
    if services.store.info(thread_id):
        services.store.pending_context.put(thread_id, listing(head, files))
