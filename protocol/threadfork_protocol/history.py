"""Pages of a thread's history."""

from typing import Annotated, Literal

from pydantic import Field

from threadfork_protocol.base import SortDirection, WireModel
from threadfork_protocol.items import ThreadItem
from threadfork_protocol.turns import Turn, TurnItemsView


class HistoryGap(WireModel):
    """History that a read needed and did not find."""

    thread_id: str
    """The thread whose file is at fault, which may be an ancestor of the one that was read."""
    reason: Literal["missing", "damaged"]
    """`missing` if that history is gone, and `damaged` if it is there but cannot be trusted."""
    message: str
    """What was lost, to show to the user. `thread/repair` accepts the loss."""


class TurnsPageParams(WireModel):
    limit: Annotated[int, Field(ge=0)] | None = None
    """The most turns in the page: 25 by default, and up to 1,000."""
    sort_direction: SortDirection | None = None
    """`desc`, the default, starts at the newest turn. Items within a turn are always oldest first.
    """
    items_view: TurnItemsView | None = None
    """How much of each turn to send. The default, `summary`, is its first prompt and its last
    answer."""


class ThreadTurnsListParams(TurnsPageParams):
    thread_id: str
    """The thread whose turns to list. It need not be loaded."""
    cursor: str | None = None
    """A `nextCursor` or a backwards cursor from an earlier reply. It names a turn, so new turns
    shift nothing."""


class HistoryPage(WireModel):
    next_cursor: str | None = None
    """Pass it as `cursor` to go on in the same direction. Null at the end of the history."""
    backwards_cursor: str | None = None
    """Pass it as `cursor` with the opposite `sortDirection` to read the other way, from this page's
    first row on. Null for an empty page."""
    history_gaps: list[HistoryGap] = Field(default_factory=list)
    """History that this page needed and could not read. Empty if the page is whole. A threadfork
    extension."""


class ThreadTurnsListResponse(HistoryPage):
    data: list[Turn]
    """The turns in the order that was asked for. Inherited ones look like the thread's own."""


class ThreadItemsListAnchor(WireModel):
    """Begin just past this item of the turn that `turnId` names."""

    type: Literal["item"] = "item"
    """Marks a cursor as an item's id, and not one that the server gave out."""
    item_id: str
    """The last item that you have. The page leaves it out."""


class ThreadItemsListParams(WireModel):
    thread_id: str
    """The thread whose items to list. It need not be loaded."""
    turn_id: str | None = None
    """List only this turn's items. By default the pages run through all turns."""
    cursor: str | ThreadItemsListAnchor | None = None
    """A cursor from an earlier reply, or an item to begin after, which needs `turnId`."""
    limit: Annotated[int, Field(ge=0)] | None = None
    """The most items in the page: 25 by default, and up to 1,000."""
    sort_direction: SortDirection | None = None
    """`asc`, the default, starts at the oldest item, and `desc` at the newest."""


class ThreadItemEntry(WireModel):
    turn_id: str
    """The turn that the item is part of, for grouping the rows."""
    item: ThreadItem
    """The message or action, with all its content."""
    started_at_ms: int | None = None
    """The same as the item's own `startedAtMs`, in Unix milliseconds."""
    completed_at_ms: int | None = None
    """The same as the item's own `completedAtMs`, in Unix milliseconds."""


class ThreadItemsListResponse(HistoryPage):
    data: list[ThreadItemEntry]
    """The items in the order that was asked for, each with its turn. Inherited ones are included.
    """
