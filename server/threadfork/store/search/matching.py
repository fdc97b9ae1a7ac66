"""Finds which threads' histories hold the words. Each stretch of a rollout is looked at once.

The index's entries are mirrored in memory for as long as no other process changes them.
"""

import sqlite3
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from threadfork import limits
from threadfork.history.records import Point
from threadfork.store.disk.backend import FileBackend
from threadfork.store.search import tables
from threadfork.store.search.entries import (
    NAME_SEQ,
    FileStamp,
    IndexBatch,
    Message,
    ReferenceEntry,
    SearchEntry,
    TurnText,
    holds,
)
from threadfork.store.search.words import lacking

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

    def put(self, connection: sqlite3.Connection, thread_id: str, batch: IndexBatch) -> None:
        entry, turns, known = batch.entry, batch.turns, self.entries.get(thread_id)
        rows = dict(zip(known.firsts, known.rows, strict=True)) if known else {}
        outdated = [first for first in rows if first >= batch.first]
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


_Stretch = tuple[str, int]  # a thread, and how many of its links come before the stretch
_SEQ = attrgetter("seq")


class Match(NamedTuple):
    holder: str  # the thread whose rollout has the turn
    row: int
    turn_id: str | None
    messages: Sequence[Message]  # of the turn, up to the one by which it holds every word


class Matcher:
    def __init__(
        self,
        backend: FileBackend,
        connection: sqlite3.Connection,
        mirror: Mirror,
        words: Sequence[str],
        is_wanted: Callable[[SearchEntry], bool],
    ) -> None:
        self._backend = backend
        self._connection = connection
        self._mirror = mirror
        self._words = words
        self._is_wanted = is_wanted
        self._rows = tables.candidates(connection, words)
        self._own: dict[_Stretch, Match | None] = {}
        self._inherited: dict[_Stretch, Match | None] = {}
        self._first_with: dict[int, str] = {}  # by row

    def suspects(self, places: Sequence[Place]) -> Iterator[Place]:
        """The threads that may match, in the same order."""
        if self._rows is None:
            yield from places
            return
        # A common word fills a page sooner than all the threads that hold it are found.
        unsifted = limits.FIND_FEW_CANDIDATES if len(self._rows) > len(places) else 0
        yield from places[:unsifted]
        reached = self._mirror.reached_from(self._rows)
        yield from (place for place in places[unsifted:] if place[1] in reached)

    def match(self, entry: SearchEntry) -> Match | None:
        return self._in_history(entry) or self._in_name(entry)

    def distinct_match(self, entry: SearchEntry) -> Match | None:
        """As `match`, but None if another thread stands for the same turn or the same name."""
        if (match := self._in_history(entry)) and self._stands_for(match) == entry.thread_id:
            return match
        match, parent = self._in_name(entry), self._mirror.entries.get(entry.parent_id or "")
        return None if match and parent and self._in_name(parent) else match

    def _stands_for(self, match: Match) -> str:
        """The thread that shows a turn: its own, or else the oldest fork that is found by it."""

        def has_it(entry: SearchEntry | None) -> bool:
            found = self._in_history(entry) if entry else None
            return found is not None and found.row == match.row

        if match.row not in self._first_with:
            entries, first = self._mirror.entries, match.holder
            if not has_it(entries[first]):
                heirs = filter(has_it, map(entries.get, self._mirror.reached_from([match.row])))
                first = min((heir.created_at, heir.thread_id) for heir in heirs if heir)[1]
            self._first_with[match.row] = first
        return self._first_with[match.row]

    def _in_name(self, entry: SearchEntry) -> Match | None:
        match = self._first_between(entry, NAME_SEQ, NAME_SEQ)
        return match if match and self._is_wanted(entry) else None

    def _in_history(self, entry: SearchEntry) -> Match | None:
        if not self._is_wanted(entry):
            return None
        links = len(entry.links)
        match = self._in_stretch(entry, links, entry.last_seq)
        passed: list[_Stretch] = []
        while not match and links:
            stretch = (entry.thread_id, links)
            if stretch in self._inherited:
                match = self._inherited[stretch]
                break
            self._inherited[stretch] = None  # which also ends a cycle
            passed.append(stretch)
            if not (followed := self._follow(entry.links[links - 1])):
                break
            entry, links, match = followed
        for stretch in passed:
            self._inherited[stretch] = match
        return match

    def _follow(self, link: ReferenceEntry) -> tuple[SearchEntry, int, Match | None] | None:
        """The stretch that a link leads to, and the match in the part of it that is inherited."""
        for point in link.points:
            if entry := self._mirror.entries.get(point.thread_id):
                break
        else:
            return None
        links = bisect_right(entry.links, point.seq, key=_SEQ)
        match = self._in_stretch(entry, links, point.seq)
        # What is newer than the link may have been written after an older copy was put back.
        newer = links and entry.links[links - 1].at_ms > link.at_ms
        if newer or (match and match.messages[-1].at_ms > link.at_ms):
            last = self._backend.reading(lambda: self._end_of(point, link.at_ms))
            links = bisect_right(entry.links, last, key=_SEQ)
            match = self._in_stretch(entry, links, last)
        return entry, links, match

    def _end_of(self, point: Point, at_ms: int) -> int:
        rollout = self._backend.find_readable(point.thread_id)
        if rollout is None or holds(rollout, point):
            return point.seq
        span = rollout.last_span_before(point.seq, at_ms)
        return min(span.last, point.seq) if span else 0

    def _in_stretch(self, entry: SearchEntry, links: int, last: int) -> Match | None:
        stretch = (entry.thread_id, links)
        if stretch not in self._own:
            first = entry.links[links - 1].seq + 1 if links else 1
            end = entry.links[links].seq if links < len(entry.links) else entry.last_seq
            self._own[stretch] = self._first_between(entry, first, end)
        match = self._own[stretch]
        return match if match and match.messages[-1].seq <= last else None

    def _first_between(self, entry: SearchEntry, first: int, last: int) -> Match | None:
        for row in entry.rows[bisect_left(entry.firsts, first) : bisect_right(entry.firsts, last)]:
            if self._rows is not None and row not in self._rows:
                continue
            turn, missing = tables.turn_at(self._connection, row), self._words
            for count, message in enumerate(turn.messages, 1):
                if not (missing := lacking(message.text, missing)):
                    return Match(entry.thread_id, row, turn.turn_id, turn.messages[:count])
        return None
