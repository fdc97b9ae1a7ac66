"""What happens to a thread, as its clients hear of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from threadfork.agent.channel import TurnEvent
from threadfork.history.items import Entry
from threadfork.history.records import Goal, TokensUsed, Usage
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.store.comparisons import Comparison
from threadfork.store.queries import ThreadInfo
from threadfork.tools.events import Question
from threadfork.tools.mcp import McpStatus
from threadfork.workspaces.service import Change
from threadfork.workspaces.workspace import Workspace

Status = Literal["unloaded", "idle", "active", "waiting", "asking", "failed"]


@dataclass(frozen=True, slots=True)
class ThreadView:
    info: ThreadInfo
    status: Status
    workspace: Workspace | None = None  # the one that it owns
    shared_workspace: Workspace | None = None  # an ancestor's, which it works in


@dataclass(frozen=True, slots=True)
class Started:
    view: ThreadView


@dataclass(frozen=True, slots=True)
class StatusChanged:
    status: Status


@dataclass(frozen=True, slots=True)
class Reconfigured:
    settings: Settings


@dataclass(frozen=True, slots=True)
class Renamed:
    name: str


@dataclass(frozen=True, slots=True)
class Changed:
    how: Literal["archived", "unarchived", "reverted", "deleted", "closed"]


@dataclass(frozen=True, slots=True)
class TurnBegan:
    turn: Turn


@dataclass(frozen=True, slots=True)
class TurnFinished:
    turn: Turn


@dataclass(frozen=True, slots=True)
class TokensUpdated:
    tokens: TokensUsed
    window: int | None
    by_agents: Usage | None = None  # what its sub-agents have used, besides `tokens.total`


@dataclass(frozen=True, slots=True)
class ForkRequested:
    name: str | None


@dataclass(frozen=True, slots=True)
class Forked:
    child: ThreadView


@dataclass(frozen=True, slots=True)
class ForkFailed:
    name: str | None
    message: str


@dataclass(frozen=True, slots=True)
class WorkspaceMerged:
    files: Sequence[Change]


@dataclass(frozen=True, slots=True)
class WorkspaceRemoved:
    workspace: Workspace


@dataclass(frozen=True, slots=True)
class ComparisonUpdated:
    comparison: Comparison


@dataclass(frozen=True, slots=True)
class ConfigWarned:
    """All that is ignored in the thread's config. A client is told each once."""

    warnings: Sequence[str]


@dataclass(frozen=True, slots=True)
class LoginChanged:
    is_logged_in: bool


@dataclass(frozen=True, slots=True)
class SkillsChanged:
    pass


@dataclass(frozen=True, slots=True)
class GoalChanged:
    goal: Goal | None


@dataclass(frozen=True, slots=True)
class ContextGrew:
    """The model's context has gained an entry. Only a thread with raw events tells of it."""

    entry: Entry


@dataclass(frozen=True, slots=True)
class McpChanged:
    status: McpStatus


@dataclass(frozen=True, slots=True)
class Asked:
    request_id: int
    question: Question
    at_ms: int


@dataclass(frozen=True, slots=True)
class Resolved:
    request_id: int


Event = (
    TurnEvent
    | Started
    | StatusChanged
    | Reconfigured
    | Renamed
    | Changed
    | TurnBegan
    | TurnFinished
    | TokensUpdated
    | ForkRequested
    | Forked
    | ForkFailed
    | WorkspaceMerged
    | WorkspaceRemoved
    | ComparisonUpdated
    | ConfigWarned
    | LoginChanged
    | SkillsChanged
    | GoalChanged
    | ContextGrew
    | McpChanged
    | Asked
    | Resolved
)
