"""Makes a workspace, or leaves nothing."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from threadfork.files.access import refusing
from threadfork.refusal import Refusal
from threadfork.system import git
from threadfork.workspaces import copying, included, names, plugins, removal, rescue
from threadfork.workspaces.changes import naming
from threadfork.workspaces.ledger import Ledger
from threadfork.workspaces.planning import Order, order_for
from threadfork.workspaces.registry import Registration, Registry
from threadfork.workspaces.repository import repository_at
from threadfork.workspaces.request import Made, Request
from threadfork.workspaces.workspace import Workspace

_log = logging.getLogger(__name__)


@contextmanager
def making(registry: Registry, request: Request) -> Iterator[Made]:
    workspace_id = request.thread_id
    with refusing("fork", Path(request.cwd)):
        if registry.read(workspace_id):
            raise Refusal("workspace-exists", f"thread {workspace_id} already has a workspace")
        others = registry.entries()
        order = order_for(request, registry.home, others)
        lock = registry.lock(workspace_id, "job")
    with closing(lock):
        entry = None
        try:
            with refusing("make a workspace in", order.folder):
                entry = _claim(registry, request, order, others)
                registry.named(workspace_id)
                made = _fill(registry, entry, order, request.cwd)
            yield made
        except BaseException:
            try:
                roll_back(registry, workspace_id, entry)
            except (OSError, Refusal) as error:  # `recover` tries again
                _log.warning("cannot undo the workspace of thread %s: %s", workspace_id, error)
            raise
        with suppress(OSError):  # the thread exists, so `recover` will keep its workspace
            registry.end("make", workspace_id)


def roll_back(registry: Registry, workspace_id: str, entry: Registration | None) -> None:
    registry.forget(workspace_id)
    if entry:
        removal.dismantle(Ledger(entry, registry.state(workspace_id)))
    elif wanted := registry.begun("name", workspace_id):
        with suppress(OSError):
            wanted.path.rmdir()  # if it holds anything, it is another's
        removal.drop_if_empty(wanted.path.parent)
    registry.end("name", workspace_id)
    registry.end("make", workspace_id)
    copying.delete(registry.state(workspace_id))


def _claim(
    registry: Registry, request: Request, order: Order, others: list[Registration]
) -> Registration:
    """Whoever makes the folder has the name. A removed source keeps its own, or its forks would
    merge into a stranger."""
    alive = [other for other in others if other.workspace.status != "removed"]
    taken = {path for other in alive for path in (other.path, other.source)}
    common_dir = str(order.repository.common_dir) if order.repository else None
    owner = (request.thread_id, request.source_thread_id, order.provider_id)
    for name in names.candidates(names.safe(request.name, f"fork-{request.thread_id[-8:]}")):
        path, branch = order.folder / name, order.branches.free(name) if order.branches else None
        if path in taken or os.path.lexists(path) or (order.branches and not branch):
            continue
        workspace = Workspace(*owner, name, str(path), str(order.plan.source), branch, "active")
        entry = Registration(workspace, common_dir, order.plan.head)
        registry.begin("name", entry)
        order.folder.mkdir(0o700, parents=True, exist_ok=True)
        # Not found: the last workspace in that folder was removed just now, and the folder with it.
        with suppress(FileExistsError, FileNotFoundError):
            path.mkdir()
            break
    return entry


def _fill(registry: Registry, entry: Registration, order: Order, source_cwd: str) -> Made:
    plan, workspace, state = order.plan, entry.workspace, registry.state(entry.workspace.id)
    if order.folder.is_relative_to(plan.source):
        (order.folder / ".gitignore").write_text("*\n")  # or the source would hold its own forks
    with plugins.blaming(order.provider_id):
        created = order.provider.create(plan, workspace)
        warnings, tree = [*order.warnings, *map(str, created.warnings)], created.tree
    if plan.is_repository:
        warnings += included.bring(plan, order.patterns, entry.path, state)
        warnings += included.name_the_rest(plan, entry.path)
    if git.is_installed():
        ledger = Ledger(entry, state)
        ledger.start(tree, plan.tree or plan.head)
        own = repository_at(entry.path)
        if tree is None or (own and own.common_dir != ledger.git_dir):
            nested = [folder for folder in rescue.note_commits(ledger) if folder]
            what = "a snapshot holds a submodule's commit, but no uncommitted work in it"
            warnings += naming(what, nested if plan.files == "turn" else ())
    else:
        warnings.append("git is not installed, so this workspace will have no diff or merge")
    cwd = Path(workspace.inside(source_cwd))
    if not cwd.resolve().is_relative_to(entry.path) or cwd.is_file():
        warnings.append(f"{cwd} is not a folder of the fork, which starts at its top instead")
        cwd = entry.path
    cwd.mkdir(parents=True, exist_ok=True)
    registry.write(replace(entry, has_git=repository_at(entry.path) is not None))
    return Made(workspace, str(cwd), warnings)
