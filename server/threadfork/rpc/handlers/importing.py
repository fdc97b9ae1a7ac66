"""`thread/import`, and the import of a thread that a request names by its path."""

from pathlib import Path

from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.threads.blocking import blocking
from threadfork_protocol import methods
from threadfork_protocol.library import ThreadImportParams


@serves(methods.THREAD_IMPORT)
async def import_threads(call: Call, params: ThreadImportParams) -> JsonObject:
    results = await call.manager.import_path(call, _path(params.path), dry_run=bool(params.dry_run))
    return {"data": [result.as_row() for result in results], "nextCursor": None}


async def thread_at(call: Call, path: str) -> str:
    """Import one file and the ancestors that it needs."""
    file = _path(path)
    if await blocking(file.is_dir):
        raise Refusal("import-failed", f"{file} is a folder; use thread/import")
    result = (await call.manager.import_path(call, file, dry_run=False))[0]
    if result.thread_id is None or result.error:
        raise Refusal("import-failed", result.error or f"{file} holds no conversation")
    return result.thread_id


def _path(path: str) -> Path:
    if not path:
        raise Refusal("invalid-input", "`path` must not be empty")
    return Path(absolute("path", path))
