"""What the model is told besides the conversation."""

from collections.abc import Sequence

from threadfork.history.context import last_on_topic
from threadfork.history.items import Message, Text
from threadfork.history.records import Context, Record
from threadfork.history.settings import Settings

BASE_INSTRUCTIONS = (
    "You are a coding assistant in the user's editor. Answer directly and briefly. "
    "Say so when you are unsure, and never claim to have done what you have not."
)


def news(history: Sequence[Record], settings: Settings) -> list[Context]:
    """What has changed since the model was last told. It is appended, so the prefix holds."""
    told = Message("developer", (Text(f"The working directory is {settings.cwd}"),))
    return [] if last_on_topic(history, "cwd") == told else [Context(told, "cwd")]


def preamble(settings: Settings) -> list[Message]:
    text = settings.developer_instructions or ""
    return [Message("developer", (Text(text),))] if text.strip() else []
