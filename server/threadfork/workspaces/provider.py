"""The public API for a workspace provider. `docs/forks.md` has an example.

A package names a callable that returns a `Provider` in the entry-point group
`threadfork.workspace_providers`. The entry point's name is the provider's id.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from threadfork.refusal import Refusal
from threadfork.workspaces.workspace import Workspace

__all__ = ["ENTRY_POINT_GROUP", "Created", "Plan", "Provider", "Refusal", "Workspace"]

ENTRY_POINT_GROUP = "threadfork.workspace_providers"


@dataclass(frozen=True, slots=True)
class Plan:
    source: Path  # the top of the repository, or a plain folder
    is_repository: bool
    files: Literal["current", "head", "turn"]
    tree: str | None  # for `head` and `turn`: the files, as a tree in the source's repository
    head: str | None  # the source's commit, if it has one
    config: Mapping[str, Any]  # from the request; never stored
    skip: tuple[Path, ...]  # not to be copied: threadfork's own folders, and dependencies
    # For `current` and `turn`: writes the files of a snapshot into the workspace, byte for byte,
    # and the index of its repository if it has one. Returns warnings.
    write_files: Callable[[Path], list[str]]

    def skips(self, path: str) -> bool:
        """Whether a path relative to the source lies in a folder of `skip`."""
        return f"{self.source / path}/".startswith(tuple(f"{folder}/" for folder in self.skip))


@dataclass(frozen=True, slots=True)
class Created:
    warnings: Sequence[str] = ()
    tree: str | None = None  # the files that were made, if known; they count even if ignored


class Provider(Protocol):
    """Makes and removes folders. Diff, merge and recovery are threadfork's job.

    Methods are called in worker threads, several at once, and may block.
    """

    description: str
    makes_branch: bool  # if so, threadfork picks a free name for it

    def available(self) -> bool: ...

    def check(self, plan: Plan) -> None:
        """Raise `Refusal` for a plan that cannot be carried out. Change nothing."""

    def create(self, plan: Plan, workspace: Workspace) -> Created:
        """Fill `workspace.path`, which is an empty folder."""

    def remove(self, workspace: Workspace) -> None:
        """Undo whatever part of `create` was done. threadfork deletes what is left of the folder.

        This may be called twice, and by another process after a crash.
        """
