"""What a model sees. Every request to every provider is built from a `Telling`."""

from collections.abc import Sequence
from dataclasses import replace
from operator import is_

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
    return Telling(origin).of(records).entries()


class Telling:
    """What a history tells one model. A longer history costs only its further turns."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.standing: dict[str, Context] = {}  # as `standing_context`
        self.size = 0  # of the records
        self._history: tuple[Record, ...] = ()
        self._pairing = Pairing(origin)

    def begins(self, history: Sequence[Record]) -> bool:
        return len(self._history) <= len(history) and all(map(is_, self._history, history))

    def of(self, history: Sequence[Record]) -> "Telling":
        """The telling of a history that this one `begins`."""
        more = history[len(self._history) :]
        if self._history and more:
            in_mid_turn = more[0].turn_id == self._history[-1].turn_id
            if in_mid_turn or any(type(record.body) in (Compacted, Retold) for record in more):
                return Telling(self.origin).of(history)
        new = Telling(self.origin)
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
