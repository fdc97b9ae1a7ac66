"""Which files a fork works on: those of its parent, or a workspace of its own. Blocking."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.store.fork_points import ForkTarget
from threadfork.store.store import Store
from threadfork.threads.workspace_paths import moved_into, settled
from threadfork.workspaces import plugins
from threadfork.workspaces.repository import not_a_repository
from threadfork.workspaces.service import Request, Workspaces
from threadfork.workspaces.snapshots import Snapshot, in_repository

_MID_TURN = "The fork point is in mid-turn, so the fork has the files from that turn's start."


@dataclass(frozen=True, slots=True)
class OwnFiles:
    provider: str | None
    files: Literal["turn", "current", "head"] | None
    config: JsonObject


def in_parents_workspace(
    workspaces: Workspaces, settings: Settings, warnings: list[str], *, has_cwd: bool
) -> Settings:
    """The settings of a fork that shares its parent's files, even if those moved after its cut."""
    chain = list(settings.workspaces or ())
    while chain and has_cwd and not ((own := workspaces.get(chain[-1])) and own.status == "active"):
        warnings.append(f"The parent's workspace is gone; the fork works in {settings.cwd}.")
        chain.pop()
    return settled(replace(settings, workspaces=chain or None), workspaces)


@contextmanager
def in_new_workspace(
    workspaces: Workspaces, request: Request, settings: Settings, warnings: list[str]
) -> Iterator[Settings]:
    """Make a workspace, and give the settings moved into it. It is taken back if the body fails."""
    chain = settings.workspaces or []
    with ExitStack() as stack:
        if chain:
            stack.enter_context(closing(workspaces.using(chain[-1])))
        made = stack.enter_context(workspaces.making(request))
        warnings += made.warnings
        picked = False if settings.cwd_from_file else None  # the user asked for this folder
        moved = moved_into(settings, made.workspace)
        yield replace(
            moved, cwd=made.cwd, cwd_from_file=picked, workspaces=[*chain, request.thread_id]
        )


def files_at(
    store: Store, parent_id: str, at: ForkTarget, asked: OwnFiles, cwd: str, warnings: list[str]
) -> Literal["current", "head"] | Snapshot:
    """The state of the files that a new workspace starts with."""
    files = asked.files or ("turn" if at else "current")
    if files != "turn":
        return files
    seen, is_exact = store.files(parent_id, at)
    if seen is None:
        raise _no_snapshot(parent_id, asked.provider or plugins.DEFAULT, cwd)
    if not is_exact:
        warnings.append(_MID_TURN)
    return Snapshot(seen.repository, seen.tree, seen.left_out)


def _no_snapshot(parent_id: str, provider: str, cwd: str) -> Refusal:
    """The refusal for a missing snapshot, or for a more basic fault that lies behind it."""
    plugins.load(provider)
    if in_repository(cwd):
        why = "snapshots are taken in each turn of a stored thread, unless they are switched off"
    elif provider == plugins.DEFAULT:
        return not_a_repository(cwd, '; use the provider `copy` with `files: "current"`')
    else:
        why = "snapshots need a git repository"
    fact = f"thread {parent_id} has no snapshot of the files at that point"
    return Refusal("no-snapshot", f'{fact} ({why}); ask for `files: "current"` instead')
