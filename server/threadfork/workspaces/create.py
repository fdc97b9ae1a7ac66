"""Creates a workspace: checks the request, plans the work, then makes all of it or nothing."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from threadfork.files.access import refusing
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import Folder, not_a_repository, repository_at
from threadfork.snapshots.journal import Journal
from threadfork.snapshots.service import Snapshot, Snapshots
from threadfork.snapshots.store import open_store
from threadfork.system import copying, git
from threadfork.workspaces import dependencies, included, names, remove
from threadfork.workspaces.provider import Plan, Provider
from threadfork.workspaces.providers import plugins
from threadfork.workspaces.registry import Registration, Registry, fingerprint
from threadfork.workspaces.starting_files import StartingFiles
from threadfork.workspaces.workspace import Workspace, naming

_NOT_IN_SNAPSHOT = (
    "that turn's snapshot leaves out untracked files over 10 MB and unreadable files, "
    "so the fork lacks"
)
_PLAIN_TURN = (
    "a snapshot holds no `.env` file, installed dependency or ignored file; the fork has none"
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Request:
    """A request for a new workspace."""

    thread_id: str
    source_thread_id: str
    cwd: str
    name: str | None
    provider: str | None
    files: Literal["current", "head"] | Snapshot
    config: JsonObject
    root: str | None  # None is `threadfork/workspaces` in the user's data folder
    with_dependencies: bool = True
    is_hidden: Callable[[Path], bool] = lambda _: False  # from the thread's commands


@dataclass(frozen=True, slots=True)
class Made:
    """A new workspace, and the folder in it where its thread starts."""

    workspace: Workspace
    cwd: str
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Order:
    """A request that has been checked, with all that is needed to carry it out."""

    provider_id: str
    provider: Provider
    plan: Plan
    source: Folder
    branches: names.Branches | None
    folder: Path  # where this project's workspaces go
    patterns: bytes  # of `.worktreeinclude`


def _order(request: Request, source: Folder) -> Order:
    is_plain = source.is_project and source.repository is None
    provider_id = request.provider or ("copy" if is_plain else plugins.DEFAULT)
    provider = plugins.load(provider_id)
    with plugins.blaming(provider_id):
        if not provider.available():
            cause = "" if git.is_installed() else "; git is not on the PATH"
            message = f"the workspace provider {provider_id!r} cannot be used here{cause}"
            raise Refusal("provider-unavailable", message)
    repository, tree = source.repository, None
    head = repository.git.resolve("HEAD^{commit}") if repository else None
    if request.files == "head":
        if repository is None:
            raise not_a_repository(source.root, ', so it has no files "head"')
        tree = repository.git.resolve(f"{head}^{{tree}}") if head else repository.git.empty_tree()
    folder = root_of(request.root) / _project(source.identity)
    plan = Plan(
        source=source.root,
        is_repository=repository is not None,
        files="turn" if isinstance(request.files, Snapshot) else request.files,
        tree=tree,
        head=head,
        config=request.config,
        skip=tuple(path for path in (*source.skip, folder) if source.root in path.parents),
        write_files=_without_git,
    )
    if plugins.is_built_in(provider_id):  # another may want to see the tree of a turn first
        provider.check(plan)
    patterns = included.patterns(source.root) if repository else b""
    branches = names.Branches(repository.git) if repository and provider.makes_branch else None
    return Order(
        provider_id, provider, plan, replace(source, skip=plan.skip), branches, folder, patterns
    )


def _without_git(path: Path) -> list[str]:
    raise Refusal("git-missing", "this needs git, which is not on the PATH")


def root_of(configured: str | None) -> Path:
    """Return the folder that holds all workspaces."""
    data = os.environ.get("XDG_DATA_HOME", "")
    default = os.path.join(data if os.path.isabs(data) else "~/.local/share", "threadfork")
    root = os.path.expanduser(configured or os.path.join(default, "workspaces"))
    if "\0" in root or not os.path.isabs(root):
        raise Refusal("bad-workspace-root", f"workspaces.root must be absolute, not {root!r}")
    return Path(os.path.realpath(root))


def _project(identity: Path) -> str:
    name = identity.parent.name if identity.name == ".git" else identity.name
    return f"{names.safe(name, 'project')}-{hashlib.sha256(bytes(identity)).hexdigest()[:6]}"


def _with_files(
    order: Order, request: Request, snapshots: Snapshots, home: Path, stack: ExitStack
) -> tuple[Order, StartingFiles | None]:
    """Open the store, and add the files that come from it to the plan."""
    plan, files = order.plan, None
    if git.is_installed():
        store = stack.enter_context(open_store(home, order.source.store))
        snapshot = request.files if isinstance(request.files, Snapshot) else None
        turn = snapshots.load(snapshot, store, order.source) if snapshot else None
        files = StartingFiles(store, snapshots.journal, order.source, plan.head, turn)
        plan = replace(plan, write_files=files.write)
    if not plugins.is_built_in(order.provider_id):
        plan = replace(plan, tree=plan.tree or (files.in_repository() if files else None))
        with plugins.blaming(order.provider_id):
            order.provider.check(plan)
    return replace(order, plan=plan), files


@contextmanager
def making(
    registry: Registry, snapshots: Snapshots, request: Request, source: Folder
) -> Iterator[Made]:
    """Make a workspace, and remove it again if the body raises."""
    workspace_id = request.thread_id
    with ExitStack() as job, ExitStack() as store:
        with refusing("fork", Path(request.cwd)):
            if registry.read(workspace_id):
                raise Refusal("workspace-exists", f"thread {workspace_id} already has a workspace")
            order, files = _with_files(
                _order(request, source), request, snapshots, registry.home, store
            )
            job.enter_context(registry.lock(workspace_id, "job"))
        entry = None
        try:
            with refusing("make a workspace in", order.folder):
                entry = _claim(registry, request, order)
                registry.named(workspace_id)
                made = _fill(registry, snapshots.journal, entry, order, files, request)
            store.close()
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
        remove.dismantle(registry, entry)
    elif wanted := registry.begun("name", workspace_id):
        with suppress(OSError):
            wanted.path.rmdir()  # if it holds anything, it is another's
        remove.drop_if_empty(wanted.path.parent)
    registry.end("name", workspace_id)
    registry.end("make", workspace_id)
    copying.delete(registry.state(workspace_id))


def _claim(registry: Registry, request: Request, order: Order) -> Registration:
    """Claim a free name by creating its folder.

    The path of a removed workspace stays taken while it has forks. Otherwise they would merge into
    an unrelated folder.
    """
    entries = registry.entries()
    going = {workspace_id for job, workspace_id in registry.pending() if job == "remove"}
    alive = [e for e in entries if e.workspace.status != "removed" or e.workspace.id in going]
    taken = {path for other in alive for path in (other.path, other.source)}
    common_dir = str(order.source.identity) if order.source.repository else None
    owner = (request.thread_id, request.source_thread_id, order.provider_id)
    for name in names.candidates(names.safe(request.name, f"fork-{request.thread_id[-8:]}")):
        path, branch = order.folder / name, order.branches.free(name) if order.branches else None
        if path in taken or os.path.lexists(path) or (order.branches and not branch):
            continue
        workspace = Workspace(*owner, name, str(path), str(order.plan.source), branch, "active")
        entry = Registration(
            workspace,
            common_dir,
            order.plan.head,
            order.source.store,
            fingerprint(order.plan.source),
        )
        registry.begin("name", entry)
        order.folder.mkdir(0o700, parents=True, exist_ok=True)
        # Not found: the last workspace in that folder was removed just now, and the folder with it.
        with suppress(FileExistsError, FileNotFoundError):
            path.mkdir()
            break
    return entry


def _fill(
    registry: Registry,
    journal: Journal,
    entry: Registration,
    order: Order,
    files: StartingFiles | None,
    request: Request,
) -> Made:
    plan, workspace, state = order.plan, entry.workspace, registry.state(entry.workspace.id)
    if order.folder.is_relative_to(plan.source):
        (order.folder / ".gitignore").write_text("*\n")  # or the source would hold its own forks
    warnings = []
    if isinstance(request.files, Snapshot):
        warnings += naming(_NOT_IN_SNAPSHOT, request.files.left_out)
        warnings += [_PLAIN_TURN] * (not plan.is_repository)
    installed = dependencies.find(
        plan, lambda: files.list_source().files if files else (), request.is_hidden
    )
    plan = replace(plan, skip=(*plan.skip, *(plan.source / name for name in installed.folders)))
    # The worktree provider reads the source through one snapshot. Others may read it at any time.
    reads_source = plan.files == "current" and order.provider_id != plugins.DEFAULT
    with (
        journal.reading(plan.source) if reads_source else nullcontext(),
        plugins.blaming(order.provider_id),
    ):
        created = order.provider.create(plan, workspace)
        warnings += map(str, created.warnings)
    was_cleared = dependencies.clear(entry.path, installed.folders)
    workspace, said = dependencies.bring(
        order.plan, installed, workspace, is_wanted=request.with_dependencies
    )
    warnings += said
    if plan.is_repository:
        warnings += included.bring(plan, order.patterns, entry.path, state)
        warnings += included.name_the_rest(plan, entry.path)
    if files:
        is_untouched = plugins.is_built_in(order.provider_id) and not was_cleared
        files.record_base(registry, entry, created.tree or plan.tree, is_untouched=is_untouched)
    else:
        warnings.append("git is not installed, so this workspace will have no diff or merge")
    cwd = Path(workspace.inside(request.cwd))
    if not cwd.resolve().is_relative_to(entry.path) or cwd.is_file():
        warnings.append(f"{cwd} is not a folder of the fork, which starts at its top instead")
        cwd = entry.path
    cwd.mkdir(parents=True, exist_ok=True)
    has_git = repository_at(entry.path) is not None
    registry.write(replace(entry, workspace=workspace, has_git=has_git))
    return Made(workspace, str(cwd), warnings)
