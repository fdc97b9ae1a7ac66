"""The `fs/*` and `fuzzyFileSearch` methods. A watch or a search ends with its connection."""

import os
import threading
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import anyio
from anyio.abc import TaskStatus
from anyio.to_thread import run_sync

from threadfork import limits
from threadfork.files import operations
from threadfork.files.access import refusing
from threadfork.files.search import Match, Search
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
from threadfork.rpc.envelope import to_json
from threadfork.rpc.inputs import path_of
from threadfork.rpc.peer import Call, Peer
from threadfork_protocol import files as wire
from threadfork_protocol import methods
from threadfork_protocol.base import Empty

_WATCHES: WeakKeyDictionary[Peer, dict[str, anyio.CancelScope]] = WeakKeyDictionary()


@serves(methods.FS_READ_FILE)
async def read_file(call: Call, params: wire.PathHolder) -> wire.FsReadFileResponse:
    path = path_of(params.path)
    with refusing("read", path):
        data = await run_sync(lambda: b64encode(operations.read_file(path)).decode())
    return wire.FsReadFileResponse(data_base64=data)


@serves(methods.FS_WRITE_FILE)
async def write_file(call: Call, params: wire.FsWriteFileParams) -> Empty:
    try:
        data = await run_sync(partial(b64decode, params.data_base64, validate=True))
    except ValueError as error:
        raise Refusal("invalid-base64", f"dataBase64 is not valid base64: {error}") from None
    await run_sync(operations.write_file, path_of(params.path), data)
    return Empty()


@serves(methods.FS_CREATE_DIRECTORY)
async def create_directory(call: Call, params: wire.FsCreateDirectoryParams) -> Empty:
    recursive = params.recursive is not False
    await run_sync(partial(operations.create_folder, path_of(params.path), recursive=recursive))
    return Empty()


@serves(methods.FS_CREATE_UNIQUE_DIRECTORY)
async def create_unique_directory(
    call: Call, params: wire.FsCreateUniqueDirectoryParams
) -> wire.FsCreateUniqueDirectoryResponse:
    through = path_of(params.resolve_symlinks_through or "/")
    children = params.subdirectories or ()
    wanted = path_of(params.path)
    path, complete = await run_sync(operations.claim_folder, wanted, through, children)
    return wire.FsCreateUniqueDirectoryResponse(path=str(path), subdirectories_created=complete)


@serves(methods.FS_GET_METADATA)
async def get_metadata(call: Call, params: wire.PathHolder) -> wire.FsGetMetadataResponse:
    found = await run_sync(operations.metadata, path_of(params.path))
    return wire.FsGetMetadataResponse(
        is_directory=found.is_folder,
        is_file=found.is_file,
        is_symlink=found.is_link,
        created_at_ms=found.created_ms,
        modified_at_ms=found.modified_ms,
        size_bytes=found.size,
    )


@serves(methods.FS_READ_DIRECTORY)
async def read_directory(call: Call, params: wire.PathHolder) -> wire.FsReadDirectoryResponse:
    entries = [
        wire.FsReadDirectoryEntry(
            file_name=each.name, is_directory=each.is_folder, is_file=each.is_file
        )
        for each in await run_sync(operations.read_folder, path_of(params.path))
    ]
    return wire.FsReadDirectoryResponse(entries=entries)


@serves(methods.FS_REMOVE)
async def remove(call: Call, params: wire.FsRemoveParams) -> Empty:
    recursive, force = params.recursive is not False, params.force is not False
    path = path_of(params.path)
    await run_sync(partial(operations.remove, path, recursive=recursive, force=force))
    return Empty()


@serves(methods.FS_COPY)
async def copy(call: Call, params: wire.FsCopyParams) -> Empty:
    source, destination = path_of(params.source_path), path_of(params.destination_path)
    await run_sync(partial(operations.copy, source, destination, recursive=bool(params.recursive)))
    return Empty()


@serves(methods.FS_WATCH)
async def watch(call: Call, params: wire.FsWatchParams) -> wire.PathHolder:
    watches = _WATCHES.setdefault(call.client, {})
    if params.watch_id in watches:
        raise Refusal("watch-exists", f"watchId already exists: {params.watch_id}")
    if len(watches) >= limits.WATCHES:
        raise Refusal("too-many", f"a connection has at most {limits.WATCHES} watches")
    path = path_of(params.path)
    scope = watches[params.watch_id] = anyio.CancelScope()
    if refusal := await call.manager.tasks.start(
        _run_watch, call.client, params.watch_id, path, scope
    ):
        raise refusal
    return wire.PathHolder(path=str(path))


@serves(methods.FS_UNWATCH)
async def unwatch(call: Call, params: wire.FsUnwatchParams) -> Empty:
    if scope := _WATCHES.get(call.client, {}).pop(params.watch_id, None):
        scope.cancel()
    return Empty()


async def _run_watch(
    client: Peer,
    watch_id: str,
    path: Path,
    scope: anyio.CancelScope,
    *,
    task_status: TaskStatus[Refusal | None],
) -> None:
    """Run a watch until it ends. Report started once it is active, refused or ended."""
    waiting = [task_status]

    def settle(refusal: Refusal | None = None) -> None:
        if waiting:
            waiting.pop().started(refusal)
        elif refusal:
            client.notify(methods.WARNING.name, {"message": refusal.message, "threadId": None})

    async def report(changed: list[Path]) -> None:
        await client.room()
        if not scope.cancel_called:
            notice = {"watchId": watch_id, "changedPaths": list(map(str, changed))}
            client.notify(methods.FS_CHANGED.name, notice)

    async def end_with_connection() -> None:
        await client.closed.wait()
        scope.cancel()

    with scope:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(end_with_connection)
            try:
                await operations.watch(path, settle, report)
            except Refusal as refusal:
                if _WATCHES[client].get(watch_id) is scope:
                    del _WATCHES[client][watch_id]
                settle(refusal)
                scope.cancel()
    settle()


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
