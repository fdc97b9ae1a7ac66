"""The `thread/*` methods that only read: one thread, pages of its history, lists and search."""

import os
from collections.abc import Sequence
from functools import cache, partial

from anyio.from_thread import check_cancelled

from threadfork import limits
from threadfork.files.access import absolute
from threadfork.history.turns import Turn
from threadfork.ids import is_uuid
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.envelope import Bulk
from threadfork.rpc.peer import Call
from threadfork.store.index import SortKey, ThreadQuery, is_one_of
from threadfork.store.pages import Anchor, PageQuery
from threadfork.store.queries import ThreadInfo
from threadfork.store.search import Hit, SearchQuery
from threadfork.threads.events import ThreadView
from threadfork_protocol import methods
from threadfork_protocol.base import PageParams
from threadfork_protocol.history import (
    ThreadItemsListParams,
    ThreadTurnsListParams,
    TurnsPageParams,
)
from threadfork_protocol.library import ThreadSearchParams
from threadfork_protocol.threads import (
    ThreadListParams,
    ThreadLoadedListResponse,
    ThreadReadParams,
    ThreadScoped,
    ThreadTreeNode,
    ThreadTreeResponse,
)
from threadfork_protocol.turns import TurnItemsView

_SUB_AGENT_KINDS = frozenset({"subAgent", "subAgentThreadSpawn"})


@serves_json(methods.THREAD_READ)
async def read(call: Call, params: ThreadReadParams) -> JsonObject:
    view = await call.manager.read(inputs.thread_id(params.thread_id))
    thread = await thread_with_turns(call, view) if params.include_turns else views.thread(view)
    return {"thread": thread}


