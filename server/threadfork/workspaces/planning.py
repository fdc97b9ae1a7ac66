"""Checks a request, and settles what is to be made from what. Nothing is made here."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from threadfork.refusal import Refusal
from threadfork.system import git
from threadfork.workspaces import included, names, plugins
from threadfork.workspaces.changes import naming
from threadfork.workspaces.provider import Plan, Provider
from threadfork.workspaces.registry import Registration
from threadfork.workspaces.repository import Repository, not_a_repository, repository_around
from threadfork.workspaces.request import Request
from threadfork.workspaces.snapshots import Snapshot

_NOT_IN_SNAPSHOT = (
    "that turn's snapshot leaves out untracked files over 10 MB, unreadable files and nested "
    "repositories, so the fork lacks"
)


@dataclass(frozen=True, slots=True)
class Order:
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
    """A repository that merely lies around a folder, as one of dotfiles does, is not its own."""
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
