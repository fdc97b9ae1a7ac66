"""Adds each record to the running totals."""

from collections.abc import Sequence

from threadfork import limits
from threadfork.history.entries import told_bytes
from threadfork.history.items import UserMessage
from threadfork.history.records import (
    Compacted,
    Context,
    InputDelivered,
    ItemDone,
    Point,
    Record,
    Reference,
    TokensUsed,
    Totals,
    TurnStarted,
    Usage,
)


def advance(tally: Totals, record: Record, thread_id: str) -> Totals:
    """The tally just after `record`, which stands in the rollout of `thread_id`."""
    body = record.body
    if isinstance(body, Reference):
        return body.tally
    turns, turn_id, entries = tally.turns, tally.last_turn_id, tally.entries
    prompt, tokens = tally.first_prompt, tally.tokens
    unmetered, queued = tally.unmetered_bytes, tally.queued_bytes
    # Any record of a new turn counts it, so a turn that lost its first line is still a turn.
    if record.turn_id not in (None, turn_id):
        turns, turn_id, queued = turns + 1, record.turn_id, 0
    if isinstance(body, (ItemDone, Context)):
        if prompt is None and isinstance(body, ItemDone) and isinstance(body.item, UserMessage):
            prompt = Point(thread_id, record.seq, record.digest)
        size = told_bytes(record)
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


def counted_at(tally: Totals) -> int | None:
    """The size of the context: the last count and an estimate of the rest. None with no count."""
    return _counted(tally.tokens, tally.unmetered_bytes) if tally.tokens else None


def counted_in(records: Sequence[Record]) -> int | None:
    """As `counted_at`, for the end of these records."""
    unmetered, undelivered = 0, False
    tokens: TokensUsed | None = None
    for record in reversed(records):
        body = record.body
        if tokens is None:
            tokens = tokens_in(record)
            unmetered += told_bytes(record)
            undelivered |= isinstance(body, InputDelivered)
        elif not undelivered or isinstance(body, InputDelivered | TurnStarted):
            break
        elif isinstance(body, ItemDone | Context) and body.queued:  # it came during that response
            unmetered += told_bytes(record)
    return _counted(tokens, unmetered) if tokens else None


def _counted(tokens: TokensUsed, unmetered_bytes: int) -> int:
    return tokens.last.total + unmetered_bytes // limits.BYTES_PER_TOKEN
