"""`git-worktree`: a linked worktree, on a new branch from the source's HEAD."""

import os
from pathlib import Path

from threadfork.snapshots.folder import Repository, not_a_repository, repository_at
from threadfork.system import git
from threadfork.system.locks import one_at_a_time
from threadfork.workspaces.provider import Created, Plan, Refusal, Workspace
from threadfork.workspaces.providers import checkout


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
        _add(source, plan.head, workspace)
        keys, own = source.git_dir / "git-crypt", repository_at(path)
        if own and keys.is_dir():  # git-crypt looks for its keys in each worktree's own git dir
            (own.git_dir / keys.name).symlink_to(os.path.relpath(keys.resolve(), own.git_dir))
        return Created(checkout.fill(plan, path))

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
