"""`copy`: a copy of any folder. A repository's copy has a git dir of its own."""

import os
from pathlib import Path

from threadfork.snapshots.folder import repository_at
from threadfork.snapshots.listing import Listing, list_work
from threadfork.system import copying, git
from threadfork.workspaces.provider import Created, Plan, Refusal, Workspace
from threadfork.workspaces.providers import checkout
from threadfork.workspaces.workspace import naming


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
        if plan.config.get("ignored") and plan.files != "current":
            message = 'copy takes `ignored` only with `files: "current"`'
            raise Refusal("bad-workspace-config", message)

    def create(self, plan: Plan, workspace: Workspace) -> Created:
        path = Path(workspace.path)
        if plan.files != "current":
            if repository := repository_at(plan.source) if plan.is_repository else None:
                checkout.clone_git_dir(repository, path)
                checkout.forget_state(path / ".git")
            return Created(checkout.fill(plan, path))
        is_whole = plan.config.get("ignored") or not plan.is_repository
        work = _everything(plan) if is_whole else list_work(plan.source, None, plan.skip)
        left = checkout.copy_work(plan.source, path, work)
        return Created(naming(checkout.NOT_COPIED, left) + checkout.unfilled(work.hollow))

    def remove(self, workspace: Workspace) -> None:
        """Do nothing, because a copy has nothing outside its folder."""


def _everything(plan: Plan) -> Listing:
    work = Listing()
    work.files.update(copying.walk(plan.source, work.closed, plan.skip))
    for folder in ("", *(f"{name}/" for name in work.files)):
        if (
            os.path.exists(f"{plan.source}/{folder}.git")
            and not (plan.source / folder).is_symlink()
        ):
            if git.is_installed() and repository_at(plan.source / folder):
                work.repositories.append(folder)
            else:
                work.closed.append(f"{folder}.git")
    return work
