"""`thread/push`, `thread/pull` and the `remote/thread/*` methods."""

from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol import remotes as wire
from threadfork_protocol.base import Empty


@serves(methods.THREAD_PUSH)
async def push(call: Call, params: wire.ThreadPushParams) -> wire.ThreadPushResponse:
    from threadfork.threads.push import PushRequest  # slow to load

    request = PushRequest(
        inputs.thread_id(params.thread_id),
        params.remote,
        files=params.files is not False,
        allow_secrets=bool(params.allow_secrets),
        redact=bool(params.redact),
        branch=bool(params.branch),
        dry_run=bool(params.dry_run),
    )
    done = await call.manager.push(call, request)
    return wire.ThreadPushResponse(
        status=done.status,
        thread_id=done.thread_id,
        url=done.url,
        first_push=done.is_first,
        turn_count=done.turns,
        paths=list(done.files),
        untracked=list(done.untracked),
        warnings=done.warnings,
    )


@serves_json(methods.THREAD_PULL)
async def pull(call: Call, params: wire.ThreadPullParams) -> JsonObject:
    thread_id, cwd = inputs.thread_id(params.thread_id), absolute("cwd", params.cwd)
    done = await call.manager.pull(call, params.remote, thread_id, cwd)
    return {"status": done.status, "thread": views.thread(done.view), "warnings": done.warnings}


@serves(methods.REMOTE_THREAD_LIST)
async def list_threads(
    call: Call, params: wire.RemoteThreadListParams
) -> wire.RemoteThreadListResponse:
    cwd = absolute("cwd", params.cwd or ".")
    heads, warnings = await call.manager.list_remote(params.remote, cwd)
    data = [
        wire.RemoteThread(
            id=thread_id,
            name=head.name,
            preview=head.preview,
            forked_from_id=head.forked_from_id,
            turn_count=head.turn_count,
            updated_at=head.updated_at_ms // 1000,
        )
        for thread_id, head in heads.items()
    ]
    return wire.RemoteThreadListResponse(data=data, next_cursor=None, warnings=list(warnings))


@serves(methods.REMOTE_THREAD_DELETE)
async def delete_thread(call: Call, params: wire.RemoteThreadDeleteParams) -> Empty:
    thread_id, cwd = inputs.thread_id(params.thread_id), absolute("cwd", params.cwd or ".")
    await call.manager.delete_remote(params.remote, thread_id, cwd)
    return Empty()
