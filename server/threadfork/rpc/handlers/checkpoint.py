"""The `thread/checkpoint/*` methods: list, read and restore."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import cursors, inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.store.checkpoints import Checkpoint
from threadfork_protocol import methods
from threadfork_protocol.checkpoints import ThreadCheckpointListParams, ThreadCheckpointParams


@serves(methods.THREAD_CHECKPOINT_LIST)
async def list_checkpoints(call: Call, params: ThreadCheckpointListParams) -> JsonObject:
    thread_id, size = inputs.thread_id(params.thread_id), cursors.page_size(params.limit)
    page = await call.manager.checkpoints(thread_id, params.cursor or None, size)
    return {
        "data": [_view(checkpoint) for checkpoint in page.entries],
        "nextCursor": page.entries[-1].compacted.id if page.more else None,
        "historyGaps": views.gaps(page.gaps),
    }


@serves(methods.THREAD_CHECKPOINT_READ)
async def read(call: Call, params: ThreadCheckpointParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    return {"checkpoint": _view(await call.manager.checkpoint(thread_id, params.checkpoint_id))}


@serves(methods.THREAD_CHECKPOINT_RESTORE)
async def restore(call: Call, params: ThreadCheckpointParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    view, kept_id = await call.manager.restore(call, thread_id, params.checkpoint_id)
    return {"thread": views.thread(view), "keptThreadId": kept_id}


def _view(checkpoint: Checkpoint) -> JsonObject:
    compacted = checkpoint.compacted
    return {
        "id": compacted.id,
        "threadId": checkpoint.thread_id,
        "turnId": checkpoint.record.turn_id,
        "createdAt": checkpoint.record.at_ms // 1000,
        "reason": compacted.reason,
        "tokensBefore": compacted.tokens_before,
        "tokensAfter": compacted.tokens.last.total,
        "summary": compacted.summary,
    }
