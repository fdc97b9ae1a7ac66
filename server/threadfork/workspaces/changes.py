"""What a diff, a merge and a removal report."""

from collections.abc import Collection, Sized
from dataclasses import dataclass
from typing import Literal

from threadfork import limits
from threadfork.workspaces.workspace import Workspace

ChangeStatus = Literal["added", "modified", "deleted", "renamed"]


@dataclass(frozen=True, slots=True)
class Change:
    path: str
    status: ChangeStatus
    old_path: str | None = None


@dataclass(frozen=True, slots=True)
class Diff:
    files: list[Change]
    diff: str
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Merge:
    """`files` is what changes in the source; on a conflict, it is what the fork changed."""

    status: Literal["merged", "conflict"]
    files: list[Change]
    conflicts: list[str]
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Removed:
    workspace: Workspace
    recovery: str | None


def naming(what: str, paths: Collection[str]) -> list[str]:
    """One message about these paths, or none if there are none."""
    if not paths:
        return []
    shown = sorted(paths)[: limits.WORKSPACE_PATHS_NAMED]
    names = ", ".join(path if path.isprintable() else ascii(path) for path in shown)
    rest = len(paths) - len(shown)
    return [f"{what}: {names}" + (f" and {rest:,} more" if rest else "")]


def too_many(listed: Sized, what: str) -> list[str]:
    if len(listed) <= limits.WORKSPACE_CHANGES:
        return []
    return [f"only the first {limits.WORKSPACE_CHANGES:,} of {len(listed):,} {what} are listed"]
