"""What a model sees. Every request to every provider is built from a `ModelContext`."""

from collections.abc import Sequence
from dataclasses import replace

from threadfork.history.entries import as_told, entry_of
from threadfork.history.items import Entry, Message, ToolResult, UserMessage
from threadfork.history.pairing import Pairing
from threadfork.history.parts import Part, Text
from threadfork.history.records import Compacted, Context, InputDelivered, ItemDone, Record, Retold
from threadfork.history.settings import Settings
from threadfork.history.turns import in_delivery_order

_GO_ON = "Go on from there with the user's latest request, which stands above."


def origin_of(settings: Settings) -> str:
    """Names the model that can read a piece of opaque reasoning."""
    return f"{settings.provider}/{settings.model}"


def model_context(records: Sequence[Record], origin: str) -> list[Entry]:
    """The history as a well-formed request for the model named by `origin`.

    Its messages hold only text and images. More records only add entries at the end, so that a
    provider's prompt cache holds. `jsontext` mends broken Unicode on the way to the provider.
    """
    return ModelContext(origin).of(records).entries()


class ModelContext:
    """What a history tells one model. A longer history costs only its further turns."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.standing: dict[str, Context] = {}  # as `standing_context`
        self.size = 0  # of the records
        self._history: tuple[Record, ...] = ()
        self._pairing = Pairing(origin)

    def begins(self, history: Sequence[Record]) -> bool:
        """Whether `history` starts with the records that this one was made from."""
        return self._history == tuple(history[: len(self._history)])

    def of(self, history: Sequence[Record]) -> "ModelContext":
        """The context of a history that this one `begins`."""
        more = history[len(self._history) :]
        if self._history and more:
            in_mid_turn = more[0].turn_id == self._history[-1].turn_id
            if in_mid_turn or any(type(record.body) in (Compacted, Retold) for record in more):
                return ModelContext(self.origin).of(history)
        new = ModelContext(self.origin)
        new.standing = self.standing | standing_context(more)
        new.size = self.size + sum(record.size for record in more)
        new._history = tuple(history)
        new._pairing = self._pairing.after(_entries(more))
        return new

    def entries(self) -> list[Entry]:
        return self._pairing.entries()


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
    told: list[Entry | None] = []
    places: dict[str, tuple[int, Entry]] = {}  # of the last entry with each id, for a `Retold`
    for record in in_delivery_order(records):
        body = record.body
        if entry := entry_of(record):
            if isinstance(entry, ToolResult):
                places[entry.call_id] = len(told), entry
            elif isinstance(body, ItemDone):
                places[body.item.id] = len(told), entry
            told.append(entry)
        elif isinstance(body, Compacted):
            advice = "" if body.reason == "manual" else f"\n\n{_GO_ON}"
            summary = Text(f"A summary of the conversation so far:\n\n{body.summary}{advice}")
            told = [as_told(Message("user", body.request)), Message("developer", (summary,))]
            places = {}
        elif isinstance(body, Retold) and body.target in places:
            place, old = places[body.target]
            if isinstance(old, Message):
                told[place] = as_told(replace(old, parts=body.parts))
            elif isinstance(old, ToolResult):
                told[place] = replace(old, parts=body.parts)
    return [entry for entry in told if entry]
