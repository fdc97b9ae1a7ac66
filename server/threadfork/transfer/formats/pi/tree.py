"""The first reading of a session: its tree of entries, without their content."""

from operator import add
from pathlib import Path
from typing import NamedTuple

from threadfork.history.records import TokensUsed, Usage
from threadfork.transfer.formats.pi.entries import PREVIOUS, Counts, Id, Kind, PiEntry, entries_in
from threadfork.transfer.jsonl import Reader
from threadfork.transfer.scratch import Shelf, Table
from threadfork.transfer.values import key_after_json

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
        self.nodes = Shelf(reader.scratch, Node._make)
        self.leaf: Node | None = None  # the current one
        self.childless: dict[int | None, Node] = {}  # by number
        self.name: str | None = None
        self.updated_at_ms = created_at_ms
        self._reader = reader
        self._by_id = Table[_Place](reader.scratch)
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
