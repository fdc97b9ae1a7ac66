"""Edits of what a model is told, which leave what a reader sees as it was."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from threadfork.history.items import text_of
from threadfork.transfer import events as e
from threadfork.transfer.events import Event

_FOR_MODEL = (e.Prompt, e.Told, e.Answer, e.Call, e.Result, e.UserCommand)


def edited(events: Sequence[Event], edit: e.Edit) -> Iterator[tuple[int, Event, Event | None]]:
    """What an edit makes of a step's events: the index, the event, and what takes its place.

    An answer that is paired with a call goes before that call.
    """
    words, calls = text_of(edit.parts), {call.id: call for call in edit.calls}
    for index, was in enumerate(events):
        match was:
            case e.Prompt():
                yield index, was, e.Prompt(edit.parts)
            case e.Told() | e.Result():
                yield index, was, replace(was, parts=edit.parts)
            case e.UserCommand():
                yield index, was, e.Told(edit.parts)
            case e.Answer():
                yield index, was, e.Answer(words) if words else None
                words = ""
            case e.Call():
                if words:
                    yield index, was, e.Answer(words)
                    words = ""
                yield index, was, calls.get(was.id)


def for_model(events: Sequence[Event], depth: int) -> tuple[Event, ...]:
    """What the model is told of these events, the first of which has that depth, once edited."""
    slots: dict[tuple[int, bool], Event | None] = {}
    for place, event in enumerate(events, depth):
        if isinstance(event, _FOR_MODEL):
            slots[place, True] = event
        elif isinstance(event, e.Edited) and event.depth >= depth:
            goes_before = isinstance(event.was, e.Call) and isinstance(event.now, e.Answer)
            slots[event.depth, not goes_before] = event.now
    return tuple(filter(None, map(slots.get, sorted(slots))))
