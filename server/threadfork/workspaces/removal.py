"""Removes a workspace, once all that only it holds has been put somewhere else."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.system import git
from threadfork.system.locks import one_at_a_time
from threadfork.workspaces import copying, plugins, rescue
from threadfork.workspaces.changes import Removed
from threadfork.workspaces.ledger import Ledger
from threadfork.workspaces.registry import Registry


def remove(ledger: Ledger, registry: Registry, *, force: bool) -> Removed:
    entry = ledger.entry
    for other in registry.entries():
        is_alive = other.workspace.status != "removed" and other.path.exists()
        needs = (Path(other.repository or other.path.parent), other.path.parent)
        if is_alive and any(path.is_relative_to(entry.path) for path in needs):
            message = f"the workspace {other.path} depends on this one; remove that one first"
            raise Refusal("workspace-busy", message)
    kept = rescue.keep(ledger, force=force)
    entry = replace(entry, workspace=replace(entry.workspace, status="removed"))
    # Said first, so that a half-deleted folder can never be merged as the fork's work.
    registry.begin("remove", entry)
    finish(Ledger(entry, ledger.state), registry, has_recovery=bool(kept))
    return Removed(entry.workspace, "; ".join(kept) or None)


def finish(ledger: Ledger, registry: Registry, *, has_recovery: bool = True) -> None:
    registry.write(ledger.entry)
    dismantle(ledger)
    spared = (rescue.KEPT, "git") if has_recovery else ()
    for path in ledger.state.iterdir():
        if path.name not in (*spared, "job.lock", "turn.lock"):
            copying.delete(path)
    registry.end("remove", ledger.entry.workspace.id)


def dismantle(ledger: Ledger) -> None:
    """Delete the folder and what git knows of it. A branch stays if it has commits of its own."""
    entry, workspace = ledger.entry, ledger.entry.workspace
    provider = None
    with suppress(Refusal):  # one that is uninstalled must not make its folders permanent
        provider = plugins.load(workspace.provider)
    if provider:
        with plugins.blaming(workspace.provider):
            provider.remove(workspace)
    copying.delete(entry.path)
    drop_if_empty(entry.path.parent)
    if not (entry.repository and ledger.git_dir.is_dir() and git.is_installed()):
        return
    ledger.drop()
    with one_at_a_time(ledger.git_dir):
        if own := rescue.worktree_entry(ledger):
            copying.delete(own)
        branch = workspace.branch
        if branch and entry.head and ledger.store.resolve(f"refs/heads/{branch}") == entry.head:
            ledger.store.attempt("branch", "-D", branch)  # refused if it is checked out elsewhere


def drop_if_empty(project: Path) -> None:
    with suppress(OSError):
        if os.listdir(project) in ([], [".gitignore"]):
            (project / ".gitignore").unlink(missing_ok=True)
            project.rmdir()
