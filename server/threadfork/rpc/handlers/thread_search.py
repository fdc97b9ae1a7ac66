"""Finding threads by their words."""

from anyio.from_thread import check_cancelled

from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import cursors, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.rpc.search_views import search_results
from threadfork.store.search import Hit, SearchQuery
from threadfork_protocol import methods
from threadfork_protocol.library import ThreadSearchParams


@serves(methods.THREAD_SEARCH)
async def search_threads(call: Call, params: ThreadSearchParams) -> JsonObject:
    size = cursors.page_size(params.limit)
    query = _query(params, size + 1)

    def give_up_if_stopping() -> None:
        check_cancelled()
        if call.client.is_stopping:  # what is indexed so far is kept for the next search
            raise Refusal("storage-failed", "the server is stopping")

    found, threads = await call.manager.search(query, give_up_if_stopping)
    if params.source_kinds and views.SOURCE not in params.source_kinds:
        found = []
    page = found[:size]

    def cursor(hit: Hit, *, inclusive: bool) -> str:
        place = (hit.sort_value, hit.thread_id)
        return cursors.list_cursor(query.sort_key, *place, inclusive=inclusive)

    return {
        "data": search_results(page, threads),
        "nextCursor": cursor(page[-1], inclusive=False) if len(found) > size else None,
        "backwardsCursor": cursor(page[0], inclusive=True) if page else None,
    }


def _query(params: ThreadSearchParams, limit: int) -> SearchQuery:
    sort_key = params.sort_key or "created_at"
    after, inclusive = (
        cursors.list_anchor(params.cursor, sort_key) if params.cursor else (None, False)
    )
    return SearchQuery(
        term=params.search_term,
        limit=limit,
        archived=bool(params.archived),
        sort_key=sort_key,
        descending=params.sort_direction != "asc",
        after=after,
        inclusive=inclusive,
    )
