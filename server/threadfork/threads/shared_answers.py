"""Lets one approval answer the same question for all the tries of a prompt."""

from collections import defaultdict
from collections.abc import Awaitable, Callable

import anyio

from threadfork.jsontext import JsonObject
from threadfork.tools.events import CommandApproval, McpApproval, PatchApproval, Question

Answer = JsonObject | str


class SharedAnswers:
    """Puts equal questions one at a time. An approval "for the session" holds for the others."""

    def __init__(self) -> None:
        self._asking: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._lasting: dict[str, Answer] = {}

    async def ask(
        self, workspace: str, question: Question, put: Callable[[], Awaitable[Answer]]
    ) -> Answer:
        """Answer a question of the thread in `workspace`, or else `put` it to a client."""
        if (subject := _subject(question)) is None:
            return await put()
        key = repr(subject).replace(repr(workspace)[1:-1], "\0")  # no `repr` holds a NUL
        async with self._asking[key]:
            match answer := self._lasting.get(key) or await put():
                case {"decision": "acceptForSession"} | {
                    "action": "accept",
                    "_meta": {"persist": "session"},
                }:
                    self._lasting[key] = answer
            return answer


def _subject(question: Question) -> object:
    """What an approval for the session would allow, or None if there can be no such approval."""
    match question:
        case CommandApproval() | PatchApproval() if question.keys:
            return question.keys
        case McpApproval(offers_session=True):
            return "mcp", question.server, question.tool["name"]
    return None