@serves_json(methods.THREAD_TURNS_LIST)
async def list_turns(call: Call, params: ThreadTurnsListParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    return await turns_page(call, thread_id, params, params.cursor)


@serves_json(methods.THREAD_ITEMS_LIST)
async def list_items(call: Call, params: ThreadItemsListParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    descending = params.sort_direction == "desc"
    query = PageQuery(inputs.page_size(params.limit), descending, _item_anchor(params))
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


@serves_json(methods.THREAD_LIST)
async def list_threads(call: Call, params: ThreadListParams) -> JsonObject:
    if params.originators:
        raise Refusal("not-supported", "filtering by `originators` is not supported")
    size = inputs.page_size(params.limit)
    query = _list_query(params, size + 1)
    found = [] if _matches_nothing(params) else await call.manager.list(query)
    page = found[:size]

    def cursor(info: ThreadInfo, *, inclusive: bool) -> str:
        value = info.indexed.sort_value(query.sort_key)
        return inputs.list_cursor(query.sort_key, value, info.id, inclusive=inclusive)

    return {
        "data": [views.thread(view) for view in page],
        "nextCursor": cursor(page[-1].info, inclusive=False) if len(found) > size else None,
        "backwardsCursor": cursor(page[0].info, inclusive=True) if page else None,
    }


@serves(methods.THREAD_LOADED_LIST)
async def list_loaded(call: Call, params: PageParams) -> ThreadLoadedListResponse:
    if params.cursor and not is_uuid(params.cursor):
        raise inputs.invalid(params.cursor)
    ids = [each for each in call.manager.loaded_ids() if each > (params.cursor or "")]
    page = ids if params.limit is None else ids[: max(1, params.limit)]
    return ThreadLoadedListResponse(
        data=page, next_cursor=page[-1] if len(page) < len(ids) else None
    )


@serves(methods.THREAD_TREE)
async def tree(call: Call, params: ThreadScoped) -> ThreadTreeResponse:
    family = await call.manager.family(inputs.thread_id(params.thread_id))
    return ThreadTreeResponse(data=[_node(view) for view in family], next_cursor=None)


@serves_json(methods.THREAD_SEARCH)
async def search_threads(call: Call, params: ThreadSearchParams) -> JsonObject:
    size = inputs.page_size(params.limit)
    query = _search_query(params, size + 1)

    def give_up_if_stopping() -> None:
        check_cancelled()
        if call.client.is_stopping:  # what is indexed so far is kept for the next search
            raise Refusal("storage-failed", "the server is stopping")

    found, threads = await call.manager.search(query, give_up_if_stopping)
    if _names_no_source(params.source_kinds):
        found = []
    page = found[:size]

    def cursor(hit: Hit, *, inclusive: bool) -> str:
        place = (hit.sort_value, hit.thread_id)
        return inputs.list_cursor(query.sort_key, *place, inclusive=inclusive)

    return {
        "data": views.search_results(page, threads),
        "nextCursor": cursor(page[-1], inclusive=False) if len(found) > size else None,
        "backwardsCursor": cursor(page[0], inclusive=True) if page else None,
    }


async def thread_with_turns(call: Call, view: ThreadView) -> JsonObject:
    page = await call.manager.all_turns(view.info.id)
    return {**views.thread(view, page.gaps), "turns": _turns(call, page.entries, "full")}


async def turns_page(
    call: Call, thread_id: str, params: TurnsPageParams, cursor: str | None = None
) -> JsonObject:
    anchor = inputs.history_anchor(cursor) if cursor else None
    query = PageQuery(inputs.page_size(params.limit), params.sort_direction != "asc", anchor)
    page = await call.manager.turns(thread_id, query)
    return {
        "data": _turns(call, page.entries, params.items_view or "summary"),
        **_cursors([(turn.id, None) for turn in page.entries], page.more),
        "historyGaps": views.gaps(page.gaps),
    }


def backwards_cursors(info: ThreadInfo) -> JsonObject:
    """Cursors at the newest turn and item, made without reading either."""
    turn_id = info.summary.tally.last_turn_id
    cursor = turn_id and inputs.history_cursor(Anchor(turn_id, None, inclusive=True))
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
        return inputs.history_anchor(params.cursor)
    if not params.turn_id:
        raise Refusal("invalid-cursor", "invalid cursor: an item anchor needs a `turnId`")
    return Anchor(params.turn_id, params.cursor.item_id, inclusive=False)


def _cursors(places: Sequence[tuple[str, str | None]], more: bool) -> JsonObject:
    return {
        "nextCursor": inputs.history_cursor(Anchor(*places[-1], False)) if more else None,
        "backwardsCursor": inputs.history_cursor(Anchor(*places[0], True)) if places else None,
    }


def _node(view: ThreadView) -> ThreadTreeNode:
    info, header = view.info, view.info.summary.header
    return ThreadTreeNode(
        id=info.id,
        parent_thread_id=header.parent_thread_id,
        forked_from_id=header.forked_from_id,
        forked_at_turn_id=header.forked_at_turn_id,
        name=info.summary.name,
        preview=info.preview,
        archived=info.archived,
        deleted=header.deleted,
        turn_count=0 if header.deleted else info.summary.tally.turns,
        workspace_fork=views.workspace_fork(view.workspace) if view.workspace else None,
    )


def _list_query(params: ThreadListParams, limit: int) -> ThreadQuery:
    sort_key: SortKey = "created_at"
    if params.sort_key and params.sort_key != "section_position":
        sort_key = params.sort_key
    after, inclusive = (
        inputs.list_anchor(params.cursor, sort_key) if params.cursor else (None, False)
    )
    parent, ancestor = params.parent_thread_id, params.ancestor_thread_id
    if parent and ancestor:
        message = "parentThreadId and ancestorThreadId are mutually exclusive"
        raise Refusal("conflicting-params", message)
    return ThreadQuery(
        limit=limit,
        archived=bool(params.archived),
        sort_key=sort_key,
        descending=params.sort_direction != "asc",
        after=after,
        inclusive=inclusive,
        cwds=_folders(params.cwd),
        subfolders=bool(params.subfolders),
        providers=params.model_providers or None,
        included_ids=_ids(params.included_thread_ids),
        excluded_ids=_ids(params.excluded_thread_ids),
        search_term=params.search_term,
        sub_agents=_sub_agents(params.source_kinds, default=bool(parent or ancestor)),
        parent_id=inputs.thread_id(parent, "parent thread") if parent else None,
        ancestor_id=inputs.thread_id(ancestor, "ancestor thread") if ancestor else None,
    )


def _sub_agents(source_kinds: list[str] | None, *, default: bool = False) -> bool | None:
    """Whether `sourceKinds` asks for sub-agents or for other threads. None if for both."""
    if not source_kinds:
        return default
    if _SUB_AGENT_KINDS.isdisjoint(source_kinds):
        return False
    return None if views.SOURCE in source_kinds else True


def _names_no_source(source_kinds: list[str] | None) -> bool:
    return bool(source_kinds and {views.SOURCE, *_SUB_AGENT_KINDS}.isdisjoint(source_kinds))


def _folders(cwd: str | list[str] | None) -> list[str] | None:
    """The folders of a `cwd` filter, with links resolved."""
    if cwd is None:
        return None
    paths = [absolute("cwd", each) for each in ([cwd] if isinstance(cwd, str) else cwd)]
    return list(map(os.path.realpath, paths))


def _ids(given: list[str] | None) -> list[str] | None:
    return None if given is None else [inputs.thread_id(each) for each in given]


def _matches_nothing(params: ThreadListParams) -> bool:
    """Whether the filter asks for what no thread here has, such as a project."""
    return bool(
        _names_no_source(params.source_kinds)
        or params.attached_to_thread_id
        or params.project_id
        or params.section_id
    )


def _search_query(params: ThreadSearchParams, limit: int) -> SearchQuery:
    sort_key = params.sort_key or "created_at"
    after, inclusive = (
        inputs.list_anchor(params.cursor, sort_key) if params.cursor else (None, False)
    )
    folders = _folders(params.cwd)
    in_folder = partial(is_one_of, set(folders or ()), bool(params.subfolders))
    return SearchQuery(
        term=params.search_term,
        limit=limit,
        archived=bool(params.archived),
        sort_key=sort_key,
        descending=params.sort_direction != "asc",
        after=after,
        inclusive=inclusive,
        distinct=bool(params.distinct),
        since_ms=(params.updated_since or 0) * 1000,
        in_folder=None if folders is None else cache(in_folder),
        sub_agents=_sub_agents(params.source_kinds),
    )
