"""The `fuzzyFileSearch` methods: single queries, and sessions that list their roots once."""

import os
import threading
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from anyio.to_thread import run_sync

from threadfork import limits
from threadfork.files.search import Match, Search
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
from threadfork.rpc.envelope import to_json
from threadfork.rpc.peer import Call, Peer
from threadfork_protocol import files as wire
from threadfork_protocol import methods
from threadfork_protocol.base import Empty


@dataclass(slots=True)
class _Session:
    search: Search
    superseded: threading.Event = field(default_factory=threading.Event)  # of its latest query

    def end(self) -> None:
        self.search.ended.set()
        self.superseded.set()


_RUNNING: WeakKeyDictionary[Peer, dict[str, Search]] = WeakKeyDictionary()
_SESSIONS: WeakKeyDictionary[Peer, dict[str, _Session]] = WeakKeyDictionary()


@serves(methods.FUZZY_FILE_SEARCH)
async def search_once(
    call: Call, params: wire.FuzzyFileSearchParams
) -> wire.FuzzyFileSearchResponse:
    running, token = _RUNNING.setdefault(call.client, {}), params.cancellation_token
    search = Search(params.roots)
    if token is not None:
        if token in running:
            running[token].ended.set()
        running[token] = search
    try:
        matches = await run_sync(search.find, params.query, search.ended)
        return wire.FuzzyFileSearchResponse(files=_files(matches))
    finally:
        if token is not None and running.get(token) is search:
            del running[token]


@serves(methods.SEARCH_SESSION_START)
async def start_session(call: Call, params: wire.FuzzyFileSearchSessionStartParams) -> Empty:
    sessions, session = _SESSIONS.setdefault(call.client, {}), _Session(Search(params.roots))
    if params.session_id in sessions:
        sessions[params.session_id].end()
    elif len(sessions) >= limits.SEARCH_SESSIONS:
        message = f"a connection has at most {limits.SEARCH_SESSIONS} search sessions"
        raise Refusal("too-many", message)
    sessions[params.session_id] = session
    return Empty()


@serves(methods.SEARCH_SESSION_UPDATE)
async def update_session(call: Call, params: wire.FuzzyFileSearchSessionUpdateParams) -> Empty:
    session = _SESSIONS.get(call.client, {}).get(params.session_id)
    if session is None:
        message = f"fuzzy file search session not found: {params.session_id}"
        raise Refusal("search-session-not-found", message)
    session.superseded.set()
    superseded = session.superseded = threading.Event()
    matches = await run_sync(session.search.find, params.query, superseded)
    if not superseded.is_set():
        scope = {"sessionId": params.session_id}
        found = {**scope, "query": params.query, "files": list(map(to_json, _files(matches)))}
        call.notify(methods.SEARCH_SESSION_UPDATED.name, found)
        call.notify(methods.SEARCH_SESSION_COMPLETED.name, scope)
    return Empty()


@serves(methods.SEARCH_SESSION_STOP)
async def stop_session(call: Call, params: wire.SearchSessionScoped) -> Empty:
    if session := _SESSIONS.get(call.client, {}).pop(params.session_id, None):
        session.end()
    return Empty()


def _files(matches: list[Match]) -> list[wire.FuzzyFileSearchResult]:
    return [
        wire.FuzzyFileSearchResult(
            root=match.root,
            path=match.path,
            match_type="directory" if match.is_folder else "file",
            file_name=os.path.basename(match.path),
            score=match.score,
            indices=list(match.indices),
        )
        for match in matches
    ]
