"""Reading and writing files and directories."""

import os
from base64 import b64decode, b64encode
from functools import partial
from pathlib import Path

from anyio.to_thread import run_sync

from threadfork.files import operations
from threadfork.files.access import refusing
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.files import (
    FsCopyParams,
    FsCreateDirectoryParams,
    FsCreateUniqueDirectoryParams,
    FsRemoveParams,
    FsWriteFileParams,
    PathHolder,
)


def path_of(text: str) -> Path:
    """An absolute path. As in Codex, `..` is removed as text, before any link is followed."""
    return Path(os.path.abspath(text))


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
