"""What a model sees. Every request to every provider is built from a `ModelContext`.

Each record becomes entries, and these are made a well-formed request: no stray reasoning, and a
result for each call.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from threadfork import limits
from threadfork.history.items import (
    AgentMessage,
    Entry,
    Image,
    Mention,
    Message,
    Part,
    Plan,
    Reasoning,
    Skill,
    Text,
    ToolCall,
    ToolResult,
    UserMessage,
    text_of,
)
from threadfork.history.records import Compacted, Context, InputDelivered, ItemDone, Record, Retold
from threadfork.history.settings import Settings
from threadfork.history.turns import in_delivery_order


def entry_of(record: Record) -> Entry | None:
    """What the model is told of this record, if anything."""
    match record.body:
        case ItemDone(item=UserMessage(parts=parts)):
            return for_model(Message("user", parts))
        case ItemDone(item=AgentMessage(text=text, phase=phase)):
            return for_model(Message("assistant", (Text(text),), phase))
        case ItemDone(item=Plan() as plan):
            return Message("assistant", (Text(plan.as_written),))
        case Context(entry=Message() as message):
            return for_model(message)
        case ItemDone(item=Reasoning() as entry) | Context(entry=entry):
            return entry
    return None  # also for an action, whose call and result the model is told instead


def for_model(message: Message) -> Message | None:
    """The message with only text and images; None if that leaves nothing."""
    parts = tuple(filter(None, map(_part_for_model, message.parts)))
    if not parts:
        return None
    return message if parts == message.parts else replace(message, parts=parts)


def context_bytes(record: Record) -> int:
    body = record.body
    if isinstance(body, Context):
        return entry_bytes(body.entry) + body.blob_bytes
    if isinstance(body, ItemDone):
        if isinstance(body.item, AgentMessage | Plan):
            return limits.ENTRY_BYTES + text_bytes(body.item.text)
        if isinstance(body.item, UserMessage):
            return limits.ENTRY_BYTES + sum(map(_part_bytes, body.item.parts))
    return 0


def entry_bytes(entry: Entry) -> int:
    if isinstance(entry, Reasoning):
        return 0  # only a provider can count what its own state costs
    if isinstance(entry, ToolCall):
        return limits.ENTRY_BYTES + len(entry.name) + text_bytes(entry.arguments)
    return limits.ENTRY_BYTES + sum(map(_part_bytes, entry.parts))


def text_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _part_bytes(part: Part) -> int:
    if isinstance(part, Image):
        return limits.IMAGE_TOKENS * limits.BYTES_PER_TOKEN
    return text_bytes(part.path if isinstance(part, Mention) else part.text)


def _part_for_model(part: Part) -> Text | Image | None:
    match part:
        case Text():
            return part if part.text and not part.text.isspace() else None
        case Image():
            return part
        case Mention():
            return Text(f"(The user mentions {part.name}: {part.path})")
        case Skill():
            return Text(f"Follow the skill {part.name}, from {part.path}:\n\n{part.text}")


_NO_RESULT = (Text("This call was cut off before it gave a result."),)


class Pairing:
    """Each run of calls, under ids that are unique, is followed by exactly its results.

    Providers reject another model's reasoning, and any that leads to nothing the model did.
    """

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._context: list[Entry] = []
        self._thoughts: list[Entry] = []  # that wait for what they lead to
        self._due: list[str] = []  # the ids of the present run of calls
        self._places: dict[str, int] = {}  # of each call's result, or -1 while it is due
        self._unanswered: dict[str, str] = {}  # a call's unique id, by the one that it came with
        self._repeats: Counter[str] = Counter()

    def entries(self) -> list[Entry]:
        return self._context + [ToolResult(call_id, _NO_RESULT) for call_id in self._due]

    def after(self, entries: Iterable[Entry]) -> "Pairing":
        """A copy that has taken these too."""
        new = Pairing(self._origin)
        new._context, new._thoughts = self._context.copy(), self._thoughts.copy()
        new._due, new._places = self._due.copy(), self._places.copy()
        new._unanswered, new._repeats = self._unanswered.copy(), self._repeats.copy()
        for entry in entries:
            new._take(entry)
        return new

    def _take(self, entry: Entry) -> None:
        if isinstance(entry, Reasoning):
            if entry.opaque and entry.origin == self._origin:
                self._thoughts.append(entry)
            return
        if self._thoughts:
            is_answer = isinstance(entry, Message) and entry.role == "assistant"
            if is_answer or isinstance(entry, ToolCall):
                self._end_run()
                self._context += self._thoughts
            self._thoughts = []
        if isinstance(entry, ToolCall):
            self._call(entry)
            return
        if self._due:
            self._end_run()
        if isinstance(entry, Message):
            self._context.append(entry)
        elif (call_id := self._unanswered.pop(entry.call_id, None)) is not None:
            result = entry if call_id == entry.call_id else replace(entry, call_id=call_id)
            self._context[self._places[call_id]] = result

    def _call(self, call: ToolCall) -> None:
        call_id = call.call_id
        while call_id in self._places:
            self._repeats[call.call_id] += 1
            call_id = f"{call.call_id}_{self._repeats[call.call_id]}"
        self._places[call_id], self._unanswered[call.call_id] = -1, call_id
        self._context.append(call if call_id == call.call_id else replace(call, call_id=call_id))
        self._due.append(call_id)

    def _end_run(self) -> None:
        for call_id in self._due:
            self._places[call_id] = len(self._context)
            self._context.append(ToolResult(call_id, _NO_RESULT))
        self._due = []


RECALL = "recall"  # the tool that reads what a summary stands for
_RECALL_HINT = f"For details, the `{RECALL}` tool searches and reads the turns that it replaces."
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
    standing: dict[str, Context] = {}
    for record in records:
        body = record.body
        if type(body) is Context and body.topic:
            standing[body.topic] = body
        elif type(body) is Compacted:
            standing = {}
    return standing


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


def unanswered(records: Sequence[Record]) -> list[str]:
    """The ids of the prompts and results that the model was given after it last said anything."""
    found = []
    for record in reversed(list(in_delivery_order(records))):
        match record.body:
            case ItemDone(item=UserMessage(id=target)) | Context(entry=ToolResult(call_id=target)):
                found.append(target)
            case ItemDone(item=AgentMessage() | Plan()) | Context(entry=ToolCall()) | Compacted():
                break
    return found


CALL, BEFORE_CALL = "call:", "before-call:"
"""With a call's id, the targets of a `Retold` for its arguments, and for words that precede it."""

