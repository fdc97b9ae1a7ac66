"""The values that describe a workspace, and the results of a merge and a removal.

A workspace is a folder that holds a fork's own copy of the project's files.
"""

import os
from collections.abc import Collection, Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from threadfork import limits
from threadfork.history.operations import Change, Operation
from threadfork.refusal import Refusal
from threadfork.snapshots.conflicts import Conflict

Status = Literal["active", "removed", "missing"]
Work = Literal["merged", "unmerged", "unchanged"]


@dataclass(frozen=True, slots=True)
class Workspace:
    """A folder that holds a fork's own copy of the project's files."""

    id: str  # of the thread that owns it
    source_thread_id: str
    provider: str
    name: str
    path: str
    source_path: str
    branch: str | None
    status: Status
    copies: tuple[tuple[str, str], ...] = ()  # dependencies outside the source, and their copies
    python_path: tuple[str, ...] = ()  # its own code, for a Python that would import the source's

    def inside(self, path: str) -> str:
        """Map a path in the source to the same place in the workspace. Others stay as they are."""
        if "\0" in path or not os.path.isabs(path):
            return path
        spellings = (Path(os.path.realpath(path)), Path(os.path.normpath(path)))
        if any(spelling.is_relative_to(self.path) for spelling in spellings):
            return path
        for spelling in spellings:
            if spelling.is_relative_to(self.source_path):
                return str(self.path / spelling.relative_to(self.source_path))
        return path


@dataclass(frozen=True, slots=True)
class Details:
    size: int  # of the files, in bytes
    work: Work | None  # None if it cannot be compared with its source


@dataclass(frozen=True, slots=True)
class Standing:
    """What exists only in a workspace, and what depends on it."""

    workspace: Workspace
    unmerged: list[str] | None  # None if it cannot be compared with its source
    ignored: list[str]
    forks: list[Workspace]
    busy: str | None  # why a removal would be refused


@dataclass(frozen=True, slots=True)
class MergeOptions:
    dry_run: bool = False
    expected: str | None = None  # a dry run's token
    again: bool = False  # also bring back earlier work that the source has dropped
    thread_id: str | None = None  # of a plain fork that shares the workspace, and may undo this
    operation: Operation | None = None  # to log with the files, in place of a plain merge


@dataclass(frozen=True, slots=True)
class Merge:
    """The result of a merge.

    `files` is what changes in the source. On a conflict, it is what the fork changed.
    """

    status: Literal["merged", "conflict"]
    files: list[Change]
    conflicts: list[str]
    warnings: list[str]
    token: str  # the same for any merge that would change the same files in the same way
    dropped: list[str]
    details: list[Conflict]
    operation_id: str | None


@dataclass(frozen=True, slots=True)
class Removed:
    workspace: Workspace
    recovery: str | None


def refusal_naming(reason: str, what: str, paths: Collection[str]) -> Refusal:
    """Return a refusal that names these paths, in its message and as data."""
    return Refusal(reason, *naming(what, paths), paths=sorted(paths)[: limits.WORKSPACE_CHANGES])


def naming(what: str, paths: Collection[str]) -> list[str]:
    """Return a list of one message that names these paths, or an empty list if there are none."""
    if not paths:
        return []
    shown = sorted(paths)[: limits.WORKSPACE_PATHS_NAMED]
    names = ", ".join(path if path.isprintable() else ascii(path) for path in shown)
    rest = len(paths) - len(shown)
    return [f"{what}: {names}" + (f" and {rest:,} more" if rest else "")]


def too_many(listed: Sized, what: str) -> list[str]:
    """Return a warning if a list is too long to be sent whole, or else an empty list."""
    if len(listed) <= limits.WORKSPACE_CHANGES:
        return []
    return [f"only the first {limits.WORKSPACE_CHANGES:,} of {len(listed):,} {what} are listed"]
