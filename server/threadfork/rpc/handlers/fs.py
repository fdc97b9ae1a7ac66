"""The `fs/*` methods: read, write and watch files. A watch ends with its connection."""

from base64 import b64decode, b64encode
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import anyio
from anyio.abc import TaskStatus
from anyio.to_thread import run_sync

from threadfork import limits
from threadfork.files import operations, watching
from threadfork.files.access import refusing
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
from threadfork.rpc.inputs import path_of
from threadfork.rpc.peer import Call, Peer
from threadfork_protocol import methods
from threadfork_protocol.files import (
    FsCopyParams,
    FsCreateDirectoryParams,
    FsCreateUniqueDirectoryParams,
    FsRemoveParams,
    FsUnwatchParams,
    FsWatchParams,
    FsWriteFileParams,
    PathHolder,
)

_WATCHES: WeakKeyDictionary[Peer, dict[str, anyio.CancelScope]] = WeakKeyDictionary()


@serves(methods.FS_READ_FILE)
async def read_file(call: Call, params: PathHolder) -> JsonObject:
    path = path_of(params.path)
    with refusing("read", path):
        data = await run_sync(lambda: b64encode(operations.read_file(path)).decode())
    return {"dataBase64": data}


@serves(methods.FS_WRITE_FILE)
async def write_file(call: Call, params: FsWriteFileParams) -> JsonObject:
    try:
        data = await run_sync(partial(b64decode, params.data_base64, validate=True))
    except ValueError as error:
        raise Refusal("invalid-base64", f"dataBase64 is not valid base64: {error}") from None
    await run_sync(operations.write_file, path_of(params.path), data)
    return {}


@serves(methods.FS_CREATE_DIRECTORY)
async def create_directory(call: Call, params: FsCreateDirectoryParams) -> JsonObject:
    recursive = params.recursive is not False
    await run_sync(partial(operations.create_folder, path_of(params.path), recursive=recursive))
    return {}


@serves(methods.FS_CREATE_UNIQUE_DIRECTORY)
async def create_unique_directory(call: Call, params: FsCreateUniqueDirectoryParams) -> JsonObject:
    through = path_of(params.resolve_symlinks_through or "/")
    children = params.subdirectories or ()
    wanted = path_of(params.path)
    path, complete = await run_sync(operations.claim_folder, wanted, through, children)
    return {"path": str(path), "subdirectoriesCreated": complete}


@serves(methods.FS_GET_METADATA)
async def get_metadata(call: Call, params: PathHolder) -> JsonObject:
    found = await run_sync(operations.metadata, path_of(params.path))
    return {
        "isDirectory": found.is_folder,
        "isFile": found.is_file,
        "isSymlink": found.is_link,
        "createdAtMs": found.created_ms,
        "modifiedAtMs": found.modified_ms,
        "sizeBytes": found.size,
    }


@serves(methods.FS_READ_DIRECTORY)
async def read_directory(call: Call, params: PathHolder) -> JsonObject:
    entries = await run_sync(operations.read_folder, path_of(params.path))
    rows = [{"fileName": e.name, "isDirectory": e.is_folder, "isFile": e.is_file} for e in entries]
    return {"entries": rows}


@serves(methods.FS_REMOVE)
async def remove(call: Call, params: FsRemoveParams) -> JsonObject:
    recursive, force = params.recursive is not False, params.force is not False
    path = path_of(params.path)
    await run_sync(partial(operations.remove, path, recursive=recursive, force=force))
    return {}


@serves(methods.FS_COPY)
async def copy(call: Call, params: FsCopyParams) -> JsonObject:
    source, destination = path_of(params.source_path), path_of(params.destination_path)
    await run_sync(partial(operations.copy, source, destination, recursive=bool(params.recursive)))
    return {}


@serves(methods.FS_WATCH)
async def watch(call: Call, params: FsWatchParams) -> JsonObject:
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
    return {"path": str(path)}


@serves(methods.FS_UNWATCH)
async def unwatch(call: Call, params: FsUnwatchParams) -> JsonObject:
    if scope := _WATCHES.get(call.client, {}).pop(params.watch_id, None):
        scope.cancel()
    return {}


async def _run_watch(
    client: Peer,
    watch_id: str,
    path: Path,
    scope: anyio.CancelScope,
    *,
    task_status: TaskStatus[Refusal | None],
) -> None:
    """Has started once the watch is active, is refused, or was ended first."""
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
                await watching.watch(path, settle, report)
            except Refusal as refusal:
                if _WATCHES[client].get(watch_id) is scope:
                    del _WATCHES[client][watch_id]
                settle(refusal)
                scope.cancel()
    settle()
