"""The `workspace/*` and `thread/workspace/*` methods, for forks that have their own files."""

from base64 import b64encode

from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.rpc import cursors, inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.threads.blocking import blocking
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.threads import ThreadScoped
from threadfork_protocol.workspaces import (
    ThreadWorkspaceBaseParams,
    ThreadWorkspaceMergeParams,
    ThreadWorkspaceRemoveParams,
    WorkspaceListParams,
)


@serves(methods.WORKSPACE_PROVIDERS_LIST)
async def list_providers(call: Call, params: Empty) -> JsonObject:
    providers = await blocking(call.manager.workspaces.providers)
    data = [{"id": p.id, "description": p.description, "available": p.available} for p in providers]
    return {"data": data, "nextCursor": None}


@serves(methods.WORKSPACE_LIST)
async def list_workspaces(call: Call, params: WorkspaceListParams) -> JsonObject:
    source = absolute("sourcePath", params.source_path) if params.source_path else None
    found = await blocking(call.manager.workspaces.all, source)
    rows = [{"threadId": each.id, "workspaceFork": views.workspace(each)} for each in found]
    return cursors.page_of(rows, params, "threadId")


@serves(methods.THREAD_WORKSPACE_DIFF)
async def diff(call: Call, params: ThreadScoped) -> JsonObject:
    found = await call.manager.diff(inputs.thread_id(params.thread_id))
    return {
        "files": views.changed_files(found.files),
        "diff": found.diff,
        "warnings": found.warnings,
    }


@serves(methods.THREAD_WORKSPACE_BASE)
async def base(call: Call, params: ThreadWorkspaceBaseParams) -> JsonObject:
    data = await call.manager.base_file(inputs.thread_id(params.thread_id), params.path)
    return {"dataBase64": None if data is None else b64encode(data).decode()}


@serves(methods.THREAD_WORKSPACE_MERGE)
async def merge(call: Call, params: ThreadWorkspaceMergeParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    done = await call.manager.merge(call, thread_id, dry_run=bool(params.dry_run))
    return {
        "status": done.status,
        "files": views.changed_files(done.files),
        "conflicts": done.conflicts,
        "warnings": done.warnings,
    }


@serves(methods.THREAD_WORKSPACE_REMOVE)
async def remove(call: Call, params: ThreadWorkspaceRemoveParams) -> JsonObject:
    thread_id, force = inputs.thread_id(params.thread_id), bool(params.force)
    removed = await call.manager.remove_workspace(call, thread_id, params.confirm_path, force=force)
    return {"workspaceFork": views.workspace(removed.workspace), "recovery": removed.recovery}