_NOTHING_SAID = Message("assistant", ())


def told_parts(records: Sequence[Record]) -> dict[str, tuple[Part, ...]]:
    """The words and images that a model is told, in order, by the target that a `Retold` names."""
    entries, places = _retold(records)
    told: dict[str, tuple[Part, ...]] = {}
    for target, (place, _) in places.items():
        match entries[place]:
            case ToolCall(arguments=words):
                told[target] = (Text(words),)
            case Reasoning(summary=summary, content=content, opaque=opaque) if opaque:
                told[target] = tuple(map(Text, (*summary, *content)))
            case Message(parts=parts) | ToolResult(parts=parts):
                told[target] = parts
    messages = {target: for_model(Message("user", parts)) for target, parts in told.items()}
    return {target: message.parts for target, message in messages.items() if message}


def _entries(records: Sequence[Record]) -> list[Entry]:
    return [entry for entry in _retold(records)[0] if entry]


def _retold(records: Sequence[Record]) -> tuple[list[Entry | None], dict[str, tuple[int, Entry]]]:
    """The entries, and for each target the last one's place and first wording.

    A message with no id goes by the digest of its record.
    """
    entries: list[Entry | None] = []
    places: dict[str, tuple[int, Entry]] = {}

    def add(target: str, entry: Entry | None) -> None:
        places[target] = len(entries), entry or _NOTHING_SAID
        entries.append(entry)

    for record in in_delivery_order(records):
        body = record.body
        if entry := entry_of(record):
            if isinstance(entry, ToolResult):
                add(entry.call_id, entry)
            elif isinstance(entry, ToolCall):
                add(BEFORE_CALL + entry.call_id, None)
                add(CALL + entry.call_id, entry)
            else:
                add(body.item.id if isinstance(body, ItemDone) else record.digest, entry)
        elif isinstance(body, Compacted):
            advice = "" if body.reason == "manual" else f"\n\n{_GO_ON}"
            advice = f"\n\n{_RECALL_HINT}{advice}" if body.can_recall else advice
            summary = Text(f"A summary of the conversation so far:\n\n{body.summary}{advice}")
            entries.clear()
            places.clear()
            add(f"request:{body.id}", for_model(Message("user", body.request)))
            add(body.id, Message("developer", (summary,)))
        elif isinstance(body, Retold) and body.target in places:
            place, old = places[body.target]
            if isinstance(old, Message):
                entries[place] = for_model(replace(old, parts=body.parts))
            elif isinstance(old, ToolResult):
                entries[place] = replace(old, parts=body.parts)
            elif isinstance(old, ToolCall) and body.parts:
                entries[place] = replace(old, arguments=text_of(body.parts))
            else:
                entries[place] = None
    return entries, places
