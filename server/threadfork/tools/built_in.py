"""Makes the built-in tools for a turn. The two small ones are here: plans and images."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import anyio

from threadfork import limits
from threadfork.config.schema import Config
from threadfork.files.access import read_bounded
from threadfork.history.images import image_from_file
from threadfork.history.items import ImageView, Part, Text
from threadfork.refusal import Refusal
from threadfork.tools import specs
from threadfork.tools.agents import Agents, AgentTools
from threadfork.tools.bounds import Bounds
from threadfork.tools.events import PlanUpdated
from threadfork.tools.file_access import file_access
from threadfork.tools.lookalikes import as_on_disk
from threadfork.tools.patch.applying import EditFile, Patcher, WriteFile
from threadfork.tools.patch.diffs import TurnDiff
from threadfork.tools.patch.writing import ApplyAll
from threadfork.tools.questions_and_goals import RequestUserInput, UpdateGoal
from threadfork.tools.shell import Terminals, shell_tools
from threadfork.tools.tool import Arguments, Invocation, Policy, Tool, ToolError
from threadfork.workspaces.workspace import Workspace


def built_in_tools(
    terminals: Terminals,
    bounds: Bounds,
    config: Config,
    apply: ApplyAll,
    diff: TurnDiff,
    workspaces: Sequence[Workspace],
    agents: Agents,
) -> dict[str, Tool]:
    patcher = Patcher(bounds, apply, diff)
    tools = shell_tools(terminals, bounds, config, patcher.patch, workspaces)
    tools += (patcher, EditFile(patcher), WriteFile(patcher), UpdatePlan(), ViewImage(bounds))
    tools += AgentTools(agents, patcher).all()
    in_any_mode = config.features.get("default_mode_request_user_input") is True
    tools += (RequestUserInput(in_any_mode=in_any_mode), UpdateGoal())
    return {tool.spec.name: tool for tool in tools}


class _Step(Arguments):
    step: str
    status: Literal["pending", "in_progress", "completed"]


class _Plan(Arguments):
    plan: list[_Step]
    explanation: str | None = None


class UpdatePlan:
    spec = specs.UPDATE_PLAN

    async def run(self, call: Invocation) -> Sequence[Part]:
        given = call.parse(_Plan)
        steps = tuple((each.step, each.status) for each in given.plan)
        call.host.emit(PlanUpdated(steps, given.explanation))
        return [Text("The plan is updated.")]


class _Path(Arguments):
    path: str


class ViewImage:
    spec = specs.VIEW_IMAGE

    def __init__(self, bounds: Bounds) -> None:
        self._bounds = bounds

    async def run(self, call: Invocation) -> Sequence[Part]:
        typed = Path(call.settings.cwd, call.parse(_Path).path)
        path = str(await anyio.to_thread.run_sync(as_on_disk, typed))
        real = await anyio.to_thread.run_sync(self._unless_hidden, path, call.policy)
        try:
            read = partial(read_bounded, real, limits.IMAGE_BYTES, is_real=True)
            data = await anyio.to_thread.run_sync(read)
            image = image_from_file(data, path, None)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        call.track(ImageView(call.id, path))
        return [image]

    def _unless_hidden(self, path: str, policy: Policy) -> Path:
        """The real path. Raises ToolError if a command could not read it."""
        real = Path(path if "\0" in path else os.path.realpath(path))
        if not file_access(self._bounds, for_writing=False).hides(real):
            return real
        advice = "This thread cannot ask for an escalation; tell the user."
        if policy != "never":
            advice = 'You may ask for an escalation: copy it by a command with "require_escalated".'
        raise ToolError(f"The sandbox hides {path}. {advice}")
