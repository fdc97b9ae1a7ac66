"""A *summary turn*: one turn that stands for other turns, as after a merge.

Field names here are part of the stored format.
"""

from dataclasses import dataclass, field

from threadfork.history.items import AgentMessage, Text, UserMessage
from threadfork.history.outline import counted_at
from threadfork.history.records import (
    Body,
    ItemDone,
    NewRecord,
    TokensUsed,
    Totals,
    TurnEnded,
    TurnStarted,
    Usage,
)
from threadfork.ids import new_id, now_ms


@dataclass(frozen=True, slots=True)
class SummaryTurn:
    """The heading is the user's message and the summary is the answer, so any client shows it."""

    heading: str
    text: str
    spent: Usage | None = None  # on writing the summary
    id: str = field(default_factory=new_id)

    def records(self, before: Totals, *more: Body) -> list[NewRecord]:
        """The whole turn, for a history that has the totals `before`. `more` goes at its end."""
        bodies = [
            TurnStarted(),
            *self._counts(before),
            ItemDone(UserMessage(new_id(), (Text(self.heading),)), now_ms()),
            ItemDone(AgentMessage(new_id(), self.text), now_ms()),
            *more,
            TurnEnded("completed"),
        ]
        return [NewRecord(body, self.id) for body in bodies]

    def _counts(self, before: Totals) -> list[TokensUsed]:
        """Records of what the summary cost, and then of the context's size.

        The size comes second because readers take the last count for it.
        """
        if not self.spent:
            return []
        size = counted_at(before) or 0
        total = before.tokens.total + self.spent if before.tokens else self.spent
        return [TokensUsed(self.spent, total), TokensUsed(Usage(input=size, total=size), total)]
