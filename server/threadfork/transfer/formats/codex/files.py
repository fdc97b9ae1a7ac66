"""The first lines of a rollout, which say whose it is and what it inherits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from threadfork.jsontext import JsonObject
from threadfork.transfer.values import count, ids_in_name, table, text, thread_id_for, time_ms

_EVERYTHING = 2**64 - 1
_META_KEPT = ("id", "cwd", "git", "originator", "thread_source")


@dataclass(frozen=True, slots=True)
class Paginated:
    """A `history_base`. Its offset no longer holds if the file's line endings were changed."""

    file_id: str
    ordinal: int
    offset: int


@dataclass(frozen=True, slots=True)
class Counted:
    """A `fork_reference`."""

    file_id: str
    path: str  # where the parent was then
    prompts: int | None  # None: all of them
    at_ms: int


@dataclass(frozen=True, slots=True)
class CodexFile:
    path: Path
    size: int
    thread_id: str
    file_id: str  # the thread's id, but in a file that a revert began
    created_at_ms: int
    meta: JsonObject
    parent_id: str | None
    base: Paginated | Counted | None


def is_header(line: JsonObject) -> bool:
    oldest = "type" not in line and {"id", "timestamp", "instructions"} <= line.keys()
    return oldest or line.get("type") == "session_meta"


def codex_file(
    path: Path, size: int, mtime_ms: int, header: JsonObject, rest: Iterable[JsonObject]
) -> CodexFile | None:
    meta, named = table(header.get("payload", header)), ids_in_name(path.name)
    if not (source_id := text(meta.get("id"))):
        return None
    thread_id = thread_id_for(source_id)
    file = CodexFile(
        path,
        size,
        thread_id,
        named[1] if named[:-1] == [thread_id] else thread_id,
        time_ms(meta.get("timestamp"), time_ms(header.get("timestamp"), mtime_ms)),
        {name: meta.get(name) for name in _META_KEPT},
        thread_id_for(parent) if (parent := text(meta.get("forked_from_id"))) else None,
        None,
    )
    base = table(meta.get("history_base"))
    if base_id := text(base.get("thread_id")).lower():
        ordinal, offset = base.get("end_ordinal_exclusive"), base.get("end_byte_offset")
        return replace(file, base=Paginated(base_id, count(ordinal), count(offset)))
    for line in rest:
        payload = table(line.get("payload"))
        if line.get("type") == "session_meta" and text(payload.get("id")) not in ("", source_id):
            file = replace(file, parent_id=file.parent_id or thread_id_for(payload["id"]))
        elif line.get("type") == "fork_reference":
            reference = _reference(file, payload, time_ms(line.get("timestamp"), 0))
            return replace(file, base=reference, parent_id=file.parent_id or reference.file_id)
        elif line.get("type") == "response_item":
            break
    return file


def _reference(file: CodexFile, payload: JsonObject, at_ms: int) -> Counted:
    path, nth = text(payload.get("rollout_path")), payload.get("nth_user_message")
    file_id = next(reversed(ids_in_name(path)), file.parent_id or thread_id_for(path))
    number = int(nth) if isinstance(nth, int | float) else -1
    prompts = None if number >= _EVERYTHING else number
    return Counted(file_id, path, prompts, max(at_ms, file.created_at_ms))
