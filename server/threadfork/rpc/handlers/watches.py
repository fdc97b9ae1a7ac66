"""Watches on files and directories. Each belongs to one connection, and ends with it."""

from pathlib import Path
from weakref import WeakKeyDictionary

import anyio
from anyio.abc import TaskStatus

from threadfork import limits
from threadfork.files import watching
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
from threadfork.rpc.handlers.files import path_of
from threadfork.rpc.peer import Call, Peer
from threadfork_protocol import methods
from threadfork_protocol.files import FsUnwatchParams, FsWatchParams

_WATCHES: WeakKeyDictionary[Peer, dict[str, anyio.CancelScope]] = WeakKeyDictionary()


@serves(methods.FS_WATCH)
async def watch(call: Call, params: FsWatchParams) -> JsonObject:
    watches = _WATCHES.setdefault(call.client, {})
    if params.watch_id in watches:
        raise Refusal("watch-exists", f"watchId already exists: {params.watch_id}")
    if len(watches) >= limits.WATCHES:
        raise Refusal("too-many", f"a connection has at most {limits.WATCHES} watches")
    path = path_of(params.path)
    scope = watches[params.watch_id] = anyio.CancelScope()
    if refusal := await call.manager.tasks.start(_run, call.client, params.watch_id, path, scope):
        raise refusal
    return {"path": str(path)}


@serves(methods.FS_UNWATCH)
async def unwatch(call: Call, params: FsUnwatchParams) -> JsonObject:
    if scope := _WATCHES.get(call.client, {}).pop(params.watch_id, None):
        scope.cancel()
    return {}


async def _run(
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
