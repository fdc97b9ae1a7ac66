"""What a model sees. Every request to every provider is built from `model_context`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from threadfork.history.items import (
    AgentMessage,
    Entry,
    Item,
    Message,
    Reasoning,
    ToolCall,
    ToolResult,
    UserMessage,
)
from threadfork.history.parts import Image, Mention, Part, Skill, Text
from threadfork.history.records import Compacted, Context, ItemDone, Record
from threadfork.history.settings import Settings
from threadfork.history.turns import in_delivery_order

_NO_RESULT = (Text("This call was cut off before it gave a result."),)


def origin_of(settings: Settings) -> str:
    """Names the model that can read a piece of opaque reasoning."""
    return f"{settings.provider}/{settings.model}"


def model_context(records: Iterable[Record], origin: str) -> list[Entry]:
    """The history as a well-formed request for the model named by `origin`.

    Its messages hold only text and images. More records only add entries at the end, so that a
    provider's prompt cache holds. `jsontext` mends broken Unicode on the way to the provider.
    """
    return _paired(_without_stray_reasoning(_entries(records), origin))


def last_on_topic(records: Sequence[Record], topic: str) -> Entry | None:
    """What the model was last told on a topic."""
    return next((told.entry for told in _on_topics(records) if told.topic == topic), None)


def standing_context(records: Sequence[Record]) -> list[Context]:
    """The last word on each topic, which a compaction must tell the model again."""
    return list({told.topic: told for told in reversed(list(_on_topics(records)))}.values())


def last_request(records: Sequence[Record]) -> tuple[Part, ...]:
    """The last that the user said to the model. Input that is still queued is yet to come."""
    for record in reversed(records):
        match record.body:
            case ItemDone(item=UserMessage(parts=parts), queued=queued):
                if not (queued and record.turn_id == records[-1].turn_id):
                    return parts
            case Compacted(request=parts):
                return parts
    return ()


def _on_topics(records: Sequence[Record]) -> Iterator[Context]:
    """Newest first."""
    for record in reversed(records):
        if isinstance(record.body, Compacted):
            return
        if isinstance(record.body, Context) and record.body.topic:
            yield record.body


def _told(records: Iterable[Record]) -> list[Entry | None]:
    told: list[Entry | None] = []
    for record in in_delivery_order(records):
        body = record.body
        if isinstance(body, ItemDone):
            told.append(_as_entry(body.item))
        elif isinstance(body, Context):
            told.append(body.entry)
        elif isinstance(body, Compacted):
            summary = Text(f"A summary of the conversation so far:\n\n{body.summary}")
            told = [Message("user", body.request), Message("developer", (summary,))]
    return told


def _entries(records: Iterable[Record]) -> Iterator[Entry]:
    for entry in _told(records):
        if isinstance(entry, Message):
            if parts := tuple(filter(None, map(_as_told, entry.parts))):
                yield entry if parts == entry.parts else replace(entry, parts=parts)
        elif entry:
            yield entry


def _as_entry(item: Item) -> Entry | None:
    match item:
        case UserMessage():
            return Message("user", item.parts)
        case AgentMessage():
            return Message("assistant", (Text(item.text),), item.phase)
        case Reasoning():
            return item
    return None  # an action, whose call and result the model is told instead


def _as_told(part: Part) -> Text | Image | None:
    match part:
        case Text():
            return part if part.text and not part.text.isspace() else None
        case Image():
            return part
        case Mention():
            return Text(f"(The user mentions {part.name}: {part.path})")
        case Skill():
            return Text(f"Follow the skill {part.name}, from {part.path}:\n\n{part.text}")


def _without_stray_reasoning(entries: Iterable[Entry], origin: str) -> Iterator[Entry]:
    """Providers reject another model's reasoning, and any that leads to nothing the model did."""
    thoughts: list[Entry] = []
    for entry in entries:
        if isinstance(entry, Reasoning):
            if entry.opaque and entry.origin == origin:
                thoughts.append(entry)
            continue
        if thoughts:
            if isinstance(entry, ToolCall) or getattr(entry, "role", None) == "assistant":
                yield from thoughts
            thoughts = []
        yield entry


def _paired(entries: Iterable[Entry]) -> list[Entry]:
    """Each run of calls, under ids that are unique, is followed by exactly its results."""
    context: list[Entry | str] = []  # a call's id keeps the place for its result
    results: dict[str, tuple[Part, ...]] = {}
    unanswered: dict[str, str] = {}
    uses: Counter[str] = Counter()
    due: list[str] = []
    for entry in entries:
        if isinstance(entry, ToolCall):
            call_id = entry.call_id
            while call_id in results:
                uses[entry.call_id] += 1
                call_id = f"{entry.call_id}_{uses[entry.call_id]}"
            results[call_id], unanswered[entry.call_id] = _NO_RESULT, call_id
            context.append(replace(entry, call_id=call_id))
            due.append(call_id)
            continue
        if due:
            context += due
            due = []
        if not isinstance(entry, ToolResult):
            context.append(entry)
        elif entry.call_id in unanswered:
            results[unanswered.pop(entry.call_id)] = entry.parts
    return [ToolResult(e, results[e]) if isinstance(e, str) else e for e in (*context, *due)]
