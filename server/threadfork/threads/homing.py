"""Keeps a thread in its workspace. Many clients repeat their own folder in every request."""

from dataclasses import replace

from threadfork.history.settings import Settings
from threadfork.store.info import ThreadInfo
from threadfork.workspaces.service import Workspaces
from threadfork.workspaces.workspace import Workspace


def owned_by(info: ThreadInfo, workspaces: Workspaces) -> Workspace | None:
    chain = info.brief_settings.workspaces
    return workspaces.get(info.id) if chain and chain[-1] == info.id else None


def settled(settings: Settings, workspaces: Workspaces) -> Settings:
    """With each path into a source folder moved to the same place in the thread's workspace."""
    for workspace in filter(None, map(workspaces.get, settings.workspaces or ())):
        settings = moved_into(settings, workspace)
    return settings


def moved_into(settings: Settings, workspace: Workspace) -> Settings:
    roots = tuple(dict.fromkeys(map(workspace.inside, settings.sandbox.writable_roots)))
    sandbox = replace(settings.sandbox, writable_roots=roots)
    return replace(settings, cwd=workspace.inside(settings.cwd), sandbox=sandbox)
