"""What the lines of a session say about its tree, each taken by itself."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from threadfork import jsontext
from threadfork.jsontext import JsonObject
from threadfork.transfer.jsonl import Reader, damage_warnings
from threadfork.transfer.values import count, table, text, time_ms

Kind = Literal[
    "prompt",
    "reply",  # of the model or of a tool
    "errand",  # a compaction, or a command that the user ran
    "news",  # for the model only
]

Counts = tuple[int, ...]
"""The fields of a `Usage`."""

Id = str | int
"""An entry's own, or else its place among the file's objects."""

Saying = tuple[Kind, bytes, Counts | None, Id | None]
"""The kind, what the key is made of, a response's tokens, and the entry that this one is about."""

PiEntry = tuple[Id, Id | None, int, int, int, bool, Saying | str | None]
"""Its id, its parent's, its line's start and end, its time, whether a line was skipped before it,
and what it says or, as text, the session's new name. Plain tuples, since there are many to pass on.
"""

PREVIOUS = -1
"""The parent of an entry that names none."""

_ROLES: dict[str, Kind] = {
    "user": "prompt",
    "assistant": "reply",
    "toolResult": "reply",
    "bashExecution": "errand",
    "custom": "news",
    "hookMessage": "news",
    "branchSummary": "news",
}
_TYPES: dict[str, Kind] = {
    "compaction": "errand",
    "branch_summary": "news",
    "custom_message": "news",
    "context_edit": "reply",
}
_BOOKKEEPING = ("custom", "label", "model_change", "system", "thinking_level_change", "usage")
# Not ids, which a later release of pi adds to an older file.
_CONTENT = ("content", "summary", "command", "output", "toolCallId", "timestamp", "replacement")


def entries_in(reader: Reader, path: Path, at_ms: int) -> Iterator[PiEntry]:
    damage: Counter[str] = Counter()
    skipped = 0
    for index, (start, end, line) in enumerate(reader.lines(path, damage=damage)):
        if (kind := line.get("type", "session")) == "session":
            continue
        if after_damage := bool(damage) and damage["skipped"] > skipped:
            skipped = damage["skipped"]
        parent = text(line["parentId"]) if "parentId" in line else PREVIOUS
        body = body_of(line)
        at_ms = time_ms(line.get("timestamp"), 0) or time_ms(body.get("timestamp"), at_ms)
        yield (
            text(line.get("id")) or index,
            None if not parent and line["parentId"] is None else parent,
            start,
            end,
            at_ms,
            after_damage,
            text(line.get("name")) if kind == "session_info" else _saying(kind, body, reader),
        )
    for warning in damage_warnings(path, damage):
        reader.warn(warning)


def body_of(entry: JsonObject) -> JsonObject:
    return table(entry.get("message")) if entry.get("type") == "message" else entry


def _saying(line_type: object, body: JsonObject, reader: Reader) -> Saying | None:
    role = body.get("role")
    if not (kind := _ROLES.get(text(role)) or _TYPES.get(text(line_type))):
        if (name := text(role or line_type)[:64]) not in _BOOKKEEPING:
            reader.warn(f"Left out entries of the unknown kind `{name}`.")
        return None
    return (
        kind,
        jsontext.dumps([kind, *map(body.get, _CONTENT)]),
        _counts(table(body.get("usage"))) if role == "assistant" else None,
        _target(body) if line_type in ("compaction", "context_edit") else None,
    )


def _target(entry: JsonObject) -> Id:
    named = text(entry.get("targetId")) or text(entry.get("firstKeptEntryId"))
    return named or count(entry.get("firstKeptEntryIndex"))


def _counts(usage: JsonObject) -> Counts | None:
    cached, written = count(usage.get("cacheRead")), count(usage.get("cacheWrite"))
    given, made = count(usage.get("input")) + cached + written, count(usage.get("output"))
    total = count(usage.get("totalTokens")) or given + made
    return (given, cached, written, made, 0, total) if total else None
