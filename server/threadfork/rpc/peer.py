"""`Peer`, a client as the thread manager sees it, and `Call`, one of its requests.

A peer turns a thread's events into notifications, and its approvals into requests to the client.
"""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any, get_args

import anyio
from pydantic.alias_generators import to_camel

import threadfork_protocol as wire
from threadfork.agent import channel
from threadfork.jsontext import JsonObject
from threadfork.models.responses import to_item
from threadfork.rpc import shapes, views
from threadfork.rpc.connection import ignored_keys, opted_out
from threadfork.rpc.envelope import Bulk, encode, to_json
from threadfork.rpc.outbox import Outbox
from threadfork.threads import events
from threadfork.threads.events import Asked, ConfigWarned, Event
from threadfork.threads.manager import ThreadManager
from threadfork.tools import events as tool_events
from threadfork.tools.mcp import McpStatus
from threadfork_protocol import methods
from threadfork_protocol.session import InitializeParams

Shaped = tuple[methods.Notification[Any] | methods.ServerRequest[Any, Any], Mapping[str, object]]

_CHANGES = {
    "archived": methods.THREAD_ARCHIVED,
    "unarchived": methods.THREAD_UNARCHIVED,
    "reverted": methods.THREAD_REVERTED,
    "deleted": methods.THREAD_DELETED,
    "closed": methods.THREAD_CLOSED,
}


def notification_for(thread_id: str, turn_id: str | None, event: events.Event) -> Shaped:
    params: JsonObject
    shape: object
    of_thread = {"threadId": thread_id}
    of_turn = {"threadId": thread_id, "turnId": turn_id}
    match event:
        case channel.Delta():
            return _delta(thread_id, turn_id, event)
        case channel.ItemStarted(item, at_ms):
            shape = views.item(item, at_ms, None)
            return methods.ITEM_STARTED, {**of_turn, "item": shape, "startedAtMs": at_ms}
        case channel.ItemCompleted(timed):
            params = {**of_turn, "item": views.item(*timed), "completedAtMs": timed.completed_at_ms}
            return methods.ITEM_COMPLETED, params
        case channel.SummaryPartAdded(item_id, index):
            params = {**of_turn, "itemId": item_id, "summaryIndex": index}
            return methods.REASONING_SUMMARY_PART_ADDED, params
        case channel.Failed(failure, will_retry):
            return methods.ERROR, {
                **of_turn,
                "error": views.error(failure),
                "willRetry": will_retry,
            }
        case channel.Responded(response_id, usage):
            params = {**of_turn, "responseId": response_id, "usage": views.usage(usage)}
            return methods.RAW_RESPONSE_COMPLETED, params
        case events.ContextGrew(entry):
            shape = to_item(entry) or {"type": "reasoning", "summary": []}  # sealed by another API
            return methods.RAW_RESPONSE_ITEM_COMPLETED, {**of_turn, "item": shape}
        case events.GoalChanged(goal):
            if goal is None:
                return methods.THREAD_GOAL_CLEARED, of_thread
            return methods.THREAD_GOAL_UPDATED, {**of_turn, "goal": views.goal(thread_id, goal)}
        case channel.HookRan():
            method = methods.HOOK_COMPLETED if event.end_ms else methods.HOOK_STARTED
            return method, {**of_turn, "run": views.hook_run(event)}
        case events.McpChanged(status):
            return methods.MCP_STARTUP_STATUS_UPDATED, of_thread | _mcp_startup(status)
        case tool_events.Warned(message):
            return methods.WARNING, {**of_thread, "message": message}
        case tool_events.OutputDelta(item_id, text):
            return methods.COMMAND_OUTPUT_DELTA, {**of_turn, "itemId": item_id, "delta": text}
        case tool_events.TerminalInput(item_id, process_id, text):
            params = {**of_turn, "itemId": item_id, "processId": process_id, "stdin": text}
            return methods.TERMINAL_INTERACTION, params
        case tool_events.DiffUpdated(diff):
            return methods.TURN_DIFF_UPDATED, {**of_turn, "diff": diff}
        case tool_events.PlanUpdated(steps, explanation):
            plan = [{"step": step, "status": to_camel(status)} for step, status in steps]
            return methods.TURN_PLAN_UPDATED, {**of_turn, "plan": plan, "explanation": explanation}
        case events.ConfigWarned(warnings):
            return methods.CONFIG_WARNING, ignored_keys(warnings)
        case events.LoginChanged(is_logged_in):
            mode = "apikey" if is_logged_in else None
            return methods.ACCOUNT_UPDATED, {"authMode": mode, "planType": None}
        case events.SkillsChanged():
            return methods.SKILLS_CHANGED, {}
        case events.Asked():
            return _question(event, of_turn)
        case events.Resolved(request_id):
            return methods.SERVER_REQUEST_RESOLVED, {**of_thread, "requestId": request_id}
        case events.TurnBegan(turn):
            return methods.TURN_STARTED, {**of_thread, "turn": views.turn(turn, "notLoaded")}
        case events.TurnFinished(turn):
            answer = views.last_answer(turn.items)
            shape = views.turn(replace(turn, items=answer), "summary" if answer else "notLoaded")
            return methods.TURN_COMPLETED, {**of_thread, "turn": shape}
        case events.TokensUpdated(tokens, window, by_agents):
            shape = views.token_usage(tokens, window, by_agents)
            return methods.THREAD_TOKEN_USAGE_UPDATED, {**of_turn, "tokenUsage": shape}
        case events.Started(view):
            return methods.THREAD_STARTED, {"thread": views.thread(view)}
        case events.StatusChanged(status):
            return methods.THREAD_STATUS_CHANGED, {**of_thread, "status": views.status(status)}
        case events.Reconfigured(settings):
            shape = views.thread_settings(settings)
            return methods.THREAD_SETTINGS_UPDATED, {**of_thread, "threadSettings": shape}
        case events.Renamed(name):
            return methods.THREAD_NAME_UPDATED, {**of_thread, "threadName": name}
        case events.Changed(how):
            return _CHANGES[how], of_thread
        case events.ForkRequested(name):
            return methods.THREAD_FORK_REQUESTED, {**of_thread, "name": name}
        case events.Forked(child):
            params = {
                **of_thread,
                "childThreadId": child.info.id,
                "workspaceFork": views.workspace(child.workspace),
            }
            return methods.THREAD_FORKED, params
        case events.WorkspaceMerged(files):
            params = {**of_thread, "files": list(map(to_json, views.changed_files(files)))}
            return methods.THREAD_WORKSPACE_MERGED, params
        case events.WorkspaceRemoved(workspace):
            params = {**of_thread, "workspaceFork": views.workspace(workspace)}
            return methods.THREAD_WORKSPACE_REMOVED, params
        case events.ComparisonUpdated(now):
            from threadfork.rpc.comparisons import comparison  # its models are slow to load

            return methods.TRY_UPDATED, {"comparison": to_json(comparison(now, is_whole=False))}
        case events.ForkFailed(name, message):
            return methods.THREAD_FORK_FAILED, {**of_thread, "name": name, "message": message}


