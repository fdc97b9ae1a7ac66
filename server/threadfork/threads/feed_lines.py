"""Encodes a turn's events as the lines of a feed, and decodes them."""

from contextlib import suppress
from typing import cast

from threadfork import jsontext
from threadfork.agent.channel import Delta, Failed, ItemCompleted, ItemStarted, SummaryPartAdded
from threadfork.history.codec import body_from, from_json
from threadfork.history.records import ItemDone
from threadfork.history.turns import TimedItem
from threadfork.threads.events import Event, TokensUpdated
from threadfork.tools.events import DiffUpdated, OutputDelta, PlanUpdated, TerminalInput

_OF_ITEMS = (Delta, SummaryPartAdded, OutputDelta, TerminalInput)
_KINDS = {k.__name__: k for k in (*_OF_ITEMS, DiffUpdated, PlanUpdated, Failed, TokensUpdated)}


def encode(turn_id: str, event: Event) -> bytes:
    """The event's line. Empty for one that other servers' clients are not told."""
    kind, value = type(event).__name__, cast(object, event)
    if isinstance(event, ItemStarted):
        value = {"item": event.item, "started_at_ms": event.at_ms}
    elif isinstance(event, ItemCompleted):
        value = event.timed._asdict()
    elif kind not in _KINDS:
        return b""
    return jsontext.dumps([turn_id, kind, value]) + b"\n"


def decode(turn_id: str, line: bytes) -> Event | None:
    """The event in a line. None for one of another turn, or of another release."""
    with suppress(ValueError, LookupError, TypeError):
        of_turn, kind, value = jsontext.loads(line)
        if of_turn != turn_id:
            return None
        if kind in _KINDS:
            return cast(Event, from_json(_KINDS[kind], value))
        if isinstance(done := body_from("item", value), ItemDone):
            if kind == ItemStarted.__name__:
                return ItemStarted(done.item, done.started_at_ms)
            return ItemCompleted(TimedItem(done.item, done.started_at_ms, value["completed_at_ms"]))
    return None
