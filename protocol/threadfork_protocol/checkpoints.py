"""Compactions, as points to go back to."""

from typing import Literal

from threadfork_protocol.base import PageParams, WireModel
from threadfork_protocol.history import HistoryGap
from threadfork_protocol.threads import ThreadHolder, ThreadScoped


class Checkpoint(WireModel):
    """`id` is that of its `contextCompaction` item. `threadId` is the thread that took it."""

    id: str
    thread_id: str
    turn_id: str
    created_at: int
    reason: Literal["manual", "auto-threshold", "overflow-retry"]
    tokens_before: int
    tokens_after: int
    summary: str


class ThreadCheckpointListParams(PageParams):
    thread_id: str


class ThreadCheckpointListResponse(WireModel):
    data: list[Checkpoint]
    next_cursor: str | None = None
    history_gaps: list[HistoryGap]


class ThreadCheckpointParams(ThreadScoped):
    checkpoint_id: str


class ThreadCheckpointReadResponse(WireModel):
    checkpoint: Checkpoint


class ThreadCheckpointRestoreResponse(ThreadHolder):
    kept_thread_id: str
