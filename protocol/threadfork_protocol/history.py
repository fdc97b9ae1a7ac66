"""Pages of a thread's history."""

from typing import Annotated, Literal

from pydantic import Field

from threadfork_protocol.base import SortDirection, WireModel
from threadfork_protocol.items import ThreadItem
from threadfork_protocol.turns import Turn, TurnItemsView


class HistoryGap(WireModel):
    """History that a read needed and did not find."""

    thread_id: str
    reason: Literal["missing", "damaged"]
    message: str


class TurnsPageParams(WireModel):
    limit: Annotated[int, Field(ge=0)] | None = None
    sort_direction: SortDirection | None = None
    items_view: TurnItemsView | None = None


class ThreadTurnsListParams(TurnsPageParams):
    thread_id: str
    cursor: str | None = None


class HistoryPage(WireModel):
    next_cursor: str | None = None
    backwards_cursor: str | None = None
    history_gaps: list[HistoryGap] = Field(default_factory=list)


class ThreadTurnsListResponse(HistoryPage):
    data: list[Turn]


class ThreadItemsListAnchor(WireModel):
    """Begin just past this item of the turn that `turnId` names."""

    type: Literal["item"] = "item"
    item_id: str


class ThreadItemsListParams(WireModel):
    thread_id: str
    turn_id: str | None = None
    cursor: str | ThreadItemsListAnchor | None = None
    limit: Annotated[int, Field(ge=0)] | None = None
    sort_direction: SortDirection | None = None


class ThreadItemEntry(WireModel):
    turn_id: str
    item: ThreadItem
    started_at_ms: int | None = None
    completed_at_ms: int | None = None


class ThreadItemsListResponse(HistoryPage):
    data: list[ThreadItemEntry]
