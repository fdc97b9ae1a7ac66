"""A typed async client for the threadfork app server. `threadfork_client.sync` has no `await`.

async with spawn() as client:
    thread = await client.start()
    await thread.run("Remember the word marzipan.")
    fork = await thread.fork("another way", workspace=True)
"""

from threadfork_client.callbacks import Approval, Decision, McpCall, Tool, ToolCall
from threadfork_client.client import Client, connect, spawn
from threadfork_client.connection import Notice
from threadfork_client.errors import (
    CannotConnect,
    CheckpointNotFound,
    EventsLost,
    HistoryDamaged,
    InvalidConfig,
    MergeConflict,
    NoActiveTurn,
    NoSnapshot,
    NotAFork,
    NotAGitRepository,
    NotAWorkspaceFork,
    NothingToRewrite,
    OperationNotFound,
    ParentTooLarge,
    Refused,
    RequestError,
    RewindConflict,
    RewriteConflict,
    ServerClosed,
    SourceChanged,
    ThreadArchived,
    ThreadforkError,
    ThreadHasWriter,
    ThreadNotFound,
    TurnActive,
    TurnFailed,
    TurnNotFound,
    UnmergedChanges,
    UnresolvedConflicts,
    WorkspaceBusy,
    WorkspaceChanged,
    WorkspaceRemoved,
)
from threadfork_client.questions import Elicitation, Question
from threadfork_client.threads import Settings, ThreadHandle, TurnOptions
from threadfork_client.turns import EndedTurn, Prompt, TurnEvent, TurnHandle
from threadfork_protocol.starting import TurnLimits
from threadfork_protocol.tries import Comparison, Try, TryModel

__all__ = [
    "Approval",
    "CannotConnect",
    "CheckpointNotFound",
    "Client",
    "Comparison",
    "Decision",
    "Elicitation",
    "EndedTurn",
    "EventsLost",
    "HistoryDamaged",
    "InvalidConfig",
    "McpCall",
    "MergeConflict",
    "NoActiveTurn",
    "NoSnapshot",
    "NotAFork",
    "NotAGitRepository",
    "NotAWorkspaceFork",
    "NothingToRewrite",
    "Notice",
    "OperationNotFound",
    "ParentTooLarge",
    "Prompt",
    "Question",
    "Refused",
    "RequestError",
    "RewindConflict",
    "RewriteConflict",
    "ServerClosed",
    "Settings",
    "SourceChanged",
    "ThreadArchived",
    "ThreadHandle",
    "ThreadHasWriter",
    "ThreadNotFound",
    "ThreadforkError",
    "Tool",
    "ToolCall",
    "Try",
    "TryModel",
    "TurnActive",
    "TurnEvent",
    "TurnFailed",
    "TurnHandle",
    "TurnLimits",
    "TurnNotFound",
    "TurnOptions",
    "UnmergedChanges",
    "UnresolvedConflicts",
    "WorkspaceBusy",
    "WorkspaceChanged",
    "WorkspaceRemoved",
    "connect",
    "spawn",
]
