"""Keeps a thread in its workspace. Many clients repeat their own folder in every request."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from threadfork.history.settings import Sandbox, Settings
from threadfork.store.queries import ThreadInfo
from threadfork.threads.events import Status, ThreadView
from threadfork.workspaces.service import Workspaces
from threadfork.workspaces.workspace import Workspace


def view_of(info: ThreadInfo, status: Status, workspaces: Workspaces) -> ThreadView:
    """A thread with the workspace that it works in, as its own or as a shared one."""
    chain = info.brief_settings.workspaces
    workspace = workspaces.get(chain[-1]) if chain else None
    if workspace and workspace.id != info.id:
        return ThreadView(info, status, shared_workspace=workspace)
    return ThreadView(info, status, workspace)


def settled(settings: Settings, workspaces: Workspaces) -> Settings:
    """Move each of the settings' paths from a source folder into the thread's workspace."""
    for workspace in chain_of(settings, workspaces):
        settings = moved_into(settings, workspace)
    return settings


def moved_into(settings: Settings, workspace: Workspace) -> Settings:
    return _with_paths(settings, workspace.inside)


def moved_out(settings: Settings, workspaces: Workspaces, staying: Sequence[Workspace]) -> Settings:
    """Move the settings' paths back to the source of each workspace that is not `staying`."""
    chain, left = chain_of(settings, workspaces), list[Workspace]()
    while chain and chain[-1] not in staying:
        left.insert(0, chain.pop())
    settings = replace(settings, workspaces=[each.id for each in staying] or None)
    return _with_paths(settings, lambda path: source_folder(path, left)) if left else settings


def _with_paths(settings: Settings, move: Callable[[str], str]) -> Settings:
    def moved(sandbox: Sandbox) -> Sandbox:
        roots = tuple(dict.fromkeys(map(move, sandbox.writable_roots)))
        more = tuple(map(move, sandbox.workspace_roots))
        return replace(sandbox, writable_roots=roots, workspace_roots=more)

    lasting = settings.after_run and (moved(settings.after_run[0]), settings.after_run[1])
    cwd = move(settings.cwd)
    return replace(settings, cwd=cwd, sandbox=moved(settings.sandbox), after_run=lasting)


def chain_of(settings: Settings, workspaces: Workspaces) -> list[Workspace]:
    """The workspace that the thread works in, after those that it was forked from."""
    chain: list[Workspace] = []
    for each in filter(None, map(workspaces.get, reversed(settings.workspaces or ()))):
        if not (chain and each.status == "removed" and chain[0].source_path != each.path):
            chain.insert(0, each)  # unless its forks have passed to the next source up
    return chain


def source_folder(cwd: str, chain: Sequence[Workspace]) -> str:
    """The place in the user's own project that matches a place in a workspace."""
    for workspace in reversed(chain):
        if Path(cwd).is_relative_to(workspace.path):
            cwd = str(workspace.source_path / Path(cwd).relative_to(workspace.path))
    return cwd
