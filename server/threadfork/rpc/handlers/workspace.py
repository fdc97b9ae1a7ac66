"""`thread/merge`, and the `workspace/*` and `thread/workspace/*` methods for forks' own files."""

from typing import Any

from threadfork.files.access import absolute
from threadfork.ids import made_at_ms
from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.peer import Call
from threadfork.threads.blocking import blocking
from threadfork.threads.merging import MergeRequest
from threadfork.workspaces.diffs import DiffOptions
from threadfork.workspaces.service import Merge, MergeOptions
from threadfork_protocol import methods
from threadfork_protocol import workspaces as wire
from threadfork_protocol.base import Empty
from threadfork_protocol.threads import ThreadScoped


@serves(methods.WORKSPACE_PROVIDERS_LIST)
async def list_providers(call: Call, params: Empty) -> wire.WorkspaceProvidersListResponse:
    data = [
        wire.WorkspaceProvider(id=each.id, description=each.description, available=each.available)
        for each in await blocking(call.manager.workspaces.providers)
    ]
    return wire.WorkspaceProvidersListResponse(data=data, next_cursor=None)


@serves(methods.WORKSPACE_LIST)
async def list_workspaces(
    call: Call, params: wire.WorkspaceListParams
) -> wire.WorkspaceListResponse:
    source = absolute("sourcePath", params.source_path) if params.source_path else None
    found = await blocking(call.manager.workspaces.all, source)
    page, cursor = inputs.page_of(found, params, lambda each: each.id)
    data = []
    for each in page:
        row = wire.ThreadWorkspace(thread_id=each.id, workspace_fork=views.workspace_fork(each))
        if params.details:
            seen = await blocking(call.manager.workspaces.details, each)
            row.details = wire.WorkspaceDetails(
                created_at=made_at_ms(each.id) // 1000, size_bytes=seen.size, work=seen.work
            )
        data.append(row)
    return wire.WorkspaceListResponse(data=data, next_cursor=cursor)


@serves(methods.THREAD_WORKSPACE_DIFF)
async def diff(
    call: Call, params: wire.ThreadWorkspaceDiffParams
) -> wire.ThreadWorkspaceDiffResponse:
    options = DiffOptions(params.paths or (), bool(params.patch))
    found = await call.manager.diff(inputs.thread_id(params.thread_id), options)
    files = views.changed_files(found.files, found.binary)
    return wire.ThreadWorkspaceDiffResponse(
        files=files,
        diff=found.diff,
        warnings=found.warnings,
        patch_base64=views.base64(found.patch),
    )


@serves(methods.THREAD_WORKSPACE_BASE)
async def base(
    call: Call, params: wire.ThreadWorkspaceBaseParams
) -> wire.ThreadWorkspaceBaseResponse:
    data = await call.manager.base_file(inputs.thread_id(params.thread_id), params.path)
    return wire.ThreadWorkspaceBaseResponse(data_base64=views.base64(data))


@serves(methods.THREAD_WORKSPACE_MERGE)
async def merge(
    call: Call, params: wire.ThreadWorkspaceMergeParams
) -> wire.ThreadWorkspaceMergeResponse:
    thread_id = inputs.thread_id(params.thread_id)
    done = await call.manager.merge(call, thread_id, _merge_options(params))
    return wire.ThreadWorkspaceMergeResponse(**_merge_fields(done))


@serves(methods.THREAD_MERGE)
async def merge_thread(call: Call, params: wire.ThreadMergeParams) -> wire.ThreadMergeResponse:
    thread_id, into = inputs.thread_id(params.thread_id), params.into_thread_id
    into_id = None if into is None else inputs.thread_id(into)
    request = MergeRequest(thread_id, into_id, params.summary, params.files, _merge_options(params))
    done = await call.manager.merge_thread(call, request)
    return wire.ThreadMergeResponse(
        summary=done.turn.text if done.turn else None,
        into_thread_id=done.into_id,
        **_merge_fields(done.files),
    )


def _merge_options(params: wire.ThreadWorkspaceMergeParams) -> MergeOptions:
    return MergeOptions(bool(params.dry_run), params.expected, bool(params.again))


def _merge_fields(done: Merge) -> dict[str, Any]:
    return {
        "status": done.status,
        "files": views.changed_files(done.files),
        "conflicts": done.conflicts,
        "warnings": done.warnings,
        "token": done.token,
        "dropped": done.dropped,
        "conflict_details": views.conflict_details(done.details),
        "operation_id": done.operation_id,
    }


@serves(methods.THREAD_WORKSPACE_UPDATE)
async def update(
    call: Call, params: wire.ThreadWorkspaceUpdateParams
) -> wire.ThreadWorkspaceUpdateResponse:
    thread_id = inputs.thread_id(params.thread_id)
    options = MergeOptions(bool(params.dry_run), params.expected)
    done = await call.manager.update_workspace(call, thread_id, options)
    return wire.ThreadWorkspaceUpdateResponse(
        status="conflict" if done.conflicts else "updated",
        files=views.changed_files(done.files),
        conflicts=done.conflicts,
        conflict_details=views.conflict_details(done.details),
        operation_id=done.operation_id,
        warnings=done.warnings,
        token=done.token,
    )


@serves(methods.THREAD_WORKSPACE_STATUS)
async def status(call: Call, params: ThreadScoped) -> wire.ThreadWorkspaceStatusResponse:
    found, shared_by = await call.manager.workspace_standing(inputs.thread_id(params.thread_id))
    return wire.ThreadWorkspaceStatusResponse(
        workspace_fork=views.workspace_fork(found.workspace),
        unmerged=found.unmerged,
        ignored=found.ignored,
        shared_by=list(shared_by),
        forks=list(map(views.workspace_fork, found.forks)),
        busy=found.busy,
    )


@serves_json(methods.THREAD_WORKSPACE_LEAVE)
async def leave(call: Call, params: ThreadScoped) -> JsonObject:
    view = await call.manager.leave_workspace(call, inputs.thread_id(params.thread_id))
    return {"thread": views.thread(view)}


@serves(methods.THREAD_WORKSPACE_REMOVE)
async def remove(
    call: Call, params: wire.ThreadWorkspaceRemoveParams
) -> wire.ThreadWorkspaceRemoveResponse:
    thread_id, force = inputs.thread_id(params.thread_id), bool(params.force)
    removed = await call.manager.remove_workspace(
        call, thread_id, params.confirm_path, force=force, discard=bool(params.discard)
    )
    return wire.ThreadWorkspaceRemoveResponse(
        workspace_fork=views.workspace_fork(removed.workspace), recovery=removed.recovery
    )
