"""What a model sees. Every request to every provider is built from `model_context`."""

from collections.abc import Iterable, Iterator, Sequence

from threadfork.history.items import (
    AgentMessage,
    Entry,
    Item,
    Message,
    Reasoning,
    Text,
    UserMessage,
)
from threadfork.history.records import Context, ItemDone, Record


def model_context(records: Iterable[Record], origin: str) -> list[Entry]:
    """The history as a well-formed request for the model named by `origin`.

    More records only ever add entries at the end, so that a provider's prompt cache holds.
    Broken Unicode needs no step here: `jsontext` mends it on the way to the provider.
    """
    context: list[Entry] = []
    thoughts: list[Entry] = []
    for entry in _entries(records):
        if isinstance(entry, Reasoning):
            if entry.opaque and entry.origin == origin:
                thoughts.append(entry)
            continue
        if not (message := _without_blanks(entry)).parts:
            continue
        # Providers reject reasoning that does not lead to anything that the model said.
        if thoughts and message.role == "assistant":
            context += thoughts
        thoughts = []
        context.append(message)
    return context


def last_on_topic(records: Sequence[Record], topic: str) -> Entry | None:
    """What the model was last told on a topic."""
    for record in reversed(records):
        if isinstance(record.body, Context) and record.body.topic == topic:
            return record.body.entry
    return None


def _entries(records: Iterable[Record]) -> Iterator[Entry]:
    for record in records:
        if isinstance(record.body, ItemDone):
            yield _as_entry(record.body.item)
        elif isinstance(record.body, Context):
            yield record.body.entry


def _as_entry(item: Item) -> Entry:
    match item:
        case UserMessage():
            return Message("user", item.parts)
        case AgentMessage():
            return Message("assistant", (Text(item.text),), item.phase)
        case Reasoning():
            return item


def _without_blanks(message: Message) -> Message:
    parts = tuple(p for p in message.parts if not isinstance(p, Text) or p.text.strip())
    if len(parts) == len(message.parts):
        return message
    return Message(message.role, parts, message.phase)
