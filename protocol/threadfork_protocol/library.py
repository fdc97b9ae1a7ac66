"""Bringing conversations in, and finding them."""

from typing import Literal

from threadfork_protocol.base import PageParams, SortDirection, WireModel
from threadfork_protocol.threads import ThreadHolder


class ThreadImportParams(WireModel):
    path: str
    dry_run: bool | None = None


class ImportedThread(WireModel):
    """One source thread. Its side branches became the forks in `branchThreadIds`."""

    source_id: str | None
    thread_id: str | None
    branch_thread_ids: list[str]
    status: Literal["imported", "updated", "unchanged", "failed"]
    path: str
    warnings: list[str]
    error: str | None


class ThreadImportResponse(WireModel):
    data: list[ImportedThread]
    next_cursor: str | None = None


class ThreadSearchParams(PageParams):
    search_term: str
    archived: bool | None = None
    sort_key: Literal["created_at", "updated_at", "recency_at"] | None = None
    sort_direction: SortDirection | None = None
    source_kinds: list[str] | None = None


class ThreadSearchResult(ThreadHolder):
    """`turnId` is the turn that the snippet is from; null if it is from the name."""

    snippet: str
    turn_id: str | None = None


class ThreadSearchResponse(WireModel):
    data: list[ThreadSearchResult]
    next_cursor: str | None = None
    backwards_cursor: str | None = None
