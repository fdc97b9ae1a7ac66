"""The `thread/checkpoint/*` methods: list, read and restore."""

from typing import cast

from threadfork.agent.compaction import Reason
from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.peer import Call
from threadfork.store.fork_points import Checkpoint
from threadfork_protocol import checkpoints as wire
from threadfork_protocol import methods
from threadfork_protocol.history import HistoryGap


@serves(methods.THREAD_CHECKPOINT_LIST)
async def list_checkpoints(
    call: Call, params: wire.ThreadCheckpointListParams
) -> wire.ThreadCheckpointListResponse:
    thread_id, size = inputs.thread_id(params.thread_id), inputs.page_size(params.limit)
    page = await call.manager.checkpoints(thread_id, params.cursor or None, size)
    return wire.ThreadCheckpointListResponse(
        data=[_view(checkpoint) for checkpoint in page.entries],
        next_cursor=page.entries[-1].compacted.id if page.more else None,
        history_gaps=[HistoryGap.model_validate(gap) for gap in views.gaps(page.gaps)],
    )


@serves(methods.THREAD_CHECKPOINT_READ)
async def read(
    call: Call, params: wire.ThreadCheckpointReadParams
) -> wire.ThreadCheckpointReadResponse:
    thread_id = inputs.thread_id(params.thread_id)
    found, fit = await call.manager.checkpoint(thread_id, params.checkpoint_id, params.model)
    larger = [wire.LargerModel(model=name, context_window=size) for size, name in fit.larger]
    return wire.ThreadCheckpointReadResponse(
        checkpoint=_view(found),
        fit=wire.CheckpointFit(
            fits=fit.fits, model=fit.model, context_window=fit.window, larger_models=larger
        ),
    )


@serves_json(methods.THREAD_CHECKPOINT_RESTORE)
async def restore(call: Call, params: wire.ThreadCheckpointParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    view, kept_id = await call.manager.restore(call, thread_id, params.checkpoint_id)
    return {"thread": views.thread(view), "keptThreadId": kept_id}


def _view(checkpoint: Checkpoint) -> wire.Checkpoint:
    compacted = checkpoint.compacted
    return wire.Checkpoint(
        id=compacted.id,
        thread_id=checkpoint.thread_id,
        turn_id=cast(str, checkpoint.record.turn_id),  # a compaction is always part of a turn
        created_at=checkpoint.record.at_ms // 1000,
        reason=cast(Reason, compacted.reason),
        tokens_before=compacted.tokens_before,
        tokens_after=compacted.tokens.last.total,
        summary=compacted.summary,
    )
