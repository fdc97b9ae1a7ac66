"""`git-worktree`: a linked worktree, on a new branch from the source's HEAD."""

from pathlib import Path

from threadfork.system import git
from threadfork.system.locks import one_at_a_time
from threadfork.workspaces.provider import Created, Plan, Refusal, Workspace
from threadfork.workspaces.providers import checkout
from threadfork.workspaces.repository import Repository, not_a_repository, repository_at
from threadfork.workspaces.snapshots import capture
from threadfork.workspaces.workspace import naming

_LEFT_OUT = "these are untracked and over 10 MB, or cannot be read, and were left behind"


class WorktreeProvider:
    description = "A git worktree on a new branch, with your uncommitted work"
    makes_branch = True

    def available(self) -> bool:
        return git.is_installed()

    def check(self, plan: Plan) -> None:
        _source(plan)
        if plan.config:
            message = f"git-worktree takes no config, but was given {min(plan.config)!r}"
            raise Refusal("bad-workspace-config", message)

    def create(self, plan: Plan, workspace: Workspace) -> Created:
        source, path = _source(plan), Path(workspace.path)
        head = plan.head or source.git.empty_tree()
        _add(source, plan.head, workspace)
        if plan.tree:
            submodules = checkout.check_out(git.Git(path), plan.tree, head)
            warnings = checkout.check_out_submodules(plan.source, path, submodules)
            return Created(warnings, None if submodules else plan.tree)
        now = capture(source, staged=True)
        submodules = checkout.check_out(git.Git(path), now.tree, now.staged or head)
        checkout.make_exact(plan.source, path, now.unstaged)
        untracked = [p for p in now.left_out if p.endswith("/") and repository_at(plan.source / p)]
        nested = [*submodules, *(folder.rstrip("/") for folder in untracked)]
        warnings = naming(_LEFT_OUT, set(now.left_out).difference(untracked))
        warnings += checkout.copy_nested(plan.source, path, nested)
        if not now.staged:
            warnings.append("the source has unresolved conflicts; its files came along unstaged")
        return Created(warnings, None if nested else now.tree)

    def remove(self, workspace: Workspace) -> None:
        """Do nothing. threadfork drops the worktree's entry and unused branch for any provider."""


def _source(plan: Plan) -> Repository:
    if not (plan.is_repository and (repository := repository_at(plan.source))):
        raise not_a_repository(plan.source, "; the `copy` provider takes any folder")
    return repository


def _add(source: Repository, head: str | None, workspace: Workspace) -> None:
    adding = ("worktree", "add", "--quiet", "--no-checkout")
    # git fails if it meets another worktree's entry half written.
    with one_at_a_time(source.common_dir):
        if head:
            source.git.run(*adding, "-b", str(workspace.branch), workspace.path, head)
            return
        # Before 2.42, git can only start a worktree from a commit.
        start = source.git.commit(source.git.empty_tree(), "Start a workspace")
        source.git.run(*adding, "--detach", workspace.path, start)
    git.Git(Path(workspace.path)).run("symbolic-ref", "HEAD", f"refs/heads/{workspace.branch}")
