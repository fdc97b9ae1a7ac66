"""Lists of threads."""

import os

from threadfork.files.access import absolute
from threadfork.ids import is_uuid
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import cursors, inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.store.index import SortKey, ThreadQuery
from threadfork.store.info import ThreadInfo
from threadfork.threads.events import ThreadView
from threadfork_protocol import methods
from threadfork_protocol.base import PageParams
from threadfork_protocol.threads import ThreadListParams, ThreadScoped


@serves(methods.THREAD_LIST)
async def list_threads(call: Call, params: ThreadListParams) -> JsonObject:
    if params.originators:
        raise Refusal("not-supported", "filtering by `originators` is not supported")
    size = cursors.page_size(params.limit)
    query = _query(params, size + 1)
    found = [] if _matches_nothing(params) else await call.manager.list(query)
    page = found[:size]

    def cursor(info: ThreadInfo, *, inclusive: bool) -> str:
        value = info.indexed.sort_value(query.sort_key)
        return cursors.list_cursor(query.sort_key, value, info.id, inclusive=inclusive)

    return {
        "data": [views.thread(view) for view in page],
        "nextCursor": cursor(page[-1].info, inclusive=False) if len(found) > size else None,
        "backwardsCursor": cursor(page[0].info, inclusive=True) if page else None,
    }


@serves(methods.THREAD_LOADED_LIST)
async def list_loaded(call: Call, params: PageParams) -> JsonObject:
    if params.cursor and not is_uuid(params.cursor):
        raise cursors.invalid(params.cursor)
    ids = [each for each in call.manager.loaded_ids() if each > (params.cursor or "")]
    page = ids if params.limit is None else ids[: max(1, params.limit)]
    return {"data": page, "nextCursor": page[-1] if len(page) < len(ids) else None}


@serves(methods.THREAD_TREE)
async def tree(call: Call, params: ThreadScoped) -> JsonObject:
    family = await call.manager.family(inputs.thread_id(params.thread_id))
    return {"data": [_node(view) for view in family], "nextCursor": None}


def _node(view: ThreadView) -> JsonObject:
    info, header = view.info, view.info.summary.header
    return {
        "id": info.id,
        "forkedFromId": header.forked_from_id,
        "forkedAtTurnId": header.forked_at_turn_id,
        "name": info.summary.name,
        "preview": info.preview,
        "archived": info.archived,
        "deleted": header.deleted,
        "turnCount": 0 if header.deleted else info.summary.tally.turns,
        "workspaceFork": views.workspace(view.workspace),
    }


def _query(params: ThreadListParams, limit: int) -> ThreadQuery:
    sort_key: SortKey = "created_at"
    if params.sort_key and params.sort_key != "section_position":
        sort_key = params.sort_key
    after, inclusive = (
        cursors.list_anchor(params.cursor, sort_key) if params.cursor else (None, False)
    )
    cwds = [params.cwd] if isinstance(params.cwd, str) else params.cwd
    return ThreadQuery(
        limit=limit,
        archived=bool(params.archived),
        sort_key=sort_key,
        descending=params.sort_direction != "asc",
        after=after,
        inclusive=inclusive,
        cwds=None if cwds is None else [path for cwd in cwds for path in _spellings(cwd)],
        providers=params.model_providers or None,
        included_ids=_ids(params.included_thread_ids),
        excluded_ids=_ids(params.excluded_thread_ids),
        search_term=params.search_term,
    )


def _spellings(cwd: str) -> set[str]:
    path = absolute("cwd", cwd)
    return {path, os.path.realpath(path)}


def _ids(given: list[str] | None) -> list[str] | None:
    return None if given is None else [inputs.thread_id(each) for each in given]


def _matches_nothing(params: ThreadListParams) -> bool:
    """No thread here is a sub-agent, is attached to another, or has a project or a section."""
    return bool(
        (params.source_kinds and views.SOURCE not in params.source_kinds)
        or params.parent_thread_id
        or params.ancestor_thread_id
        or params.attached_to_thread_id
        or params.project_id
        or params.section_id
    )
