"""Keeps a thread in its workspace. Many clients repeat their own folder in every request."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from threadfork.history.settings import Sandbox, Settings
from threadfork.store.queries import ThreadInfo
from threadfork.workspaces.service import Workspaces
from threadfork.workspaces.workspace import Workspace


def owned_by(info: ThreadInfo, workspaces: Workspaces) -> Workspace | None:
    chain = info.brief_settings.workspaces
    return workspaces.get(info.id) if chain and chain[-1] == info.id else None


def settled(settings: Settings, workspaces: Workspaces) -> Settings:
    """Move each of the settings' paths from a source folder into the thread's workspace."""
    for workspace in chain_of(settings, workspaces):
        settings = moved_into(settings, workspace)
    return settings


def moved_into(settings: Settings, workspace: Workspace) -> Settings:
    def moved(sandbox: Sandbox) -> Sandbox:
        roots = tuple(dict.fromkeys(map(workspace.inside, sandbox.writable_roots)))
        more = tuple(map(workspace.inside, sandbox.workspace_roots))
        return replace(sandbox, writable_roots=roots, workspace_roots=more)

    lasting = settings.after_run and (moved(settings.after_run[0]), settings.after_run[1])
    cwd = workspace.inside(settings.cwd)
    return replace(settings, cwd=cwd, sandbox=moved(settings.sandbox), after_run=lasting)


def chain_of(settings: Settings, workspaces: Workspaces) -> list[Workspace]:
    """The workspace that the thread works in, after those that it was forked from."""
    return list(filter(None, map(workspaces.get, settings.workspaces or ())))


def source_folder(cwd: str, chain: Sequence[Workspace]) -> str:
    """The place in the user's own project that matches a place in a workspace."""
    for workspace in reversed(chain):
        if Path(cwd).is_relative_to(workspace.path):
            cwd = str(workspace.source_path / Path(cwd).relative_to(workspace.path))
    return cwd
