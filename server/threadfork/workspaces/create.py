"""Creates a workspace: checks the request, plans the work, then makes all of it or nothing."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from threadfork.files.access import refusing
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.system import git
from threadfork.workspaces import copying, included, names, remove
from threadfork.workspaces.diff import Ledger
from threadfork.workspaces.provider import Plan, Provider
from threadfork.workspaces.providers import plugins
from threadfork.workspaces.registry import Registration, Registry
from threadfork.workspaces.repository import (
    Repository,
    not_a_repository,
    repository_around,
    repository_at,
)
from threadfork.workspaces.snapshots import Snapshot
from threadfork.workspaces.workspace import Workspace, naming

_NOT_IN_SNAPSHOT = (
    "that turn's snapshot leaves out untracked files over 10 MB, unreadable files and nested "
    "repositories, so the fork lacks"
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
    repository: Repository | None
    branches: names.Branches | None
    folder: Path  # where this project's workspaces go
    patterns: bytes  # of `.worktreeinclude`
    warnings: list[str]


def order_for(request: Request, home: Path, others: list[Registration]) -> Order:
    provider_id = request.provider or plugins.DEFAULT
    provider = plugins.load(provider_id)
    with plugins.blaming(provider_id):
        if not provider.available():
            cause = "" if git.is_installed() else "; git is not on the PATH"
            message = f"the workspace provider {provider_id!r} cannot be used here{cause}"
            raise Refusal("provider-unavailable", message)
    if not os.path.isdir(request.cwd):
        raise Refusal("source-missing", f"cannot fork {request.cwd!r}: it is not a folder")
    source, repository = _source(Path(os.path.realpath(request.cwd)), others)
    head = repository.git.resolve("HEAD^{commit}") if repository else None
    root = _root(request.root)
    project = _project(repository.common_dir if repository else source)
    ours = (root, root / project, Path(os.path.realpath(home)))
    plan = Plan(
        source=source,
        is_repository=repository is not None,
        files="turn" if isinstance(request.files, Snapshot) else request.files,
        tree=_tree(request.files, source, repository, head),
        head=head,
        config=request.config,
        skip=tuple(folder for folder in ours if source in folder.parents),
    )
    with plugins.blaming(provider_id):
        provider.check(plan)
    patterns = included.patterns(source) if repository else b""
    left_out = request.files.left_out if isinstance(request.files, Snapshot) else ()
    warnings = naming(_NOT_IN_SNAPSHOT, left_out)
    branches = names.Branches(repository.git) if repository and provider.makes_branch else None
    return Order(
        provider_id, provider, plan, repository, branches, root / project, patterns, warnings
    )


def _source(cwd: Path, others: list[Registration]) -> tuple[Path, Repository | None]:
    """Find the folder to copy for `cwd`, and its repository if it has one.

    A repository around it does not count if it ignores the folder, or is one of dotfiles in the
    user's home.
    """
    repository = repository_around(str(cwd)) if git.is_installed() else None
    for other in others:
        is_ours = other.workspace.status != "removed" and cwd.is_relative_to(other.path)
        if is_ours and not (repository and repository.root.is_relative_to(other.path)):
            return other.path, None
    if repository is None:
        return cwd, None
    if cwd != repository.root:
        asked = git.joined([f"./{cwd.relative_to(repository.root)}"])
        ignored = repository.git.attempt("check-ignore", "-z", "--stdin", stdin=asked).stdout
        if ignored or repository.is_home:
            return cwd, None
    return repository.root, repository


def _root(configured: str | None) -> Path:
    data = os.environ.get("XDG_DATA_HOME", "")
    default = os.path.join(data if os.path.isabs(data) else "~/.local/share", "threadfork")
    root = os.path.expanduser(configured or os.path.join(default, "workspaces"))
    if "\0" in root or not os.path.isabs(root):
        raise Refusal("bad-workspace-root", f"workspaces.root must be absolute, not {root!r}")
    return Path(os.path.realpath(root))


def _project(identity: Path) -> str:
    name = identity.parent.name if identity.name == ".git" else identity.name
    return f"{names.safe(name, 'project')}-{hashlib.sha256(bytes(identity)).hexdigest()[:6]}"


def _tree(
    files: str | Snapshot, source: Path, repository: Repository | None, head: str | None
) -> str | None:
    if files == "current":
        return None
    if repository is None:
        raise not_a_repository(source, ', so it can be forked only by `copy`, with files "current"')
    if not isinstance(files, Snapshot):
        return repository.git.resolve(f"{head}^{{tree}}") if head else repository.git.empty_tree()
    wanted = f"{files.tree}^{{tree}}"
    if files.tree.isalnum():
        if repository.git.resolve(wanted):
            return files.tree
        # An inherited turn of a `copy` fork was recorded in the original's repository.
        other = git.without_files(Path(files.repository))
        if os.path.isdir(other.folder / "objects") and other.resolve(wanted):
            pack = repository.common_dir / "objects" / "pack" / "pack"
            other.run("pack-objects", "-q", "--revs", str(pack), stdin=f"{files.tree}\n".encode())
            return files.tree
    message = f'the files of that turn are no longer in {files.repository}; use files "current"'
    raise Refusal("no-snapshot", message)


@contextmanager
def making(registry: Registry, request: Request) -> Iterator[Made]:
    """Make a workspace, and remove it again if the body raises."""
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
        remove.dismantle(Ledger(entry, registry.state(workspace_id)))
    elif wanted := registry.begun("name", workspace_id):
        with suppress(OSError):
            wanted.path.rmdir()  # if it holds anything, it is another's
        remove.drop_if_empty(wanted.path.parent)
    registry.end("name", workspace_id)
    registry.end("make", workspace_id)
    copying.delete(registry.state(workspace_id))


def _claim(
    registry: Registry, request: Request, order: Order, others: list[Registration]
) -> Registration:
    """Claim a free name by creating its folder.

    The path of a removed workspace stays taken while it has forks. Otherwise they would merge into
    an unrelated folder.
    """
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
            nested = [folder for folder in remove.note_commits(ledger) if folder]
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
