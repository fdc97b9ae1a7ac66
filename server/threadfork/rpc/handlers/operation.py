"""`thread/diff`, `thread/rewind` and the `thread/operation/*` methods."""

from typing import Any

from threadfork.history.operations import undone
from threadfork.refusal import Refusal
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.threads.operations import OperationResult, Options
from threadfork.workspaces.diffs import DiffOptions
from threadfork_protocol import methods
from threadfork_protocol import operations as wire


@serves(methods.THREAD_DIFF)
async def diff(call: Call, params: wire.ThreadDiffParams) -> wire.ThreadDiffResponse:
    thread_id, common_turn_id = inputs.thread_id(params.thread_id), None
    options = DiffOptions(params.paths or (), bool(params.patch), bool(params.contents))
    if params.other_thread_id is None:
        found = await call.manager.diff_turns(thread_id, params.turn_id, options)
    elif params.turn_id is None:
        other_id = inputs.thread_id(params.other_thread_id)
        found, common_turn_id = await call.manager.diff_threads(thread_id, other_id, options)
    else:
        raise Refusal("conflicting-params", "give `turnId` or `otherThreadId`, not both")
    contents = [
        wire.FileContents(
            path=path, before_base64=views.base64(old), after_base64=views.base64(new)
        )
        for path, (old, new) in (found.contents or {}).items()
    ]
    return wire.ThreadDiffResponse(
        files=views.changed_files(found.files, found.binary),
        diff=found.diff,
        warnings=found.warnings,
        patch_base64=views.base64(found.patch),
        root=found.root,
        common_turn_id=common_turn_id,
        contents=contents if params.contents else None,
    )


@serves(methods.THREAD_REWIND)
async def rewind(call: Call, params: wire.ThreadRewindParams) -> wire.ThreadRewindResponse:
    thread_id, scope = inputs.thread_id(params.thread_id), params.scope or "both"
    done = await call.manager.rewind(
        call, thread_id, params.before_turn_id, scope, _options(params)
    )
    return wire.ThreadRewindResponse(
        status="conflict" if done.is_refused else "rewound", **_fields(done)
    )


@serves(methods.THREAD_OPERATION_LIST)
async def list_operations(
    call: Call, params: wire.ThreadOperationListParams
) -> wire.ThreadOperationListResponse:
    log = await call.manager.list_operations(inputs.thread_id(params.thread_id))
    page, cursor = inputs.page_of(list(log), params, lambda each: each.id)
    gone = undone(log)
    data = [
        wire.Operation(
            id=each.id,
            kind=each.kind,
            created_at=each.created_at_ms // 1000,
            files=views.changed_files(each.changes),
            undone=each.id in gone,
            undoes=each.undoes,
        )
        for each in page
    ]
    return wire.ThreadOperationListResponse(data=data, next_cursor=cursor)


@serves(methods.THREAD_OPERATION_UNDO)
async def undo(
    call: Call, params: wire.ThreadOperationUndoParams
) -> wire.ThreadOperationUndoResponse:
    thread_id = inputs.thread_id(params.thread_id)
    done = await call.manager.undo(call, thread_id, params.operation_id, _options(params))
    move = done.operation.history
    return wire.ThreadOperationUndoResponse(
        status="conflict" if done.is_refused else "undone",
        kept_thread_id=move.kept_id if move and done.is_done else None,
        **_fields(done),
    )


def _options(params: wire.GoBackOptions) -> Options:
    return Options(bool(params.dry_run), params.on_conflict == "keep", params.expected)


def _fields(done: OperationResult) -> dict[str, Any]:
    return {
        "files": views.changed_files(done.operation.changes),
        "conflicts": done.conflicts,
        "conflict_details": views.conflict_details(done.details),
        "operation_id": done.operation.id if done.is_done else None,
        "warnings": done.warnings,
        "token": done.token,
        "root": done.root,
        "turns_dropped": done.turns_dropped,
        "turns_restored": done.turns_restored,
    }
