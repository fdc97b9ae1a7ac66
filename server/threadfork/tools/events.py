"""What tools announce to a thread's clients, and what they ask of them."""

from typing import Literal

from threadfork.jsontext import JsonObject
from threadfork.values import frozen


@frozen
class OutputDelta:
    item_id: str
    text: str


@frozen
class TerminalInput:
    item_id: str
    process_id: str
    text: str


@frozen
class DiffUpdated:
    """All that the turn's patches have changed so far, as one unified diff."""

    diff: str


@frozen
class PlanUpdated:
    steps: tuple[tuple[str, Literal["pending", "in_progress", "completed"]], ...]
    explanation: str | None


@frozen
class Warned:
    message: str


ToolEvent = OutputDelta | TerminalInput | DiffUpdated | PlanUpdated | Warned


@frozen
class CommandApproval:
    item_id: str
    command: str
    cwd: str
    reason: str | None


@frozen
class PatchApproval:
    item_id: str
    reason: str | None


@frozen
class McpApproval:
    item_id: str
    server: str
    tool: JsonObject  # as the server lists it
    arguments: JsonObject
    offers_session: bool  # whether the user may allow the tool for the rest of the session


@frozen
class ClientToolCall:
    call_id: str
    namespace: str | None
    tool: str
    arguments: JsonObject


Question = CommandApproval | PatchApproval | McpApproval | ClientToolCall
