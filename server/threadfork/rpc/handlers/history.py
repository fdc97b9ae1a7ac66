"""Reading a thread and its history."""

from collections.abc import Sequence
from functools import partial

from threadfork import limits
from threadfork.history.turns import Turn
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import cursors, inputs, views
from threadfork.rpc.bulk import Bulk
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.store.info import ThreadInfo
from threadfork.store.pages import Anchor, PageQuery
from threadfork.threads.events import ThreadView
from threadfork_protocol import methods
from threadfork_protocol.history import (
    ThreadItemsListParams,
    ThreadTurnsListParams,
    TurnsPageParams,
)
from threadfork_protocol.threads import ThreadReadParams
from threadfork_protocol.turns import TurnItemsView


@serves(methods.THREAD_READ)
async def read(call: Call, params: ThreadReadParams) -> JsonObject:
    view = await call.manager.read(inputs.thread_id(params.thread_id))
    return {"thread": await thread(call, view, with_turns=bool(params.include_turns))}


@serves(methods.THREAD_TURNS_LIST)
async def list_turns(call: Call, params: ThreadTurnsListParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    return await turns_page(call, thread_id, params, params.cursor)


@serves(methods.THREAD_ITEMS_LIST)
async def list_items(call: Call, params: ThreadItemsListParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    descending = params.sort_direction == "desc"
    query = PageQuery(cursors.page_size(params.limit), descending, _item_anchor(params))
    page = await call.manager.items(thread_id, query, params.turn_id)
    data = [
        {
            "turnId": turn_id,
            "item": views.item(*timed),
            "startedAtMs": timed.started_at_ms,
            "completedAtMs": timed.completed_at_ms,
        }
        for turn_id, timed in page.entries
    ]
    places = [(turn_id, timed.item.id) for turn_id, timed in page.entries]
    return {"data": data, **_cursors(places, page.more), "historyGaps": views.gaps(page.gaps)}


async def thread(call: Call, view: ThreadView, *, with_turns: bool) -> JsonObject:
    if not with_turns:
        return views.thread(view)
    page = await call.manager.all_turns(view.info.id)
    return views.thread(view, page.gaps) | {"turns": _turns(call, page.entries, "full")}


async def turns_page(
    call: Call, thread_id: str, params: TurnsPageParams, cursor: str | None = None
) -> JsonObject:
    anchor = cursors.history_anchor(cursor) if cursor else None
    query = PageQuery(cursors.page_size(params.limit), params.sort_direction != "asc", anchor)
    page = await call.manager.turns(thread_id, query)
    return {
        "data": _turns(call, page.entries, params.items_view or "summary"),
        **_cursors([(turn.id, None) for turn in page.entries], page.more),
        "historyGaps": views.gaps(page.gaps),
    }


def backwards_cursors(info: ThreadInfo) -> JsonObject:
    """Cursors at the newest turn and item, made without reading either."""
    turn_id = info.summary.tally.last_turn_id
    cursor = turn_id and cursors.history_cursor(Anchor(turn_id, None, inclusive=True))
    return {"turnsBackwardsCursor": cursor, "itemsBackwardsCursor": cursor}


def _turns(call: Call, turns: Sequence[Turn], items_view: TurnItemsView) -> object:
    shape = partial(views.turn, items_view=items_view)
    if len(turns) <= limits.BULK_BATCH or call.bulk:
        return list(map(shape, turns))
    call.bulk = Bulk(turns, shape)
    return Bulk.PLACE


def _item_anchor(params: ThreadItemsListParams) -> Anchor | None:
    if not params.cursor:
        return None
    if isinstance(params.cursor, str):
        return cursors.history_anchor(params.cursor)
    if not params.turn_id:
        raise Refusal("invalid-cursor", "invalid cursor: an item anchor needs a `turnId`")
    return Anchor(params.turn_id, params.cursor.item_id, inclusive=False)


def _cursors(places: Sequence[tuple[str, str | None]], more: bool) -> JsonObject:
    return {
        "nextCursor": cursors.history_cursor(Anchor(*places[-1], False)) if more else None,
        "backwardsCursor": cursors.history_cursor(Anchor(*places[0], True)) if places else None,
    }