def _delta(thread_id: str, turn_id: str | None, delta: channel.Delta) -> Shaped:
    text: shapes.AgentMessageDeltaNotification = {
        "threadId": thread_id,
        "turnId": turn_id,
        "itemId": delta.item_id,
        "delta": delta.text,
    }
    match delta.channel:
        case "text":
            return methods.AGENT_MESSAGE_DELTA, text
        case "plan":
            return methods.PLAN_DELTA, text
        case "summary":
            summary = shapes.ReasoningSummaryTextDeltaNotification(**text, summaryIndex=delta.index)
            return methods.REASONING_SUMMARY_TEXT_DELTA, summary
        case "content":
            content = shapes.ReasoningTextDeltaNotification(**text, contentIndex=delta.index)
            return methods.REASONING_TEXT_DELTA, content


def _question(asked: events.Asked, params: JsonObject) -> Shaped:
    question = asked.question
    if isinstance(question, tool_events.ClientToolCall):
        params |= {"callId": question.call_id, "namespace": question.namespace}
        return methods.TOOL_CALL, params | {"tool": question.tool, "arguments": question.arguments}
    if isinstance(question, tool_events.UserQuestions):
        questions = [each | {"isOther": True, "isSecret": False} for each in question.questions]
        params |= {"itemId": question.item_id, "questions": questions, "isBlocking": True}
        return methods.REQUEST_USER_INPUT, params
    if isinstance(question, tool_events.McpElicitation):
        return methods.MCP_ELICITATION, params | question.params | {"serverName": question.server}
    if isinstance(question, tool_events.McpApproval):
        return methods.MCP_ELICITATION, params | _mcp_approval(question)
    params |= {"itemId": question.item_id, "reason": question.reason, "startedAtMs": asked.at_ms}
    if isinstance(question, tool_events.PatchApproval):
        return methods.FILE_CHANGE_APPROVAL, params
    decisions: list[object] = [*get_args(wire.tools.ApprovalDecision)]
    if prefix := question.prefix:
        decisions.insert(2, {"acceptWithExecpolicyAmendment": {"execpolicy_amendment": prefix}})
    return methods.COMMAND_APPROVAL, params | {
        "proposedExecpolicyAmendment": prefix or None,
        "command": question.command,
        "cwd": question.cwd,
        "commandActions": views.command_actions(question.command, question.cwd),
        "availableDecisions": decisions,
    }


