"""A context for the APIs that want one system prompt, and then two sides that take turns."""

from collections.abc import Iterable
from itertools import groupby
from typing import Literal

from threadfork.history.items import Entry, Message, ToolResult
from threadfork.history.parts import Text, text_of
from threadfork.values import frozen

Side = Literal["user", "assistant"]

_OPENING = Message("user", (Text("(The conversation begins.)"),))
_GO_ON = Message("user", (Text("(Go on from where you stopped.)"),))


@frozen
class Dialogue:
    """The user's side is first and last. On that side, tool results come before messages."""

    system: str
    speeches: list[tuple[Side, list[Entry]]]


def as_dialogue(instructions: str, context: Iterable[Entry]) -> Dialogue:
    """Only leading developer messages join the system prompt: a later one would break the cache."""
    system = [instructions] if instructions.strip() else []
    entries: list[Entry] = []
    for entry in context:
        if not (isinstance(entry, Message) and entry.role == "developer"):
            entries.append(entry)
        elif not entries and all(isinstance(part, Text) for part in entry.parts):
            system.append(text_of(entry.parts))
        else:
            note = Text(f"<developer>\n{text_of(entry.parts)}\n</developer>")
            images = (part for part in entry.parts if not isinstance(part, Text))
            entries.append(Message("user", (note, *images)))
    if not entries or _side(entries[0]) == "assistant":
        entries.insert(0, _OPENING)
    if _side(entries[-1]) == "assistant":  # it would be refused, or taken for a prefill
        entries.append(_GO_ON)
    speeches = [(side, list(group)) for side, group in groupby(entries, _side)]
    return Dialogue("\n\n".join(system), speeches)


def _side(entry: Entry) -> Side:
    told = isinstance(entry, ToolResult) or (isinstance(entry, Message) and entry.role == "user")
    return "user" if told else "assistant"
