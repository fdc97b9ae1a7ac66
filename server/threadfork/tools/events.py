"""What tools announce to a thread's clients, and what they ask of them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal

from threadfork.jsontext import JsonObject


@dataclass(frozen=True, slots=True)
class OutputDelta:
    item_id: str
    text: str


@dataclass(frozen=True, slots=True)
class TerminalInput:
    item_id: str
    process_id: str
    text: str


@dataclass(frozen=True, slots=True)
class DiffUpdated:
    """All that the turn's patches have changed so far, as one unified diff."""

    diff: str


@dataclass(frozen=True, slots=True)
class PlanUpdated:
    steps: tuple[tuple[str, Literal["pending", "in_progress", "completed"]], ...]
    explanation: str | None


@dataclass(frozen=True, slots=True)
class Warned:
    message: str


ToolEvent = OutputDelta | TerminalInput | DiffUpdated | PlanUpdated | Warned


@dataclass(frozen=True, slots=True)
class CommandApproval:
    item_id: str
    command: str
    cwd: str
    reason: str | None
    keys: tuple[Hashable, ...] = ()  # what an approval for the session would allow
    prefix: tuple[str, ...] = ()  # that the user may allow for good


@dataclass(frozen=True, slots=True)
class PatchApproval:
    item_id: str
    reason: str | None
    keys: tuple[Hashable, ...] = ()


@dataclass(frozen=True, slots=True)
class McpApproval:
    item_id: str
    server: str
    tool: JsonObject  # as the server lists it
    arguments: JsonObject
    offers_session: bool  # whether the user may allow the tool for the rest of the session


@dataclass(frozen=True, slots=True)
class ClientToolCall:
    call_id: str
    namespace: str | None
    tool: str
    arguments: JsonObject


@dataclass(frozen=True, slots=True)
class UserQuestions:
    item_id: str
    questions: tuple[JsonObject, ...]  # each has an `id`, a `header`, a `question` and `options`


@dataclass(frozen=True, slots=True)
class McpElicitation:
    """An MCP server's own question. `params` has the fields of MCP's `elicitation/create`."""

    server: str
    params: JsonObject


Question = (
    UserQuestions | CommandApproval | PatchApproval | McpApproval | McpElicitation | ClientToolCall
)
