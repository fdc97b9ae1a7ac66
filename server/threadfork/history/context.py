"""What a model sees. Every request to every provider is built from `model_context`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from threadfork.history.entries import as_told, entry_of
from threadfork.history.items import Entry, Message, Reasoning, ToolCall, ToolResult, UserMessage
from threadfork.history.parts import Part, Text
from threadfork.history.records import Compacted, Context, InputDelivered, ItemDone, Record, Retold
from threadfork.history.settings import Settings
from threadfork.history.turns import in_delivery_order

_NO_RESULT = (Text("This call was cut off before it gave a result."),)
_GO_ON = "Go on from there with the user's latest request, which stands above."


def origin_of(settings: Settings) -> str:
    """Names the model that can read a piece of opaque reasoning."""
    return f"{settings.provider}/{settings.model}"


def model_context(records: Sequence[Record], origin: str) -> list[Entry]:
    """The history as a well-formed request for the model named by `origin`.

    Its messages hold only text and images. More records only add entries at the end, so that a
    provider's prompt cache holds. `jsontext` mends broken Unicode on the way to the provider.
    """
    return _paired(_without_stray_reasoning(_entries(records), origin))


def standing_context(records: Sequence[Record]) -> dict[str, Context]:
    """The last word on each topic, which a compaction must tell the model again."""
    told: dict[str, Context] = {}
    for record in records:
        body = record.body
        if type(body) is Context and body.topic:
            told[body.topic] = body
        elif type(body) is Compacted:
            told = {}
    return told


def last_request(records: Sequence[Record]) -> tuple[Part, ...]:
    """The last that the user said to the model. Input that is still queued is yet to come."""
    delivered, retold = False, dict[str, tuple[Part, ...]]()
    for record in reversed(records):
        match record.body:
            case InputDelivered():
                delivered = True
            case Retold(target, parts):
                retold.setdefault(target, parts)
            case ItemDone(item=UserMessage(id=item_id, parts=parts), queued=queued):
                if delivered or not queued or record.turn_id != records[-1].turn_id:
                    return retold.get(item_id, parts)
            case Compacted(request=parts):
                return parts
    return ()


def _entries(records: Sequence[Record]) -> list[Entry]:
    told: list[Entry] = []
    targets: set[str] = set()
    for record in in_delivery_order(records):
        if entry := entry_of(record):
            told.append(entry)
        elif type(body := record.body) is Compacted:
            advice = "" if body.reason == "manual" else f"\n\n{_GO_ON}"
            summary = Text(f"A summary of the conversation so far:\n\n{body.summary}{advice}")
            request = as_told(Message("user", body.request))
            told = [*filter(None, [request]), Message("developer", (summary,))]
        elif type(body) is Retold:
            targets.add(body.target)
    return _edited(told, records, targets) if targets else told


def _edited(told: list[Entry], records: Sequence[Record], targets: set[str]) -> list[Entry]:
    """An edit is of the last entry before it that has its target's id."""
    latest: dict[str, Entry] = {}
    new: dict[int, Entry | None] = {}  # by the identity of what it replaces
    for record in records:
        body, entry = record.body, entry_of(record)
        if isinstance(entry, ToolResult) and entry.call_id in targets:
            latest[entry.call_id] = entry
        elif entry and isinstance(body, ItemDone) and body.item.id in targets:
            latest[body.item.id] = entry
        elif isinstance(body, Retold):
            match old := latest.get(body.target):
                case Message():
                    new[id(old)] = as_told(replace(old, parts=body.parts))
                case ToolResult():
                    new[id(old)] = replace(old, parts=body.parts)
    return [kept for entry in told if (kept := new.get(id(entry), entry))]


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
    results: dict[str, ToolResult | None] = {}
    unanswered: dict[str, str] = {}
    uses: Counter[str] = Counter()
    due: list[str] = []
    for entry in entries:
        if isinstance(entry, ToolCall):
            call_id = entry.call_id
            while call_id in results:
                uses[entry.call_id] += 1
                call_id = f"{entry.call_id}_{uses[entry.call_id]}"
            results[call_id], unanswered[entry.call_id] = None, call_id
            context.append(entry if call_id == entry.call_id else replace(entry, call_id=call_id))
            due.append(call_id)
            continue
        if due:
            context += due
            due = []
        if not isinstance(entry, ToolResult):
            context.append(entry)
        elif entry.call_id in unanswered:
            call_id = unanswered.pop(entry.call_id)
            same = call_id == entry.call_id
            results[call_id] = entry if same else replace(entry, call_id=call_id)
    return [
        (results[each] or ToolResult(each, _NO_RESULT)) if isinstance(each, str) else each
        for each in (*context, *due)
    ]
