"""What happens to a thread, as its clients hear of it."""

from collections.abc import Sequence
from typing import Literal

from threadfork.agent.channel import TurnEvent
from threadfork.history.records import TokensUsed
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.store.info import ThreadInfo
from threadfork.tools.events import Question
from threadfork.values import frozen
from threadfork.workspaces.service import Change
from threadfork.workspaces.workspace import Workspace

Status = Literal["unloaded", "idle", "active", "waiting", "failed"]


@frozen
class ThreadView:
    info: ThreadInfo
    status: Status
    workspace: Workspace | None = None  # the one that it owns


@frozen
class Started:
    view: ThreadView


@frozen
class StatusChanged:
    status: Status


@frozen
class Reconfigured:
    settings: Settings


@frozen
class Renamed:
    name: str


@frozen
class Changed:
    how: Literal["archived", "unarchived", "reverted", "deleted", "closed"]


@frozen
class TurnBegan:
    turn: Turn


@frozen
class TurnFinished:
    turn: Turn


@frozen
class TokensUpdated:
    tokens: TokensUsed
    window: int | None


@frozen
class ForkRequested:
    name: str | None


@frozen
class Forked:
    child: ThreadView


@frozen
class ForkFailed:
    name: str | None
    message: str


@frozen
class WorkspaceMerged:
    files: Sequence[Change]


@frozen
class WorkspaceRemoved:
    workspace: Workspace


@frozen
class ConfigWarned:
    """All that is ignored in the thread's config. A client is told each once."""

    warnings: Sequence[str]


@frozen
class Asked:
    request_id: int
    question: Question
    at_ms: int


@frozen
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
    | ConfigWarned
    | Asked
    | Resolved
)
