"""Which turn wrote each line of a file, and the fork that can say why."""

from typing import Annotated

from pydantic import Field

from threadfork_protocol.base import WireModel
from threadfork_protocol.opening import ThreadForkResponse

Line = Annotated[int, Field(ge=1)]


class ThreadBlameParams(WireModel):
    path: str
    """The absolute path of a text file, in a project or in a workspace."""
    line: Line | None = None
    """Answer for this line alone, counted from 1."""


class BlameRange(WireModel):
    """A run of lines that one turn wrote."""

    start_line: int
    """The first of the lines in the file as it is now, counted from 1."""
    end_line: int
    """The last of those lines, which is `startLine` for a single one."""
    thread_id: str
    """The thread that ran the turn. If that is deleted, a fork that has kept the turn."""
    turn_id: str
    """The turn that wrote them, for `lastTurnId` in a fork."""
    prompt: str
    """The start of the user's message in that turn."""
    model: str
    """The name of the model that answered in that turn."""
    model_provider: str
    """The id of that model's provider, in the config of whoever ran the turn."""
    created_at: int
    """When the turn began, in Unix seconds."""


class ThreadBlameResponse(WireModel):
    data: list[BlameRange]
    """The lines that a turn wrote, in order. Any other line is left out."""
    root: str
    """The top folder of the project or workspace that holds the file."""


class ThreadWhyParams(WireModel):
    path: str
    """The absolute path of a text file, in a project or in a workspace."""
    line: Line
    """The line to ask about, counted from 1. If no turn wrote it, the refusal is `no-author`."""
    question: str | None = None
    """What to ask about the line. By default, why it is there."""


class ThreadWhyResponse(ThreadForkResponse):
    """A read-only fork at the turn that wrote the line, with that turn's files. It has no turns."""

    prompt: str
    """The question, with the line as that turn knew it. Send it with `turn/start`."""
    author: BlameRange
    """The turn that was forked."""
