"""Questions to the user, from the model and from MCP servers, and the callbacks that answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from threadfork_client.callbacks import run_callback
from threadfork_protocol.base import JsonObject
from threadfork_protocol.mcp import (
    McpServerElicitationRequestParams,
    McpServerElicitationRequestResponse,
)
from threadfork_protocol.questions import (
    ToolRequestUserInputAnswer,
    ToolRequestUserInputParams,
    ToolRequestUserInputResponse,
)


@dataclass(frozen=True)
class Question:
    """What the model asks in plan mode. `options` are the answers that it suggests, explained."""

    thread_id: str
    header: str
    text: str
    options: dict[str, str]


@dataclass(frozen=True)
class Elicitation:
    """What an MCP server asks: to fill in the form that `schema` describes, or to visit `url`."""

    thread_id: str
    server: str
    message: str
    schema: JsonObject | None
    url: str | None


OnQuestion = Callable[[Question], Awaitable[str | None] | str | None]
OnElicitation = Callable[
    [Elicitation], Awaitable[JsonObject | bool | None] | JsonObject | bool | None
]


async def answer_questions(
    on_question: OnQuestion, asked: ToolRequestUserInputParams
) -> ToolRequestUserInputResponse:
    answers = {}
    for each in asked.questions:
        options = {option.label: option.description for option in each.options or ()}
        question = Question(asked.thread_id, each.header, each.question, options)
        if said := await run_callback(partial(on_question, question)):
            answers[each.id] = ToolRequestUserInputAnswer(answers=[said])
    return ToolRequestUserInputResponse(answers=answers)


async def answer_elicitation(
    on_elicitation: OnElicitation, asked: McpServerElicitationRequestParams
) -> McpServerElicitationRequestResponse:
    elicitation = Elicitation(
        asked.thread_id, asked.server_name, asked.message, asked.requested_schema, asked.url
    )
    said = await run_callback(partial(on_elicitation, elicitation))
    if isinstance(said, dict):
        return McpServerElicitationRequestResponse(action="accept", content=said)
    return McpServerElicitationRequestResponse(action="accept" if said is True else "decline")
