"""The first reading of a session: its tree of entries, without their content."""

from collections import Counter
from operator import add
from pathlib import Path
from typing import Literal, NamedTuple

from threadfork.history.records import TokensUsed, Usage
from threadfork.importers.jsonl import Reader, damage_warnings
from threadfork.importers.scratch import Shelf, Table
from threadfork.importers.values import count, key_after, table, text, time_ms
from threadfork.jsontext import JsonObject

Kind = Literal[
    "prompt",
    "reply",  # of the model or of a tool
    "errand",  # a compaction, or a command that the user ran
    "news",  # for the model only
]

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


_Place = tuple[int | None, int]
"""Of an entry: the number of the node that stands for it, and its own depth."""

_Counts = tuple[int, ...]
"""The fields of a `Usage`."""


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
    counts: tuple[_Counts, _Counts]  # the last response's, and their sum along the path
    has_count: bool
    target: _Place | None  # the entry that it edits, or the first that a compaction keeps

    @property
    def tokens(self) -> TokensUsed:
        return TokensUsed(Usage(*self.counts[0]), Usage(*self.counts[1]))


_NO_COUNTS = (0,) * 6, (0,) * 6


class Tree:
    def __init__(self, reader: Reader, path: Path, created_at_ms: int) -> None:
        self.path = path
        self.nodes = Shelf(reader.scratch, Node._make)
        self.leaf: Node | None = None  # the current one
        self.childless: dict[int | None, Node] = {}  # by number
        self.name: str | None = None
        self.updated_at_ms = created_at_ms
        self._at_ms = created_at_ms
        self._reader = reader
        self._by_id = Table[_Place](reader.scratch)
        self._before_damage: Node | None = None
        damage: Counter[str] = Counter()
        skipped = 0
        for index, (start, end, entry) in enumerate(reader.lines(path, damage=damage)):
            if damage and damage["skipped"] > skipped:
                skipped, self._before_damage = damage["skipped"], self.leaf
            if entry.get("type") != "session" and "type" in entry:
                self._add(text(entry.get("id")) or index, start, end, entry)
        for warning in damage_warnings(path, damage):
            reader.warn(warning)

    def node(self, number: int | None) -> Node | None:
        return None if number is None else self.nodes[number]

    def _add(self, entry_id: str | int, start: int, end: int, entry: JsonObject) -> None:
        node = parent = self._parent(entry)
        depth = parent.depth + 1 if parent else 0
        body = body_of(entry)
        at_ms = time_ms(entry.get("timestamp"), 0) or time_ms(body.get("timestamp"), self._at_ms)
        self._at_ms = at_ms
        if at_ms > self.updated_at_ms:
            self.updated_at_ms = at_ms
        if entry["type"] == "session_info":
            self.name = text(entry.get("name"))
        elif kind := _ROLES.get(text(body.get("role"))) or _TYPES.get(text(entry["type"])):
            key = key_after(parent.key if parent else "", [kind, *map(body.get, _CONTENT)])
            twin = self._by_id.recent(entry_id)  # a line that was written twice
            if twin and twin[0] is not None and self.nodes[twin[0]].key == key:
                return
            before = parent.counts if parent else _NO_COUNTS
            counts = _counted(before, body) if "usage" in body else before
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
                counts,
                counts is not before,
                self._target(entry) if entry["type"] in ("compaction", "context_edit") else None,
            )
            self.nodes.append(node)
            self.childless.pop(node.parent, None)
            self.childless[number] = node
        elif (name := text(body.get("role") or entry["type"])[:64]) not in _BOOKKEEPING:
            self._reader.warn(f"Left out entries of the unknown kind `{name}`.")
        self.leaf = node
        self._by_id[entry_id] = node.number if node else None, depth

    def _target(self, entry: JsonObject) -> _Place | None:
        named = text(entry.get("targetId")) or text(entry.get("firstKeptEntryId"))
        return self._by_id.get(named or count(entry.get("firstKeptEntryIndex")))

    def _parent(self, entry: JsonObject) -> Node | None:
        if "parentId" not in entry:
            return self.leaf
        if entry["parentId"] is None:
            return None
        if found := self._by_id.get(text(entry["parentId"])):
            return self.node(found[0])
        outcome = "follows the one before a skipped line" if self._before_damage else "is a root"
        self._reader.warn(f"An entry's parent is not in the file, so it {outcome}.")
        return self._before_damage


def body_of(entry: JsonObject) -> JsonObject:
    return table(entry.get("message")) if entry.get("type") == "message" else entry


def _counted(before: tuple[_Counts, _Counts], body: JsonObject) -> tuple[_Counts, _Counts]:
    if body.get("role") != "assistant" or not (usage := table(body.get("usage"))):
        return before
    cached, written = count(usage.get("cacheRead")), count(usage.get("cacheWrite"))
    given, made = count(usage.get("input")) + cached + written, count(usage.get("output"))
    total = count(usage.get("totalTokens")) or given + made
    last = given, cached, written, made, 0, total
    return (last, tuple(map(add, before[1], last))) if total else before
