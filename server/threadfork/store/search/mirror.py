"""The index's entries in memory, kept for as long as no other process changes them."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from threadfork.store.search import tables
from threadfork.store.search.entries import (
    NAME_SEQ,
    FileStamp,
    Message,
    Reading,
    SearchEntry,
    TurnText,
)

Place = tuple[int, str]  # a sort value and a thread's id


class Mirror:
    """A copy of the entries. In each transaction: `load`, any changes, then `save`."""

    def __init__(self) -> None:
        self._revision: bytes | None = None
        self._clear()

    def _clear(self) -> None:
        self.entries: dict[str, SearchEntry] = {}
        self._stamps: dict[str, FileStamp | None] = {}
        # These two only narrow a search, so what is out of date in them does no harm.
        self._holders: dict[int, str] = {}
        self._heirs: defaultdict[str, set[str]] = defaultdict(set)
        self._orders: dict[str, list[Place]] = {}
        self._unsaved: set[str] = set()
        self._removed = False

    def load(self, connection: sqlite3.Connection) -> None:
        revision = tables.revision(connection)
        if revision == self._revision and not self._unsaved:
            return
        self._revision = None
        self._clear()
        for entry in tables.stored_entries(connection):
            self._keep(entry.thread_id, entry)
        self._revision = revision

    def differing(self, stamps: Mapping[str, FileStamp]) -> list[str]:
        """The threads whose files came, changed or went."""
        if stamps == self._stamps:
            return []
        return sorted({thread_id for thread_id, _ in self._stamps.items() ^ stamps.items()})

    def in_order(self, sort_key: str) -> list[Place]:
        if sort_key not in self._orders:
            values = map(attrgetter(sort_key), self.entries.values())
            self._orders[sort_key] = sorted(zip(values, self.entries, strict=True))
        return self._orders[sort_key]

    def reached_from(self, rows: Iterable[int]) -> set[str]:
        """The threads that hold these turns, and all that may have inherited one."""
        reached = set(filter(None, map(self._holders.get, rows)))
        waiting = list(self._heirs.keys() & reached)
        while waiting:
            heirs = self._heirs.get(waiting.pop(), set()) - reached
            reached |= heirs
            waiting += heirs
        return reached

    def put(self, connection: sqlite3.Connection, thread_id: str, reading: Reading) -> None:
        entry, turns, known = reading.entry, reading.turns, self.entries.get(thread_id)
        rows = dict(zip(known.firsts, known.rows, strict=True)) if known else {}
        outdated = [first for first in rows if first >= reading.first]
        if entry.name != (known.name if known else None):
            outdated += rows.keys() & {NAME_SEQ}
            turns = [TurnText(NAME_SEQ, None, (Message(NAME_SEQ, 0, entry.name or ""),)), *turns]
        self._unsaved.add(thread_id)
        self._remove(connection, [rows.pop(first) for first in outdated])
        rows |= {turn.first: tables.add_turn(connection, turn) for turn in turns}
        firsts = sorted(rows)
        self._keep(thread_id, replace(entry, firsts=firsts, rows=[rows[f] for f in firsts]))

    def drop(self, connection: sqlite3.Connection, thread_id: str) -> None:
        if thread_id in self.entries:
            self._unsaved.add(thread_id)
            self._orders.clear()
            del self._stamps[thread_id]
            self._remove(connection, self.entries.pop(thread_id).rows)

    def save(self, connection: sqlite3.Connection) -> None:
        """Write the changed entries. Once, as each write makes FTS5 write out a segment."""
        if self._unsaved:
            changed = {thread_id: self.entries.get(thread_id) for thread_id in self._unsaved}
            self._revision = tables.save_entries(connection, changed, removed_turns=self._removed)
            self._unsaved, self._removed = set(), False

    def _keep(self, thread_id: str, entry: SearchEntry) -> None:
        self.entries[thread_id], self._stamps[thread_id] = entry, entry.stamp
        self._orders.clear()
        for row in entry.rows:
            self._holders[row] = thread_id
        for link in entry.links:
            for point in link.points:
                self._heirs[point.thread_id].add(thread_id)

    def _remove(self, connection: sqlite3.Connection, rows: Sequence[int]) -> None:
        for row in rows:
            tables.remove_turn(connection, row)
            self._removed = True
