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
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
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
                await watching.watch(path, settle, report)
            except Refusal as refusal:
                if _WATCHES[client].get(watch_id) is scope:
                    del _WATCHES[client][watch_id]
                settle(refusal)
                scope.cancel()
    settle()
