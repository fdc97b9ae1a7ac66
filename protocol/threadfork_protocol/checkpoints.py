"""Compactions, as points to go back to."""

from typing import Literal

from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.history import HistoryGap
from threadfork_protocol.threads import Thread, ThreadHolder, ThreadScoped


class Checkpoint(WireModel):
    """The point just before a compaction, to fork from or go back to."""

    id: str
    """Pass it as `checkpointId`. It is also the id of the `contextCompaction` item."""
    thread_id: str
    """The thread that was compacted. For an inherited checkpoint, that is an ancestor."""
    turn_id: str
    """The turn during which the compaction ran."""
    created_at: int
    """When the summary was stored, in Unix seconds."""
    reason: Literal["manual", "auto-threshold", "overflow-retry"]
    """`manual` if a client asked, `auto-threshold` if the context neared its limit, and
    `overflow-retry` if the provider refused a request as too long."""
    tokens_before: int
    """The size of the context that was summed up, which may be an estimate."""
    tokens_after: int
    """The size of the context that the model went on with, which may be an estimate."""
    summary: str
    """The plain text that the model gets in place of all earlier turns."""


class ThreadCheckpointListParams(PageParams):
    thread_id: str
    """The thread whose compactions to list. It need not be loaded."""


class ThreadCheckpointListResponse(WireModel):
    data: list[Checkpoint]
    """The checkpoints, newest first, with those that the thread inherits."""
    next_cursor: str | None = None
    """Pass it as `cursor` for older checkpoints. Null on the last page."""
    history_gaps: list[HistoryGap]
    """Parts of the history that could not be read, and may hold more checkpoints."""


class ThreadCheckpointParams(ThreadScoped):
    checkpoint_id: str
    """An `id` from this thread's `thread/checkpoint/list`. Any other is refused with
    `checkpoint-not-found`."""


class ThreadCheckpointReadResponse(WireModel):
    checkpoint: Checkpoint
    """The compaction that was asked for, with its whole summary."""


class ThreadCheckpointRestoreResponse(ThreadHolder):
    thread: Thread
    """The thread as it is after going back, without its turns."""
    kept_thread_id: str
    """A new fork that has the history as it was before the restore."""
