"""`update_plan`: a checklist that the client shows."""

from collections.abc import Sequence
from typing import Literal

from threadfork.history.parts import Part, Text
from threadfork.tools import specs
from threadfork.tools.events import PlanUpdated
from threadfork.tools.tool import Arguments, Invocation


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
