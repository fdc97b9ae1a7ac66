"""The questions that the model puts to the user in plan mode."""

from threadfork_protocol.base import WireModel
from threadfork_protocol.items import TurnScoped


class ToolRequestUserInputOption(WireModel):
    label: str
    """A few words to show for this choice, and to send back if the user picks it."""
    description: str
    """What picking it would mean, in the model's words."""


class ToolRequestUserInputQuestion(WireModel):
    id: str
    """The key under which the answer goes back."""
    header: str
    """A short title, as for a tab."""
    question: str
    """The text to put to the user, as the model wrote it."""
    is_other: bool = True
    """Whether the user may write an answer that is none of the options; always true."""
    is_secret: bool = False
    """Always false: the model gets the answer, and it is stored."""
    options: list[ToolRequestUserInputOption] | None = None
    """The answers that the model suggests, its favourite first. Null if it suggests none."""


class ToolRequestUserInputParams(TurnScoped):
    item_id: str
    """The id of the model's call. No item is announced for it."""
    questions: list[ToolRequestUserInputQuestion]
    """What the model wants to know, in the order in which to ask."""
    is_blocking: bool
    """Always true: the turn waits for the answer, with no time limit."""


class ToolRequestUserInputAnswer(WireModel):
    answers: list[str]
    """The label that the user picked, or the user's own words, or both."""


class ToolRequestUserInputResponse(WireModel):
    """The user's answers. After an error reply, the model is told that nobody answered."""

    answers: dict[str, ToolRequestUserInputAnswer]
    """The answers by the `id` of their question. Leave out those that the user skipped."""
