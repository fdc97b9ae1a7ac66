"""The outline of one rollout: where its turns lie, and the running totals after each.

An outline needs no other thread's file, and can be continued when the file grows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from threadfork import limits
from threadfork.history.codec import Changed, Foreign, blobs_in, decode
from threadfork.history.context import context_bytes
from threadfork.history.items import UserMessage, text_of
from threadfork.history.records import (
    CommandUpdated,
    Compacted,
    Context,
    FilesSeen,
    GitInfo,
    Goal,
    Header,
    InputDelivered,
    ItemDone,
    Named,
    Origin,
    Point,
    Record,
    Reference,
    SettingsChanged,
    TokensUsed,
    Totals,
    TurnEnded,
    TurnStarted,
    Usage,
)
from threadfork.jsontext import JsonObject


def advance(totals: Totals, record: Record, thread_id: str) -> Totals:
    """The totals just after `record`, which stands in the rollout of `thread_id`."""
    body = record.body
    if isinstance(body, Reference):
        return body.tally
    turns, turn_id, entries = totals.turns, totals.last_turn_id, totals.entries
    prompt, tokens = totals.first_prompt, totals.tokens
    unmetered, queued = totals.unmetered_bytes, totals.queued_bytes
    # Any record of a new turn counts it, so a turn that lost its first line is still a turn.
    if record.turn_id not in (None, turn_id):
        turns, turn_id, queued = turns + 1, record.turn_id, 0
    if isinstance(body, (ItemDone, Context)):
        if prompt is None and isinstance(body, ItemDone) and isinstance(body.item, UserMessage):
            prompt = Point(thread_id, record.seq, record.digest)
        size = context_bytes(record)
        entries, unmetered = entries + 1, unmetered + size
        queued += size if body.queued else 0
    elif counted := tokens_in(record):
        tokens, unmetered = counted, queued
    elif isinstance(body, InputDelivered):
        queued = 0
    return Totals(turns, entries, turn_id, prompt, tokens, unmetered, queued)


def tokens_in(record: Record) -> TokensUsed | None:
    body = record.body.tokens if isinstance(record.body, Compacted) else record.body
    return body if isinstance(body, TokensUsed) else None


def latest_tokens(records: Sequence[Record]) -> TokensUsed:
    return next(filter(None, map(tokens_in, reversed(records))), TokensUsed(Usage(), Usage()))


def counted_at(totals: Totals) -> int | None:
    """The size of the context: the last count, if any, and an estimate of the rest."""
    if totals.tokens:
        return _counted(totals.tokens, totals.unmetered_bytes)
    return totals.unmetered_bytes // limits.BYTES_PER_TOKEN or None


def counted_in(records: Sequence[Record]) -> int | None:
    """As `counted_at`, for the end of these records, but None with no count."""
    unmetered, undelivered = 0, False
    tokens: TokensUsed | None = None
    for record in reversed(records):
        body = record.body
        if tokens is None:
            tokens = tokens_in(record)
            unmetered += context_bytes(record)
            undelivered |= isinstance(body, InputDelivered)
        elif not undelivered or isinstance(body, InputDelivered | TurnStarted):
            break
        elif isinstance(body, ItemDone | Context) and body.queued:  # it came during that response
            unmetered += context_bytes(record)
    return _counted(tokens, unmetered) if tokens else None


def _counted(tokens: TokensUsed, unmetered_bytes: int) -> int:
    return tokens.last.total + unmetered_bytes // limits.BYTES_PER_TOKEN


_TAIL_BYTES = 48  # enough to hold a line's digest


class Span(NamedTuple):
    """A run of records: one turn, one reference, or those between turns.

    A rollout's spans tile its sequence numbers and its bytes, lost and garbled lines included.
    """

    first: int
    last: int
    start: int
    end: int
    records: int  # fewer than last - first + 1 if lines are lost
    digest: str  # of the record at `last`
    turn_id: str | None
    is_reference: bool
    started_at_ms: int
    linked: bool  # each record names the digest of the one before it


class IndexedFact(NamedTuple):
    """A fact that holds from one record on, until the next one of its kind."""

    kind: Literal["settings", "reference", "preview", "checkpoint", "files", "command"]
    seq: int
    value: object


@dataclass(frozen=True, slots=True)
class Summary:
    """A rollout as a whole."""

    header: Header
    header_intact: bool = False
    name: str | None = None
    git_info: GitInfo | None = None
    goal: Goal | None = None
    origin: JsonObject | None = None
    settings: JsonObject = field(default_factory=dict)  # as stored
    tally: Totals = field(default_factory=Totals)
    last_span: Span | None = None
    open_turn_id: str | None = None
    updated_at_ms: int = 0
    last_turn_at_ms: int = 0
    scanned: int = 0  # bytes, up to a torn last line
    tail: str = ""  # the last of those bytes in hex, by which to know that the file only grew


class ForeignRollout(Exception):
    """The file is not one that this release can read. The message says why."""


class Outliner:
    """Reads a rollout's lines in order, from the start or from where a summary stopped."""

    def __init__(self, summary: Summary) -> None:
        self.spans: dict[int, tuple[Span, Totals]] = {}  # new and changed ones, by `first`
        self.facts: list[IndexedFact] = []
        self.uses: set[str] = set()  # the threads and blobs that the lines name
        self._whole = summary
        self._span = summary.last_span
        self._totals = summary.tally
        self._open_turn_id = summary.open_turn_id
        self._updated_at_ms = summary.updated_at_ms
        self._last_turn_at_ms = summary.last_turn_at_ms
        self._offset = summary.scanned
        self._tail = bytes.fromhex(summary.tail)
        self._changed: list[Changed] = []  # since the last sound record

    def finish(self) -> Summary:
        # Elsewhere the next record's number shows the loss; at the end only these lines do.
        for line in self._changed:
            span = self._next_span(self._updated_at_ms)
            if line.seq in (None, span.first) or line.prev == span.digest:
                self._lose(span.first, line.digest, self._offset)
        if self._span is None and not self._whole.header_intact:
            raise ForeignRollout("it holds no readable line")
        if self._span is None and self._whole.header.inherits:
            self._lose(1, "", self._offset)  # the reference, which was written with the header
        return replace(
            self._whole,
            tally=self._totals,
            last_span=self._span,
            open_turn_id=self._open_turn_id,
            updated_at_ms=self._updated_at_ms,
            last_turn_at_ms=self._last_turn_at_ms,
            scanned=self._offset,
            tail=self._tail.hex(),
        )

    def feed(self, line: bytes) -> None:
        value = decode(line)
        if value is None and not line.endswith(b"\n"):
            return  # torn, or still being written
        self._offset += len(line)
        self._tail = (self._tail + line[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        self.uses.update(blobs_in(line))
        seq = self._span.last if self._span else 0
        match value:
            case Record() if value.seq > seq:
                if value.seq > seq + 1:
                    self._lose(value.seq - 1, value.prev, self._offset - len(line))
                self._add(value)
                self._changed.clear()
            case Changed():
                self._changed.append(value)
            case Named():
                self._whole = replace(self._whole, name=value.name)
            case GitInfo():
                self._whole = replace(self._whole, git_info=None if value == GitInfo() else value)
            case Goal():
                self._whole = replace(self._whole, goal=value if value.objective else None)
            case Origin():
                self._whole = replace(self._whole, origin=value.state)
            case Header() | Foreign() if not self._whole.header_intact and self._span is None:
                self._begin(value)

    def _begin(self, header: Header | Foreign) -> None:
        if isinstance(header, Foreign):
            if header.format_version is None:
                raise ForeignRollout("it was not written by threadfork")
            version = header.format_version
            raise ForeignRollout(f"it has format version {version!r}; upgrade threadfork")
        if header.id != self._whole.header.id:
            raise ForeignRollout(f"it holds another thread, {header.id}")
        self._whole = replace(
            self._whole,
            header=header,
            header_intact=True,
            name=header.name,
            git_info=header.git_info,
            settings=header.settings,
        )
        self._updated_at_ms = self._last_turn_at_ms = header.created_at_ms
        if header.forked_from_id:
            self.uses.add(header.forked_from_id)
        if header.inherits:
            self.uses.add(header.inherits.thread_id)

    def _add(self, record: Record) -> None:
        body, span, turn_id = record.body, self._span, record.turn_id
        before, self._totals = self._totals, advance(self._totals, record, self._whole.header.id)
        is_reference = type(body) is Reference
        if span is None or is_reference or span.is_reference or span.turn_id != turn_id:
            span = self._next_span(record.at_ms)
        self._keep(
            Span(
                span.first,
                record.seq,
                span.start,
                self._offset,
                span.records + 1,
                record.digest,
                turn_id,
                is_reference,
                span.started_at_ms,
                span.linked and record.prev == span.digest,
            )
        )
        self._open_turn_id = None if isinstance(body, TurnEnded) else record.turn_id
        header = self._whole.header  # the turns that a fork has copied are older than it is
        at_ms = max(record.at_ms, header.created_at_ms if header.forked_from_id else 0)
        if record.turn_id is not None or is_reference:
            self._updated_at_ms = at_ms
        match body:
            case TurnStarted():
                self._last_turn_at_ms = at_ms
            case ItemDone(item=item):
                if before.first_prompt is None and isinstance(item, UserMessage):
                    preview = text_of(item.parts).strip()[: limits.PREVIEW_CHARS]
                    self.facts.append(IndexedFact("preview", record.seq, preview))
            case Reference():
                self.facts.append(IndexedFact("reference", record.seq, body))
                self.uses.update(p.thread_id for p in (body.target, *body.fallbacks) if p)
            case Compacted():
                self.facts.append(IndexedFact("checkpoint", record.seq, body.id))
            case FilesSeen() if turn_id:
                seen = (turn_id, record.at_ms, body.moment, body.tree, body.store, body.repository)
                origin = (body.pulled, body.merged_from)
                self.facts.append(IndexedFact("files", record.seq, (*seen, *origin)))
            case CommandUpdated():
                self.facts.append(IndexedFact("command", record.seq, body.item.key))
            case SettingsChanged():
                self._whole = replace(self._whole, settings=body.settings)
                self.facts.append(IndexedFact("settings", record.seq, body.settings))

    def _lose(self, last: int, digest: str, end: int) -> None:
        """Records up to `last` are lost: they fall to the open turn, or make a span."""
        # They may have held anything, so a fork from here is never taken for an empty one.
        self._totals = replace(self._totals, entries=self._totals.entries + 1)
        span = (
            self._span
            if self._span and self._open_turn_id
            else self._next_span(self._updated_at_ms)
        )
        self._keep(span._replace(last=last, end=end, digest=digest))

    def _next_span(self, at_ms: int) -> Span:
        last, end, digest = (s.last, s.end, s.digest) if (s := self._span) else (0, 0, "")
        return Span(last + 1, last, end, end, 0, digest, None, False, at_ms, True)

    def _keep(self, span: Span) -> None:
        self._span = span
        self.spans[span.first] = (span, self._totals)
