"""A workspace that is asked for, and the one that was made."""

from dataclasses import dataclass
from typing import Literal

from threadfork.jsontext import JsonObject
from threadfork.workspaces.snapshots import Snapshot
from threadfork.workspaces.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Request:
    thread_id: str
    source_thread_id: str
    cwd: str
    name: str | None
    provider: str | None
    files: Literal["current", "head"] | Snapshot
    config: JsonObject
    root: str | None  # None is `threadfork/workspaces` in the user's data folder


@dataclass(frozen=True, slots=True)
class Made:
    workspace: Workspace
    cwd: str
    warnings: list[str]
