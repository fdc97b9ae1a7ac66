"""What the model is told of one record, and how large that is."""

from dataclasses import replace

from threadfork import limits
from threadfork.history.items import (
    AgentMessage,
    Entry,
    Message,
    Reasoning,
    ToolCall,
    UserMessage,
)
from threadfork.history.parts import Image, Mention, Part, Skill, Text
from threadfork.history.records import Context, ItemDone, Record


def entry_of(record: Record) -> Entry | None:
    """What the model is told of this record, if anything."""
    match record.body:
        case ItemDone(item=UserMessage(parts=parts)):
            return as_told(Message("user", parts))
        case ItemDone(item=AgentMessage(text=text, phase=phase)):
            return as_told(Message("assistant", (Text(text),), phase))
        case Context(entry=Message() as message):
            return as_told(message)
        case ItemDone(item=Reasoning() as entry) | Context(entry=entry):
            return entry
    return None  # also for an action, whose call and result the model is told instead


def as_told(message: Message) -> Message | None:
    """The message with only text and images; None if that leaves nothing."""
    parts = tuple(filter(None, map(_part_as_told, message.parts)))
    if not parts:
        return None
    return message if parts == message.parts else replace(message, parts=parts)


def told_bytes(record: Record) -> int:
    body = record.body
    if isinstance(body, Context):
        return entry_bytes(body.entry) + body.blob_bytes
    if isinstance(body, ItemDone):
        if isinstance(body.item, AgentMessage):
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


def _part_as_told(part: Part) -> Text | Image | None:
    match part:
        case Text():
            return part if part.text and not part.text.isspace() else None
        case Image():
            return part
        case Mention():
            return Text(f"(The user mentions {part.name}: {part.path})")
        case Skill():
            return Text(f"Follow the skill {part.name}, from {part.path}:\n\n{part.text}")
