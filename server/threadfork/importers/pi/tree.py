"""The first reading of a session: its tree of entries, without their content."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from threadfork.history.records import TokensUsed, Usage
from threadfork.importers.jsonl import Reader, damage_warnings
from threadfork.importers.recording import NO_TOKENS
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


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """An entry that says something. One that only keeps books stands for its parent."""

    parent: "Node | None"
    kind: Kind
    key: str
    start: int
    end: int
    at_ms: int
    tokens: TokensUsed
    depth: int
    points_at: "Node | None" = None  # the target of an edit
    kept_from: int | None = None  # the depth from which a compaction keeps the entries
    has_children: bool = False

    @property
    def has_count(self) -> bool:
        return self.tokens is not (self.parent.tokens if self.parent else NO_TOKENS)


class Tree:
    def __init__(self, reader: Reader, path: Path, created_at_ms: int) -> None:
        self.leaf: Node | None = None
        self.nodes: list[Node] = []
        self.name: str | None = None
        self.updated_at_ms = created_at_ms
        self._at_ms = created_at_ms
        self._reader = reader
        self._by_id: dict[str | int, tuple[Node | None, int]] = {}  # and the depth of the entry
        self._before_damage: Node | None = None
        damage: Counter[str] = Counter()
        skipped = 0
        for index, (start, end, entry) in enumerate(reader.lines(path, damage=damage)):
            if damage["skipped"] > skipped:
                skipped, self._before_damage = damage["skipped"], self.leaf
            if entry.get("type") != "session" and "type" in entry:
                self._add(text(entry.get("id")) or index, start, end, entry)
        for warning in damage_warnings(path, damage):
            reader.warn(warning)

    def _add(self, entry_id: str | int, start: int, end: int, entry: JsonObject) -> None:
        node = parent = self._parent(entry)
        depth = parent.depth + 1 if parent else 0
        body = body_of(entry)
        self._at_ms = time_ms(entry.get("timestamp"), time_ms(body.get("timestamp"), self._at_ms))
        self.updated_at_ms = max(self.updated_at_ms, self._at_ms)
        if entry["type"] == "session_info":
            self.name = text(entry.get("name"))
        elif kind := _ROLES.get(text(body.get("role"))) or _TYPES.get(text(entry["type"])):
            key = key_after(parent.key if parent else "", [kind, *map(body.get, _CONTENT)])
            twin = self._by_id.get(entry_id, (None,))[0]
            if twin and twin.key == key:
                return
            tokens = _counted(parent.tokens if parent else NO_TOKENS, body)
            node = Node(parent, kind, key, start, end, self._at_ms, tokens, depth)
            node.points_at = self._by_id.get(text(entry.get("targetId")), (None,))[0]
            kept = text(entry.get("firstKeptEntryId")) or count(entry.get("firstKeptEntryIndex"))
            node.kept_from = self._by_id.get(kept, (None, None))[1]
            self.nodes.append(node)
            if parent:
                parent.has_children = True
        elif (name := text(body.get("role") or entry["type"])[:64]) not in _BOOKKEEPING:
            self._reader.warn(f"Left out entries of the unknown kind `{name}`.")
        self.leaf = node
        self._by_id[entry_id] = node, depth

    def _parent(self, entry: JsonObject) -> Node | None:
        if "parentId" not in entry:
            return self.leaf
        if entry["parentId"] is None:
            return None
        if found := self._by_id.get(text(entry["parentId"])):
            return found[0]
        outcome = "follows the one before a skipped line" if self._before_damage else "is a root"
        self._reader.warn(f"An entry's parent is not in the file, so it {outcome}.")
        return self._before_damage


def body_of(entry: JsonObject) -> JsonObject:
    return table(entry.get("message")) if entry.get("type") == "message" else entry


def _counted(before: TokensUsed, body: JsonObject) -> TokensUsed:
    if body.get("role") != "assistant" or not (usage := table(body.get("usage"))):
        return before
    cached, written = count(usage.get("cacheRead")), count(usage.get("cacheWrite"))
    given, made = count(usage.get("input")) + cached + written, count(usage.get("output"))
    last = Usage(given, cached, written, made, 0, count(usage.get("totalTokens")) or given + made)
    return TokensUsed(last, before.total + last) if last.total else before
