"""The records by which a thread goes on with gaps in its history."""

from collections.abc import Sequence

from threadfork.history.items import Message
from threadfork.history.parts import Text
from threadfork.history.records import Body, Context, Gap, Repaired

_NOTICE = (
    "Some earlier turns of this conversation, or parts of them, are missing: they were lost from "
    "storage. Do not guess what they held; ask the user if it matters."
)


def acceptance(gaps: Sequence[Gap]) -> list[Body]:
    """The notice comes first, so that a torn write cannot accept a loss untold."""
    return [Context(Message("developer", (Text(_NOTICE),))), Repaired(tuple(g.key for g in gaps))]
