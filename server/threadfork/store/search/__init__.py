"""Finds threads by their words, through a disposable index that only a search brings up to date."""

import sqlite3
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice

from threadfork import limits
from threadfork.store.disk.backend import FileBackend
from threadfork.store.gil import yielding
from threadfork.store.index import SortKey
from threadfork.store.search import tables
from threadfork.store.search.entries import FileStamp, IndexBatch, SearchEntry, read_next_batch
from threadfork.store.search.matching import Matcher, Mirror, Place
from threadfork.store.search.tables import SearchFile
from threadfork.store.search.words import snippet, words_in


@dataclass(frozen=True, slots=True)
class SearchQuery:
    term: str
    limit: int
    archived: bool | None = False  # None: both
    sort_key: SortKey = "created_at"
    descending: bool = True
    after: Place | None = None
    inclusive: bool = False
    distinct: bool = False  # a turn that forks share is found in one thread only
    since_ms: int = 0  # of a thread's last change
    in_folder: Callable[[str], bool] | None = None  # a test of a thread's cwd
    sub_agents: bool | None = None  # only those, or only other threads; None: both

    def wants(self, entry: SearchEntry) -> bool:
        return (
            not entry.deleted
            and self.archived in (None, entry.archived)
            and self.sub_agents in (None, entry.is_sub_agent)
            and entry.updated_at >= self.since_ms
            and (self.in_folder is None or self.in_folder(entry.cwd))
        )


@dataclass(frozen=True, slots=True)
class Hit:
    thread_id: str
    sort_value: int
    snippet: str
    turn_id: str | None  # None: the snippet is from the name


class Search:
    def __init__(self, backend: FileBackend) -> None:
        self._backend = backend
        self._file = SearchFile(backend.home)
        self._mirror = Mirror()

    def find(self, query: SearchQuery, waiting: Callable[[], None] = lambda: None) -> list[Hit]:
        """Index what is new, and search it.

        `waiting` is called between the steps of a long indexing, and may raise to end it.
        """
        words, mirror = words_in(query.term), self._mirror

        def step(connection: sqlite3.Connection) -> list[Hit] | None:
            mirror.load(connection)
            caught_up = self._catch_up(connection, mirror, stamps)
            mirror.save(connection)
            if not caught_up:
                return None
            matcher = Matcher(self._backend, connection, mirror, words, query.wants)
            return list(islice(_hits(matcher, mirror, query, words), query.limit))

        stamps = self._stamps()
        while (hits := self._file.use(step, waiting)) is None:
            waiting()
        return hits

    def forget(self, thread_ids: Collection[str]) -> None:
        """Erase these rollouts' text. What is left of them is indexed again by the next search."""

        def remove(connection: sqlite3.Connection) -> bool:
            mirror.load(connection)
            for thread_id in thread_ids:
                mirror.drop(connection, thread_id)
            mirror.save(connection)
            return tables.purge(connection)

        mirror = self._mirror
        if self._file.is_in_use and not self._file.erase(remove):
            self.clear_cache()

    def check(self) -> None:
        """Raise `sqlite3.DatabaseError` if the index is damaged. It takes as long as a rebuild."""
        if self._file.path.is_file():
            self._file.check()

    def discard(self) -> None:
        """Delete the index. The next search builds it again."""
        self._file.discard()

    def clear_cache(self) -> None:
        self._mirror = Mirror()

    def close(self) -> None:
        self._file.close()

    def _stamps(self) -> dict[str, FileStamp]:
        """Each rollout's size and time, from the files, so that no answer rests on the index."""
        stamp = self._backend.rollout_paths.stamp
        # A file that is gone may have been archived just now. Reading it will tell.
        return {
            thread_id: repr(stamp(path) or time.time_ns())
            for thread_id, path in self._backend.paths().items()
        }

    def _catch_up(
        self, connection: sqlite3.Connection, mirror: Mirror, stamps: dict[str, FileStamp]
    ) -> bool:
        """Index changed rollouts for one step's time. False if there is more to do."""
        deadline = time.monotonic() + limits.FIND_STEP_SECONDS
        for thread_id in yielding(mirror.differing(stamps)):
            while True:
                if batch := self._backend.reading(partial(self._read, mirror, thread_id, stamps)):
                    mirror.put(connection, thread_id, batch)
                else:
                    mirror.drop(connection, thread_id)
                    stamps.pop(thread_id, None)
                if time.monotonic() > deadline:
                    return False
                if not batch or batch.entry.stamp:
                    break
        return True

    def _read(
        self, mirror: Mirror, thread_id: str, stamps: Mapping[str, FileStamp]
    ) -> IndexBatch | None:
        rollout = self._backend.find_readable(thread_id) if thread_id in stamps else None
        if rollout is None:
            return None
        try:
            cwd = self._backend.blobs.brief_settings(rollout.summary.settings).cwd
            return read_next_batch(rollout, stamps[thread_id], cwd, mirror.entries.get(thread_id))
        except PermissionError:
            return None


def _hits(matcher: Matcher, mirror: Mirror, query: SearchQuery, words: list[str]) -> Iterator[Hit]:
    places = mirror.in_order(query.sort_key)
    match_of = matcher.distinct_match if query.distinct else matcher.match
    for value, thread_id in matcher.suspects(_past_cursor(places, query)):
        if match := match_of(mirror.entries[thread_id]):
            text = snippet([message.text for message in match.messages], words)
            yield Hit(thread_id, value, text, match.turn_id)


def _past_cursor(places: list[Place], query: SearchQuery) -> list[Place]:
    if query.after is None:
        return places[::-1] if query.descending else places
    bisect = bisect_right if query.inclusive == query.descending else bisect_left
    cut = bisect(places, query.after)
    return places[:cut][::-1] if query.descending else places[cut:]
