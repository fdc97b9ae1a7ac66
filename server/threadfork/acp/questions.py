"""Puts a turn's questions to the editor. One that it cannot show is declined at once."""

import json
import logging
import shlex
from typing import TYPE_CHECKING

import anyio

from threadfork.acp import views
from threadfork.acp.session import Session
from threadfork.config.layers import at
from threadfork.history.commands import as_typed
from threadfork.jsontext import JsonObject
from threadfork.threads.events import Asked
from threadfork.threads.subscriptions import Client
from threadfork.tools.events import (
    CommandApproval,
    McpApproval,
    McpElicitation,
    PatchApproval,
    Question,
    UserQuestions,
)

if TYPE_CHECKING:
    from threadfork.acp.editor import Editor

log = logging.getLogger(__name__)

Approval = CommandApproval | PatchApproval | McpApproval

ALLOW = {"optionId": "accept", "name": "Allow", "kind": "allow_once"}
REJECT = {"optionId": "decline", "name": "Reject", "kind": "reject_once"}
_ALWAYS = {"optionId": "acceptForSession", "name": "Allow in this session", "kind": "allow_always"}
_WITH_A_RULE = "acceptWithExecpolicyAmendment"
_CANNOT = "The editor cannot answer this."


class Questions:
    """The questions that wait for the user."""

    def __init__(self, editor: "Editor") -> None:
        self._editor = editor
        self._open: dict[int, anyio.CancelScope] = {}

    def put(
        self, client: Client, session: Session, thread_id: str, turn_id: str | None, asked: Asked
    ) -> None:
        """Ask in a session, and answer the thread manager in the name of `client`."""

        async def ask() -> None:
            with scope:
                try:
                    answer = await self._ask(session, thread_id, turn_id, asked.question)
                except Exception:  # the turn must not wait for ever
                    log.exception("a question could not be put to the editor")
                    answer = _CANNOT
                self._editor.manager.answer(client, asked.request_id, answer)

        if asked.request_id not in self._open:
            scope = self._open[asked.request_id] = anyio.CancelScope()
            self._editor.manager.tasks.start_soon(ask)

    def withdraw(self, request_id: int) -> None:
        if scope := self._open.pop(request_id, None):
            scope.cancel()

    async def permission(self, session: Session, call: JsonObject, *options: JsonObject) -> str:
        """The id of the option that the user picks, or `cancel`. Anything else is a no."""
        params = {"sessionId": session.id, "toolCall": call, "options": options}
        outcome = (await self._editor.request("session/request_permission", params)).get("outcome")
        match outcome:
            case {"outcome": "selected", "optionId": str(chosen)}:
                if any(chosen == each["optionId"] for each in options):
                    return chosen
            case {"outcome": "cancelled"}:
                return "cancel"
        return "decline"

    async def _ask(
        self, session: Session, thread_id: str, turn_id: str | None, question: Question
    ) -> JsonObject | str:
        if isinstance(question, Approval):
            return await self._approve(session, thread_id, turn_id, question)
        if isinstance(question, UserQuestions):
            form = {each["id"]: _field(each) for each in question.questions}
            schema = {"type": "object", "properties": form}
            shown = {"mode": "form", "message": "The agent asks:", "requestedSchema": schema}
            reply = await self._elicit(session, shown)
            given = {name: at(reply, ("content", name)) for name in form}
            is_answered = reply.get("action") == "accept"
            return {"answers": {n: {"answers": [v]} for n, v in given.items() if v and is_answered}}
        if isinstance(question, McpElicitation):
            who, said = views.code(question.server), question.params["message"]
            message = f"The MCP server {who} asks: {said}"
            return await self._elicit(session, question.params | {"message": message})
        return _CANNOT

    async def _elicit(self, session: Session, shown: JsonObject) -> JsonObject:
        """Show a form or a link. ACP has both in the shapes of MCP."""
        if not self._editor.has("elicitation", shown["mode"]):
            session.warn("A question to you was declined, because this editor cannot show it.")
            return {"action": "decline"}
        return await self._editor.request("elicitation/create", {**shown, "sessionId": session.id})

    async def _approve(
        self, session: Session, thread_id: str, turn_id: str | None, question: Approval
    ) -> JsonObject:
        key = views.item_key(turn_id, question.item_id)
        action = session.actions.get(key)
        call = views.tool_call(key, action, is_done=False) if action else {}
        call |= _request(question, call.get("content", []))
        call |= {"toolCallId": key, "status": "pending"}
        if thread_id != session.id:
            name = (await self._editor.manager.read(thread_id)).info.summary.name
            call["title"] = f"{views.code(name or thread_id)} asks: {call.get('title', '')}"
        decision = await self.permission(session, call, ALLOW, *_lasting(question), REJECT)
        if decision.startswith("accept"):
            session.update("tool_call_update", {"toolCallId": key, "status": "in_progress"})
        if decision == _WITH_A_RULE and isinstance(question, CommandApproval):
            return {"decision": {decision: {"execpolicy_amendment": list(question.prefix)}}}
        if not isinstance(question, McpApproval):
            return {"decision": decision}
        if decision == "acceptForSession":
            return {"action": "accept", "_meta": {"persist": "session"}}
        return {"action": decision}


def _lasting(question: Approval) -> list[JsonObject]:
    """The options that allow more than this one call."""
    match question:
        case McpApproval(offers_session=False):
            return []
        case CommandApproval(prefix=prefix) if prefix:
            name = f"Always allow `{views.visible(shlex.join(prefix))}`, in every project"
            return [_ALWAYS, {"optionId": _WITH_A_RULE, "name": name, "kind": "allow_always"}]
    return [_ALWAYS]


def _request(question: Approval, diffs: list[JsonObject]) -> JsonObject:
    """All that the user is to approve, since a title may be cut."""
    if isinstance(question, McpApproval):
        arguments = json.dumps(question.arguments, ensure_ascii=False, indent=2)
        return {"content": views.verbatim(views.visible(arguments))}
    why = question.reason and f"Reason: {views.visible(question.reason)}"
    if isinstance(question, PatchApproval):
        return {"content": [*diffs, *views.verbatim(why)]}
    line = as_typed(question.command)
    facts = views.verbatim(views.visible(line), views.visible(f"In {question.cwd}"), why)
    # Some clients allow a `read` unasked, and this command may read what the sandbox hides.
    return {"title": views.command_title(line), "kind": "execute", "content": facts}


def _field(question: JsonObject) -> JsonObject:
    field = {"type": "string", "title": question["question"]}
    choices = [
        {"const": each["label"], "title": each["label"], "description": each["description"]}
        for each in question["options"] or ()
    ]
    return field | {"oneOf": choices} if choices else field
