"""The tools `request_user_input`, which asks the user, and `update_goal`, which ends a goal."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from threadfork import jsontext, limits
from threadfork.history.items import Part, Text
from threadfork.tools import specs
from threadfork.tools.events import UserQuestions
from threadfork.tools.tool import Arguments, Invocation, ToolError


class _Option(Arguments):
    label: str
    description: str = ""


class _Question(Arguments):
    id: str
    header: str = ""
    question: str
    options: list[_Option] | None = None


class _Questions(Arguments):
    questions: Annotated[list[_Question], Field(min_length=1, max_length=limits.QUESTIONS_ASKED)]


class RequestUserInput:
    spec = specs.REQUEST_USER_INPUT

    def __init__(self, *, in_any_mode: bool) -> None:
        self._in_any_mode = in_any_mode

    async def run(self, call: Invocation) -> Sequence[Part]:
        if call.settings.mode != "plan" and not self._in_any_mode:
            return [Text("This tool works only in plan mode. Ask in your answer instead.")]
        questions = call.parse(_Questions).questions
        if len({each.id for each in questions}) < len(questions):
            raise ToolError("Give each question an `id` of its own.")
        asked = UserQuestions(call.id, tuple(each.model_dump() for each in questions))
        match await call.host.ask(asked):
            case {"answers": dict(answers)} if answers:
                return [Text(jsontext.dumps({"answers": answers}).decode())]
        return [Text("Nobody answered. Choose for yourself, and say what you have assumed.")]


class _Ending(Arguments):
    status: Literal["complete", "blocked"]


class UpdateGoal:
    spec = specs.UPDATE_GOAL

    async def run(self, call: Invocation) -> Sequence[Part]:
        status = call.parse(_Ending).status
        if not await call.host.end_goal(status):
            return [Text("The thread is pursuing no goal, so there is none to end.")]
        return [Text(f"The goal is marked as {status}. Tell the user where things stand.")]