def _mcp_startup(status: McpStatus) -> JsonObject:
    return {
        "name": status.name,
        "status": "ready" if status.state == "connected" else status.state,
        "error": status.error and f"MCP server `{status.name}` failed: {status.error}",
        "failureReason": "reauthenticationRequired" if status.auth == "missing" else None,
    }


def _mcp_approval(question: tool_events.McpApproval) -> JsonObject:
    """A form with no fields, whose `_meta` says that it asks about a tool call."""
    tool = question.tool
    meta = {
        "codex_approval_kind": "mcp_tool_call",
        "persist": "session" if question.offers_session else None,
        "item_id": question.item_id,
        "tool_name": tool["name"],
        "tool_title": tool.get("title"),
        "tool_description": tool["description"],
        "tool_annotations": tool.get("annotations"),
        "tool_params": question.arguments,
        "tool_params_display": [
            {"name": name, "display_name": name, "value": value}
            for name, value in sorted(question.arguments.items())
        ],
    }
    return {
        "serverName": question.server,
        "mode": "form",
        "message": f'Run the tool "{tool["name"]}" of the MCP server "{question.server}"?',
        "requestedSchema": {"type": "object", "properties": {}},
        "_meta": {key: value for key, value in meta.items() if value is not None},
    }


class Peer:
    """An initialized client. It turns events into notifications, and queues them."""

    def __init__(
        self, outbox: Outbox, params: InitializeParams, warned: set[str], *, tagged: bool
    ) -> None:
        """`warned` holds the config warnings that the client has had already."""
        self._warned = warned
        self.name = params.client_info.name
        self.leaving = anyio.Event()  # its input has ended; its last requests are still served
        self.closed = anyio.Event()
        self.tagged = tagged  # it sends "jsonrpc", so it gets it back
        self._outbox = outbox
        self._held: dict[str, list[bytes]] = {}
        self._muted = opted_out(params)
        if not (params.capabilities and params.capabilities.fork_api):
            self._muted |= {n.name for n in methods.NOTIFICATIONS.values() if n.extension}

    @property
    def is_stopping(self) -> bool:
        """Whether the connection was told to stop, as by SIGTERM, so long work should give up."""
        return self._outbox.is_stopping

    def send_event(self, thread_id: str, turn_id: str | None, event: Event) -> None:
        if isinstance(event, ConfigWarned):
            event = ConfigWarned([each for each in event.warnings if each not in self._warned])
            if not event.warnings:
                return
            self._warned.update(event.warnings)
        method, params = notification_for(thread_id, turn_id, event)
        held = self._held.get(thread_id)
        if isinstance(event, Asked):
            self._send({"id": event.request_id, "method": method.name, "params": params}, held)
        else:
            self.notify(method.name, params, held)

    def notify(
        self, method: str, params: Mapping[str, object], held: list[bytes] | None = None
    ) -> None:
        if method not in self._muted:
            self._send({"method": method, "params": params}, held)

    def reply(self, message: JsonObject, *, tagged: bool) -> None:
        self._outbox.put(encode(message, tagged=tagged))

    def hold(self, thread_id: str, held: list[bytes]) -> None:
        """Collect a thread's notifications in `held` until `release`, so a reply goes first."""
        self._held.setdefault(thread_id, held)

    def release(self, held: list[bytes]) -> None:
        self._held = {key: other for key, other in self._held.items() if other is not held}
        for message in held:
            self._outbox.put(message)

    async def room(self) -> None:
        await self._outbox.room()

    def _send(self, message: JsonObject, held: list[bytes] | None) -> None:
        (self._outbox.put if held is None else held.append)(encode(message, tagged=self.tagged))


class Call:
    """A request in progress. The notifications that it causes wait here for its reply."""

    def __init__(self, client: Peer, manager: ThreadManager) -> None:
        self.place = AsyncExitStack()  # its place among the client's requests about its thread
        self.client = client
        self.manager = manager
        self.held: list[bytes] = []
        self.bulk: Bulk | None = None  # a part of its reply

    def hold(self, thread_id: str) -> None:
        self.client.hold(thread_id, self.held)

    async def begin_slow_work(self) -> None:
        """Let an interrupt or a delete of this thread go ahead, as slow work begins."""
        await self.place.aclose()

    def notify(self, method: str, params: JsonObject) -> None:
        self.client.notify(method, params, self.held)

    def tell_everyone(self, event: Event) -> None:
        """Tell all clients of something that concerns no thread."""
        self.hold("")
        self.manager.subscriptions.broadcast("", event)
