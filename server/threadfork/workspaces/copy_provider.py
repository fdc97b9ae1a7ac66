"""`copy`: a copy of any folder. A repository's copy has a git dir of its own."""

import os
from pathlib import Path

from threadfork.workspaces import checkout, cloning, copying, git
from threadfork.workspaces.changes import naming
from threadfork.workspaces.listing import list_work
from threadfork.workspaces.provider import Created, Plan, Refusal, Workspace
from threadfork.workspaces.repository import repository_at


class CopyProvider:
    description = "A copy of any folder, by reflinks where the file system has them"
    makes_branch = False

    def available(self) -> bool:
        return True

    def check(self, plan: Plan) -> None:
        for key, value in plan.config.items():
            if key != "ignored" or not isinstance(value, bool):
                message = f"copy's only config is `ignored`, true or false; check {key!r}"
                raise Refusal("bad-workspace-config", message)
        if plan.config.get("ignored") and plan.tree:
            message = 'copy takes `ignored` only with `files: "current"`'
            raise Refusal("bad-workspace-config", message)

    def create(self, plan: Plan, workspace: Workspace) -> Created:
        path = Path(workspace.path)
        if plan.tree and (repository := repository_at(plan.source)):
            cloning.clone_git_dir(repository, path)
            checkout.forget_state(path / ".git")
            ours = git.Git(path)
            submodules = checkout.check_out(ours, plan.tree, plan.head or ours.empty_tree())
            warnings = checkout.check_out_submodules(plan.source, path, submodules)
            return Created(warnings, None if submodules else plan.tree)
        if plan.is_repository and not plan.config.get("ignored"):
            work = list_work(plan.source)
            skipped = tuple(f"{folder}/" for folder in plan.skip if plan.source in folder.parents)
            paths = [p for p in work.files if not f"{plan.source}/{p}".startswith(skipped)]
            nested = [p for p in work.repositories if not f"{plan.source}/{p}".startswith(skipped)]
            left = work.closed
        else:
            left = []
            paths = list(copying.walk(plan.source, left, plan.skip))
            folders = ["", *(f"{name}/" for name in paths)]
            nested = [name for name in folders if _has_git_dir(plan.source, name)]
            if not git.is_installed():
                left += (f"{name}.git" for name in nested)
                nested = []
        left += cloning.copy_work(plan.source, path, paths, nested)
        return Created(naming(checkout.NOT_COPIED, left))

    def remove(self, workspace: Workspace) -> None:
        """Nothing lies outside the folder."""


def _has_git_dir(root: Path, folder: str) -> bool:
    return os.path.lexists(f"{root}/{folder}.git") and not (root / folder).is_symlink()
