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


class ThreadCheckpointReadParams(ThreadCheckpointParams):
    model: str | None = None
    """The model to judge `fit` with. By default, the thread's."""


class LargerModel(WireModel):
    model: str
    """A model of the thread's provider. Pass it as `model` in the fork or in the next turn."""
    context_window: int
    """How many tokens it can take at once."""


class CheckpointFit(WireModel):
    """Whether a branch or a restore from a checkpoint would get its whole context."""

    fits: bool
    """False if the context is known to be too large, so that the first turn would compact it."""
    model: str
    """The model that this was judged with."""
    context_window: int | None
    """How many tokens that model can take at once. Null if that is not known."""
    larger_models: list[LargerModel]
    """If it does not fit: the provider's models that could take it, smallest window first."""


class ThreadCheckpointReadResponse(WireModel):
    checkpoint: Checkpoint
    """The compaction that was asked for, with its whole summary."""
    fit: CheckpointFit
    """Whether its `tokensBefore` fit the model's window."""


class ThreadCheckpointRestoreResponse(ThreadHolder):
    thread: Thread
    """The thread as it is after going back, without its turns."""
    kept_thread_id: str
    """A new fork that has the history as it was before the restore."""
