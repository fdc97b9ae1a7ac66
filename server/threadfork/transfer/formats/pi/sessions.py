"""A session file as a thread, and its other branches as forks."""

import re
from functools import partial
from pathlib import Path

from threadfork.jsontext import JsonObject
from threadfork.transfer.formats.pi.tree import Tree
from threadfork.transfer.formats.pi.turns import turn_at
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.source import Conversation, Source
from threadfork.transfer.values import count, text, thread_id_for, time_ms

_LATEST_VERSION = 3
_RETIRED = re.compile(r"\.jsonl\.(reset|deleted)\.")  # OpenClaw's names for ended sessions


def is_header(line: JsonObject) -> bool:
    return line.get("type") == "session" and bool(text(line.get("id")))


def thread_id_of(header: JsonObject) -> str:
    """An id such as `main` recurs in unrelated sessions, so their times tell them apart."""
    return thread_id_for(header["id"], header.get("timestamp"))


def parent_path(header: JsonObject) -> str:
    return text(header.get("parentSession")) or text(header.get("branchedFrom"))


def session(
    path: Path, size: int, mtime_ms: int, header: JsonObject, parent_id: str | None
) -> Source:
    created_at_ms, cwd = time_ms(header.get("timestamp"), mtime_ms), text(header.get("cwd"))
    return Source(
        id=header["id"],
        thread_id=thread_id_of(header),
        path=path,
        size=size,
        created_at_ms=created_at_ms,
        cwd=cwd,
        parent_id=parent_id,
        archived=bool(_RETIRED.search(path.name)),
        originator="pi",
        read=partial(_read, path, created_at_ms, cwd, count(header.get("version"))),
    )


def _read(path: Path, created_at_ms: int, cwd: str, version: int, reader: Reader) -> Conversation:
    if version > _LATEST_VERSION:
        reader.warn(f"It is of version {version}, and was read as version {_LATEST_VERSION}.")
    tree = Tree(reader, path, created_at_ms)
    tip = turn_at(tree, tree.leaf, cwd)
    ends = {node.key: end for node in tree.childless.values() if (end := turn_at(tree, node, cwd))}
    branches = [(key, end) for key, end in ends.items() if not (tip and key == tip.key)]
    return Conversation(tip, tree.updated_at_ms, tree.name, branches)
