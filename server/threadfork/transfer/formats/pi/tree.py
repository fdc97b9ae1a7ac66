"""The first reading of a session: its tree of entries, without their content."""

from collections import Counter
from collections.abc import Iterator
from operator import add
from pathlib import Path
from typing import Literal, NamedTuple

from threadfork import jsontext
from threadfork.history.records import TokensUsed, Usage
from threadfork.jsontext import JsonObject
from threadfork.transfer.jsonl import Reader, damage_warnings
from threadfork.transfer.scratch import ScratchDict, ScratchList
from threadfork.transfer.values import count, key_after_json, table, text, time_ms

# These names are hashed into the stored keys of imported turns, so they must not change.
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


_Place = tuple[int | None, int]
"""Of an entry: the number of the node that stands for it, and its own depth."""


class Node(NamedTuple):
    """An entry that says something. One that only keeps books stands for its parent."""

    number: int
    parent: int | None
    prompt: int | None  # the last on its path, which may be itself
    kind: Kind
    key: str
    start: int
    end: int
    at_ms: int
    depth: int
    counts: tuple[Counts, Counts]  # the last response's, and their sum along the path
    has_count: bool
    target: _Place | None  # the entry that it edits, or the first that a compaction keeps

    @property
    def tokens(self) -> TokensUsed:
        return TokensUsed(Usage(*self.counts[0]), Usage(*self.counts[1]))


_NO_COUNTS = (0,) * 6, (0,) * 6


class Tree:
    def __init__(self, reader: Reader, path: Path, created_at_ms: int) -> None:
        self.path = path
        self.nodes = ScratchList(reader.scratch, Node._make)
        self.leaf: Node | None = None  # the current one
        self.childless: dict[int | None, Node] = {}  # by number
        self.name: str | None = None
        self.updated_at_ms = created_at_ms
        self._reader = reader
        self._by_id = ScratchDict[_Place](reader.scratch)
        self._leaf_id: Id = PREVIOUS
        self._before_damage: Node | None = None
        for entry in entries_in(reader, path, created_at_ms):
            self._add(entry)

    def node(self, number: int | None) -> Node | None:
        return None if number is None else self.nodes[number]

    def _add(self, entry: PiEntry) -> None:
        entry_id, parent_id, start, end, at_ms, after_damage, says = entry
        if after_damage:
            self._before_damage = self.leaf
        follows = parent_id in (self._leaf_id, PREVIOUS)
        node = parent = self.leaf if follows else self._parent(parent_id)
        depth = parent.depth + 1 if parent else 0
        if at_ms > self.updated_at_ms:
            self.updated_at_ms = at_ms
        if isinstance(says, str):
            self.name = says
        elif says:
            kind, content, last, target = says
            key = key_after_json(parent.key if parent else "", content)
            twin = self._by_id.get(entry_id)  # a line that was written twice
            if twin and twin[0] is not None and self.nodes[twin[0]].key == key:
                return
            counts = parent.counts if parent else _NO_COUNTS
            number = len(self.nodes)
            node = Node(
                number,
                parent.number if parent else None,
                number if kind == "prompt" else parent.prompt if parent else None,
                kind,
                key,
                start,
                end,
                at_ms,
                depth,
                (last, tuple(map(add, counts[1], last))) if last else counts,
                last is not None,
                None if target is None else self._by_id.get(target),
            )
            self.nodes.append(node)
            self.childless.pop(node.parent, None)
            self.childless[number] = node
        self.leaf, self._leaf_id = node, entry_id
        self._by_id[entry_id] = node.number if node else None, depth

    def _parent(self, parent_id: Id | None) -> Node | None:
        if parent_id is None:
            return None
        if found := self._by_id.get(parent_id):
            return self.node(found[0])
        outcome = "follows the one before a skipped line" if self._before_damage else "is a root"
        self._reader.warn(f"An entry's parent is not in the file, so it {outcome}.")
        return self._before_damage
