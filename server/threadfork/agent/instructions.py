"""What the model is told besides the conversation."""

from collections.abc import Mapping, Sequence

from threadfork.history.context import last_on_topic
from threadfork.history.items import Message, Text
from threadfork.history.records import Context, Record
from threadfork.history.settings import Settings

BASE_INSTRUCTIONS = (
    "You are a coding assistant in the user's editor. Answer directly and briefly. "
    "Say so when you are unsure, and never claim to have done what you have not."
)
PLAN_MODE = "Plan mode is on: work out a plan with the user, and change nothing yet."

Topics = Mapping[str, Message | None]
"""What a client wants the model to know, by topic. None withdraws what it was told."""


def news(history: Sequence[Record], settings: Settings | None, topics: Topics) -> list[Context]:
    """What has changed since the model was last told. It is appended, so the prefix holds.

    There are no `settings` in mid-turn, because new ones hold only from the next turn.
    """
    if settings:
        place = Message("developer", (Text(f"The working directory is {settings.cwd}"),))
        topics = {"cwd": place, **topics}
    changes = []
    for topic, message in topics.items():
        told = last_on_topic(history, topic)
        if message is None and told is not None:
            message = Message("developer", (Text(f"The earlier {topic} no longer applies."),))
        if message and message != told:
            changes.append(Context(message, topic))
    return changes


def preamble(settings: Settings) -> list[Message]:
    text = settings.developer_instructions or ""
    return [Message("developer", (Text(text),))] if text.strip() else []
