"""One thread's own records, as its outline finds them. It knows nothing of other threads."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from operator import attrgetter
from typing import Any

from threadfork import limits
from threadfork.history.codec import decode, encode_record, from_json
from threadfork.history.outline import Outliner, Span, Summary, advance
from threadfork.history.records import Header, NewRecord, Point, Record, Reference, Totals
from threadfork.ids import now_ms
from threadfork.jsontext import JsonObject
from threadfork.store.blobs import Blobs
from threadfork.store.cache import Cache
from threadfork.store.gil import yielding
from threadfork.store.index import FileVersion, Index, Indexed, StaleIndex

_FIRST_BATCH = 32  # of spans: enough for a page, and cheap when one is all that is wanted
_BATCH = 1024
_BLOB = re.compile(rb'blob": ?"')
_SIZE, _LOST_BLOB = attrgetter("size"), attrgetter("lost_blob")


@dataclass(frozen=True, slots=True)
class Rollout:
    """Reads one thread's own records, through its outline in the index."""

    indexed: Indexed
    on_disk: bool
    _index: Index
    _cache: Cache[Sequence[Record]]
    _blobs: Blobs
    _read: Callable[[int, int], bytes]
    _last_asked: dict[str, tuple[int, Any]] = field(default_factory=dict)  # by the kind of fact

    @property
    def summary(self) -> Summary:
        return self.indexed.summary

    @property
    def id(self) -> str:
        return self.indexed.summary.header.id

    @property
    def last_seq(self) -> int:
        return self.summary.last_span.last if self.summary.last_span else 0

    @property
    def last_digest(self) -> str:
        return self.summary.last_span.digest if self.summary.last_span else ""

    def spans(self, first: int, last: int, *, descending: bool) -> Iterator[Span]:
        """The spans from the one that begins at `first` to the one that holds `last`."""
        limit = _FIRST_BATCH
        while first <= last:
            batch = self._index.spans(self.indexed.scan, first, last, descending, limit)
            if not batch:
                raise StaleIndex(self.id)
            for span in batch:
                if span.last < last if descending else span.first != first:
                    raise StaleIndex(self.id)  # spans tile the file, so a row is missing
                yield span
                first, last = (first, span.first - 1) if descending else (span.last + 1, last)
            limit = _BATCH

    def reading_ahead(self, until: int) -> "Rollout":
        """Return a copy that reads ahead up to that byte, for reading every span in order."""
        at, data = 0, b""

        def read(start: int, end: int) -> bytes:
            nonlocal at, data
            if not at <= start <= end <= at + len(data):
                at, data = (
                    start,
                    self._read(start, max(end, min(until, start + limits.READ_AHEAD_BYTES))),
                )
            return data[start - at : end - at]

        return replace(self, _read=read)

    def span_at(self, seq: int) -> Span:
        tip = self.summary.last_span
        if tip and tip.first <= seq:
            return tip
        spans = self._index.spans(self.indexed.scan, 1, seq, True, 1)
        if not spans or spans[0].last < seq:
            raise StaleIndex(self.id)
        return spans[0]

    def time_at(self, seq: int) -> int:
        """When the span that holds `seq` began; for 0, when the thread did."""
        return self.span_at(seq).started_at_ms if seq else self.summary.header.created_at_ms

    def turn_span(self, turn_id: str, first: int, last: int) -> Span | None:
        return self._index.turn_span(self.indexed.scan, turn_id, first, last)

    def last_span_before(self, last: int, at_ms: int) -> Span | None:
        return self._index.last_span_before(self.indexed.scan, last, at_ms)

    def last_reference(self, seq: int) -> tuple[int, Reference | None]:
        fact = self._fact("reference", seq)
        return (fact[0], from_json(Reference, fact[1])) if fact else (0, None)

    def reference_seqs(self) -> list[int]:
        return [
            seq for seq, _ in self._index.facts(self.indexed.scan, "reference", 1, self.last_seq)
        ]

    def settings_at(self, seq: int) -> JsonObject:
        fact = self._fact("settings", seq)
        return fact[1] if fact else self.summary.header.settings

    def settings_seq(self, seq: int) -> int:
        """The record that holds the settings at `seq`; 0 for the header."""
        fact = self._fact("settings", seq)
        return fact[0] if fact else 0

    def preview_at(self, seq: int) -> str:
        fact = self._fact("preview", seq)
        return fact[1] if fact and fact[0] == seq else ""

    def checkpoints(self, first: int, last: int) -> list[tuple[int, str]]:
        """The number and the id of each compaction in first..last, newest first."""
        return self._index.facts(self.indexed.scan, "checkpoint", first, last)

    def facts(self, kind: str) -> list[tuple[int, Any]]:
        """The number and the value of each indexed fact of a kind, oldest first."""
        return self._index.facts(self.indexed.scan, kind, 1, self.last_seq)[::-1]

    def command_update(self, key: str, first: int, last: int) -> Record | None:
        """The last `CommandUpdated` record in first..last about one command."""
        for seq, about in self._index.facts(self.indexed.scan, "command", first, last):
            if about == key:
                return next((r for r in self.records(self.span_at(seq)) if r.seq == seq), None)
        return None

    def last_checkpoint(self, seq: int) -> int:
        fact = self._fact("checkpoint", seq)
        return fact[0] if fact else 0

    def cached_run(self, first: int) -> Sequence[Record]:
        """Records from `first` on that were read before and found whole, if there are any."""
        return self._cache.get((self.indexed.scan, first)) or ()

    def cache_run(self, run: Sequence[Record]) -> None:
        self._cache.put((self.indexed.scan, run[0].seq), run, sum(map(_SIZE, run)))

    def state_at(self, seq: int) -> tuple[Point | None, Totals]:
        """The point at `seq` and its totals. Only a point inside a turn reads that turn."""
        if seq == 0:
            return None, Totals()
        span = self.span_at(seq)
        if span is self.summary.last_span and seq == span.last:
            return Point(self.id, seq, span.digest), self.summary.tally
        end, totals = self._index.totals(self.indexed.scan, seq)
        if end == span.last:
            return Point(self.id, seq, span.digest), totals
        digest = ""
        for record in self.records(span):
            if record.seq <= seq:
                totals = advance(totals, record, self.id)
            if record.seq in (seq, seq + 1):
                digest = record.digest if record.seq == seq else record.prev
        return Point(self.id, seq, digest), totals

    def records(self, span: Span) -> Sequence[Record]:
        """The span's records that match their digests."""
        key = (self.indexed.scan, span.first, span.last)
        if (cached := self._cache.get(key)) is not None:
            return cached
        records = self._sound_records(self._read(span.start, span.end), span.first)
        whole = len(records) == span.last - span.first + 1
        if len(records) != span.records or (whole and records[-1].digest != span.digest):
            raise StaleIndex(self.id)
        # A damaged span is read each time, so that a repair is noticed.
        if whole and not any(map(_LOST_BLOB, records)):
            self._cache.put(key, records, sum(map(_SIZE, records)))
        return records

    def _fact(self, kind: str, seq: int) -> tuple[int, Any] | None:
        asked = self._last_asked.get(kind)
        if asked is None or asked[0] != seq:
            asked = self._last_asked[kind] = seq, self._index.fact(self.indexed.scan, kind, seq)
        fact: tuple[int, Any] | None = asked[1]
        return fact

    def _sound_records(self, data: bytes, first: int) -> list[Record]:
        records: list[Record] = []
        has_blobs = bool(_BLOB.search(data))
        for line in BytesIO(data):
            if isinstance(record := decode(line), Record) and record.seq >= first:
                records.append(self._blobs.unpack(record) if has_blobs else record)
                first = record.seq + 1
        return records


