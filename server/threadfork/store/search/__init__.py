"""Finds threads by their words, through a disposable index that only a search brings up to date."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import attrgetter

from threadfork.store.catalog import Catalog
from threadfork.store.index import SortKey
from threadfork.store.search import limits, tables
from threadfork.store.search.entries import Entry, Reading, read_on
from threadfork.store.search.file import SearchFile
from threadfork.store.search.matching import Matcher
from threadfork.store.search.stamps import FileStamp, take_stamps
from threadfork.store.search.words import snippet, words_in


@dataclass(frozen=True, slots=True)
class SearchQuery:
    term: str
    limit: int
    archived: bool | None = False  # None: both
    sort_key: SortKey = "created_at"
    descending: bool = True
    after: tuple[int, str] | None = None  # a sort value and an id
    inclusive: bool = False


@dataclass(frozen=True, slots=True)
class Hit:
    thread_id: str
    sort_value: int
    snippet: str
    turn_id: str | None  # None: the snippet is from the name


class Search:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._file = SearchFile(catalog.home)
        self._entries = tables.Entries()

    def find(self, query: SearchQuery, waiting: Callable[[], None] = lambda: None) -> list[Hit]:
        """`waiting` is called between the steps of a long catching up, and may raise to end it."""
        words = words_in(query.term)

        def step(connection: sqlite3.Connection) -> list[Hit] | None:
            entries = self._entries.load(connection)
            if not self._catch_up(connection, entries, stamps):
                return None
            matcher = Matcher(self._catalog, connection, entries, words)
            return list(islice(_hits(matcher, query, words), query.limit))

        stamps = take_stamps(self._catalog)
        while (hits := self._file.use(step)) is None:
            waiting()
        return hits

    def forget(self, thread_ids: Collection[str]) -> None:
        """Erase these rollouts' text. What is left of them is indexed again by the next search."""

        def remove(connection: sqlite3.Connection) -> bool:
            self._entries.load(connection)
            for thread_id in thread_ids:
                self._entries.drop(connection, thread_id)
            return tables.purge(connection)

        if self._file.path.exists():
            self._file.erase(remove)

    def close(self) -> None:
        self._file.close()

    def _catch_up(
        self,
        connection: sqlite3.Connection,
        entries: dict[str, Entry],
        stamps: dict[str, FileStamp],
    ) -> bool:
        """Take one step. False if there is more to do."""
        deadline = time.monotonic() + limits.STEP_SECONDS
        for thread_id in entries.keys() - stamps.keys():
            self._entries.drop(connection, thread_id)
        behind = [
            thread_id
            for thread_id, stamp in stamps.items()
            if not (entry := entries.get(thread_id)) or entry.stamp != stamp
        ]
        for thread_id in behind:
            while True:
                read = partial(self._read, thread_id, stamps[thread_id], entries.get(thread_id))
                if reading := self._catalog.reading(read):
                    self._entries.put(connection, thread_id, reading)
                else:
                    self._entries.drop(connection, thread_id)
                    del stamps[thread_id]
                if time.monotonic() > deadline:
                    return False
                if not reading or reading.entry.stamp:
                    break
        return True

    def _read(self, thread_id: str, stamp: FileStamp, known: Entry | None) -> Reading | None:
        rollout = self._catalog.find_readable(thread_id)
        try:
            return read_on(rollout, stamp, known) if rollout and rollout.on_disk else None
        except PermissionError:
            return None


def _hits(matcher: Matcher, query: SearchQuery, words: list[str]) -> Iterator[Hit]:
    value_of = attrgetter(query.sort_key)
    threads = [
        (value_of(entry), thread_id, entry)
        for thread_id, entry in matcher.suspects()
        if not entry.deleted and query.archived in (None, entry.archived)
    ]
    for value, thread_id, entry in sorted(threads, reverse=query.descending):
        if query.after and not _is_past((value, thread_id), query.after, query):
            continue
        if match := matcher.match(entry):
            text = snippet([message.text for message in match.messages], words)
            yield Hit(thread_id, value, text, match.turn_id)


def _is_past(place: tuple[int, str], anchor: tuple[int, str], query: SearchQuery) -> bool:
    return query.inclusive if place == anchor else (place < anchor) == query.descending