def read_outline(
    thread_id: str, lines: Iterable[bytes], stamp: FileVersion, base: Indexed | None = None
) -> tuple[Indexed, Outliner]:
    """Outline a rollout's lines, from the start or from where `base` ends."""
    # This header stands in until the real one is read, and for good if that line is lost.
    stand_in = Header(thread_id, thread_id, stamp.mtime_ns // 1_000_000, {})
    outliner = Outliner(base.summary if base else Summary(stand_in))
    for line in yielding(lines, every=256):
        outliner.feed(line)
    return Indexed(base.scan if base else _new_scan(), stamp, outliner.finish()), outliner


def _new_scan() -> int:
    """Make an id for an outline. Ids rise with time, so that new rows share few pages."""
    return time.time_ns() // 1000 << 10 | int.from_bytes(os.urandom(2)) >> 6


def encode_chain(
    new_records: Iterable[NewRecord], seq: int, prev: str, blobs: Blobs | None = None
) -> tuple[bytes, list[Record]]:
    """Encode records to follow the one numbered `seq`. Large values go to `blobs`, if given."""
    lines, records, now = [], [], now_ms()
    for new in new_records:
        seq += 1
        at_ms = now if new.at_ms is None else new.at_ms
        body = blobs.pack(new.body) if blobs else new.body
        line, digest = encode_record(body, at_ms, new.turn_id, seq, prev)
        lines.append(line)
        records.append(Record(seq, prev, digest, at_ms, new.turn_id, new.body, len(line)))
        prev = digest
    return b"".join(lines), records
