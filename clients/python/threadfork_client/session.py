"""The state that all handles on one connection share: subscriptions, turns and callbacks."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

from threadfork_client import limits
from threadfork_client.callbacks import (
    Approval,
    Callbacks,
    Decision,
    McpCall,
    OnApproval,
    ToolCall,
    call_tool,
    decide,
)
from threadfork_client.connection import Connection, Notice, NoticeQueue
from threadfork_client.errors import NoActiveTurn, ServerClosed, ThreadforkError, TurnNotFound
from threadfork_client.questions import (
    OnElicitation,
    OnQuestion,
    answer_elicitation,
    answer_questions,
)
from threadfork_client.turns import TurnState
from threadfork_protocol import methods
from threadfork_protocol.actions import FileUpdateChange
from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.mcp import (
    McpServerElicitationRequestParams,
    McpServerElicitationRequestResponse,
    McpToolApproval,
)
from threadfork_protocol.questions import ToolRequestUserInputParams
from threadfork_protocol.threads import ThreadReadParams
from threadfork_protocol.tools import (
    AcceptWithRule,
    ApprovalResponse,
    DynamicToolCallParams,
    ExecpolicyAmendment,
)
from threadfork_protocol.tries import Comparison, ComparisonScoped, ThreadTryParams
from threadfork_protocol.turns import TurnInterruptParams

log = logging.getLogger(__name__)

OnNotice = Callable[[Notice], object]
OnUpdate = Callable[[Comparison], object]

_SUBSCRIBING = {methods.THREAD_START.name, methods.THREAD_RESUME.name, methods.THREAD_FORK.name}
_UNLOADING = {  # requests and notifications after which a thread has no subscribers
    methods.THREAD_ARCHIVE.name,
    methods.THREAD_ARCHIVED.name,
    methods.THREAD_DELETE.name,
    methods.THREAD_DELETED.name,
    methods.THREAD_CLOSED.name,
}
_RELEASED = "the thread was released during the turn"


class Session:
    """The connection's `Handler`: it feeds turns their events, and calls threads' callbacks.

    The server subscribes a connection to a thread, not a handle, so that is tracked here.
    """

    def __init__(
        self,
        receive: ByteReceiveStream,
        send: ByteSendStream,
        on_approval: OnApproval | None,
        on_notice: OnNotice | None,
        on_question: OnQuestion | None = None,
        on_elicitation: OnElicitation | None = None,
    ) -> None:
        self.connection = Connection(receive, send, self)
        self.callbacks: dict[str, Callbacks] = {}
        self.subscribed: set[str] = set()
        self.readers: set[NoticeQueue] = set()  # of all notifications
        self._on_approval = on_approval
        self._on_notice = on_notice
        self._comparisons: dict[str, tuple[Callbacks, OnUpdate | None]] = {}  # that we have begun
        self._on_question = on_question
        self._on_elicitation = on_elicitation
        self._pursuits: dict[str, MemoryObjectSendStream[TurnState]] = {}  # by thread
        self._turns: dict[str, list[TurnState]] = {}
        self._running: dict[str, str] = {}  # a thread's turn; "" if it began before we subscribed
        self._patches: dict[str, dict[str, list[JsonObject]]] = {}  # their approvals hold no diff
        self._parents: dict[str, str] = {}  # of sub-agents
        self._agent_names: dict[str, str | None] = {}
        self._turn_ended = anyio.Event()

    def callbacks_of(self, thread_id: str) -> Callbacks:
        """A thread's own callbacks. A sub-agent has its parent's in place of those it lacks."""
        line = [self.callbacks.get(each, Callbacks()) for each in self._upwards(thread_id)]
        on_approval = next((each.on_approval for each in line if each.on_approval), None)
        return Callbacks(on_approval, next((c.tools for c in line if c.tools is not None), None))

    async def wait_for_sub_agents(self, thread_id: str) -> None:
        while any(thread_id in self._upwards(each)[1:] for each in self._running):
            if self.connection.closed:
                raise ServerClosed("the server closed while sub-agents ran")
            if self._turn_ended.is_set():
                self._turn_ended = anyio.Event()
            await self._turn_ended.wait()

    def _upwards(self, thread_id: str) -> list[str]:
        """A thread, and the known parents above it."""
        line = [thread_id]
        while (parent := self._parents.get(line[-1])) and parent not in line:
            line.append(parent)
        return line

    async def _find_parents(self, thread_id: str) -> None:
        """Ask whose sub-agent a thread is, if it is heard without a subscription of its own."""
        while thread_id not in self.subscribed:
            if thread_id not in self._agent_names:
                params = ThreadReadParams(thread_id=thread_id)
                thread = (await self.connection.request(methods.THREAD_READ, params)).thread
                if not thread.parent_thread_id:
                    return
                self._parents[thread_id] = thread.parent_thread_id
                self._agent_names[thread_id] = thread.name
            thread_id = self._parents[thread_id]

    async def request_turn(self, method: str, params: WireModel, thread_id: str) -> TurnState:
        """Send a request that starts a turn. Its reply, or its refusal, goes to the result."""
        turn = TurnState(thread_id)
        await self.connection.send(method, params, partial(self._follow, turn))
        return turn

    async def run_tries(
        self, params: ThreadTryParams, callbacks: Callbacks, on_update: OnUpdate | None
    ) -> Comparison:
        """Run a comparison to its end. Its forks get these callbacks as soon as they are known."""
        scope = ComparisonScoped(comparison_id=params.comparison_id or "")
        self._comparisons[scope.comparison_id] = callbacks, on_update
        try:
            return (await self.connection.request(methods.THREAD_TRY, params)).comparison
        except anyio.get_cancelled_exc_class():
            with (
                anyio.move_on_after(limits.INTERRUPT_SECONDS, shield=True),
                suppress(ThreadforkError),
            ):
                await self.connection.request(methods.TRY_STOP, scope)
            raise
        finally:
            del self._comparisons[scope.comparison_id]

    def _follow_tries(self, shape: JsonObject) -> None:
        callbacks, on_update = self._comparisons[shape["id"]]
        for each in shape["tries"]:
            self.callbacks.setdefault(each["threadId"], callbacks)
        if on_update:
            try:
                on_update(Comparison.model_validate(shape))
            except Exception:
                log.exception("on_update failed")

    @contextmanager
    def goal_turns(self, thread_id: str) -> Iterator[MemoryObjectReceiveStream[TurnState]]:
        """Give each turn that the thread starts from now on, until its goal will start no more."""
        self._end_pursuit(thread_id)
        send, receive = anyio.create_memory_object_stream[TurnState](math.inf)
        self._pursuits[thread_id] = send
        with send, receive:
            try:
                yield receive
            finally:
                if self._pursuits.get(thread_id) is send:
                    del self._pursuits[thread_id]

    def _pursue(self, thread_id: str, notice: Notice) -> None:
        match notice.method, notice.params:
            case methods.TURN_STARTED.name, _:
                self._turns.setdefault(thread_id, []).append(turn := TurnState(thread_id))
                self._pursuits[thread_id].send_nowait(turn)
            case (methods.TURN_COMPLETED.name, {"turn": {"status": status}}) | (
                methods.THREAD_GOAL_UPDATED.name,
                {"goal": {"status": status}},
            ) if status not in ("completed", "active"):
                self._end_pursuit(thread_id)
            case method, _ if method in (methods.THREAD_GOAL_CLEARED.name, *_UNLOADING):
                self._end_pursuit(thread_id)

    def _end_pursuit(self, thread_id: str) -> None:
        if send := self._pursuits.pop(thread_id, None):
            send.close()

    def _follow(self, turn: TurnState, reply: JsonObject | ThreadforkError) -> None:
        if isinstance(reply, ThreadforkError):
            turn.end(reply)
        elif turn.thread_id not in self.subscribed:  # so its end would never come
            turn.end(ThreadforkError(_RELEASED))
        else:
            if "turn" in reply:  # else `turn/started` brings the id
                turn_id = reply["turn"]["id"]
                turn.start(turn_id, joined=self._running.get(turn.thread_id) in ("", turn_id))
            self._turns.setdefault(turn.thread_id, []).append(turn)

    def _abandon(self, thread_id: str, error: ThreadforkError) -> None:
        self.subscribed.discard(thread_id)
        self._end_pursuit(thread_id)
        for each in [each for each in self._running if thread_id in self._upwards(each)]:
            del self._running[each]
        self._turn_ended.set()
        self._patches.pop(thread_id, None)
        for turn in self._turns.pop(thread_id, ()):
            turn.end(error)

    def on_result(self, method: str, params: JsonObject, result: JsonObject) -> None:
        if method in _SUBSCRIBING:
            thread = result["thread"]
            self.subscribed.add(thread["id"])
            if thread["status"]["type"] == "active":
                self._running.setdefault(thread["id"], "")
        elif method in _UNLOADING:
            self.subscribed.discard(params["threadId"])
        elif method == methods.THREAD_UNSUBSCRIBE.name:
            self._abandon(params["threadId"], ThreadforkError(_RELEASED))

    def on_notice(self, notice: Notice, line: bytes) -> None:
        thread_id = notice.params.get("threadId", "")
        match notice.method, notice.params:
            case methods.TURN_STARTED.name, {"turn": {"id": turn_id}}:
                self._running[thread_id] = turn_id
            case methods.TURN_COMPLETED.name, _:
                self._running.pop(thread_id, None)
                self._patches.pop(thread_id, None)
                self._turn_ended.set()
            case methods.THREAD_STARTED.name, {"thread": {"parentThreadId": str(parent)} as new}:
                self._parents[new["id"]], self._agent_names[new["id"]] = parent, new["name"]
            case methods.ITEM_COMPLETED.name, {
                "item": {"tool": "sendInput", "status": "completed", "receiverThreadIds": [child]}
            }:
                self._parents[child] = thread_id
            case methods.ITEM_STARTED.name, {"item": {"type": "fileChange"} as item}:
                self._patches.setdefault(thread_id, {})[item["id"]] = item["changes"]
            case methods.TRY_UPDATED.name, {"comparison": now} if now["id"] in self._comparisons:
                self._follow_tries(now)
            case method, _ if method in _UNLOADING:
                self.subscribed.discard(thread_id)
        if thread_id in self._pursuits:
            self._pursue(thread_id, notice)
        for turn in self._turns.get(thread_id, ()):
            turn.update(notice, line)
        if running := [turn for turn in self._turns.pop(thread_id, ()) if not turn.ended.is_set()]:
            self._turns[thread_id] = running
        for reader in self.readers:
            reader.put(line)
        if self._on_notice:
            try:
                self._on_notice(notice)
            except Exception:
                log.exception("on_notice failed")

    def on_close(self, why: str) -> None:
        self._turn_ended.set()
        for thread_id in {*self._turns, *self._pursuits}:
            self._abandon(thread_id, ServerClosed(f"{why} during the turn"))
        for reader in self.readers:
            reader.close()

    async def answer(self, method: str, params: JsonObject) -> WireModel | None:
        if thread_id := params.get("threadId", ""):
            with suppress(ThreadforkError):
                await self._find_parents(thread_id)
        callbacks = self.callbacks_of(thread_id)
        if method == methods.TOOL_CALL.name:
            call = DynamicToolCallParams.model_validate(params)
            tool = None if call.namespace else (callbacks.tools or {}).get(call.tool)
            caller = partial(self._caller, call)
            return await call_tool(tool, call.arguments, caller) if tool else None
        if method == methods.REQUEST_USER_INPUT.name and self._on_question:
            questions = ToolRequestUserInputParams.model_validate(params)
            return await answer_questions(self._on_question, questions)
        on_approval = callbacks.on_approval or self._on_approval
        if method == methods.MCP_ELICITATION.name:
            asked = McpServerElicitationRequestParams.model_validate(params)
            if isinstance(asked.meta, McpToolApproval):
                return (
                    await self._answer_mcp(on_approval, asked, asked.meta) if on_approval else None
                )
            on_elicitation = self._on_elicitation
            return await answer_elicitation(on_elicitation, asked) if on_elicitation else None
        if on_approval and method in (
            methods.COMMAND_APPROVAL.name,
            methods.FILE_CHANGE_APPROVAL.name,
        ):
            return await self._answer_approval(on_approval, self._approval(params))
        return None

    async def _answer_approval(
        self, on_approval: OnApproval, approval: Approval
    ) -> ApprovalResponse:
        if (decision := await self._decide(on_approval, approval)) != "acceptAlways":
            return ApprovalResponse(decision=decision)
        if not approval.prefix:
            return ApprovalResponse(decision="accept")
        rule = ExecpolicyAmendment(execpolicy_amendment=approval.prefix)
        return ApprovalResponse(decision=AcceptWithRule(accept_with_execpolicy_amendment=rule))

    async def _caller(self, call: DynamicToolCallParams) -> ToolCall:
        params = ThreadReadParams(thread_id=call.thread_id)
        thread = (await self.connection.request(methods.THREAD_READ, params)).thread
        return ToolCall(call.thread_id, call.turn_id, call.call_id, thread.cwd)

    async def _answer_mcp(
        self,
        on_approval: OnApproval,
        asked: McpServerElicitationRequestParams,
        meta: McpToolApproval,
    ) -> McpServerElicitationRequestResponse:
        turn_id = asked.turn_id or ""
        call = McpCall(asked.server_name, meta.tool_name, meta.tool_params, bool(meta.persist))
        approval = Approval(asked.thread_id, turn_id, meta.item_id, mcp_call=call)
        decision = await self._decide(on_approval, approval)
        if decision == "acceptForSession":
            for_session = {"persist": "session"}
            return McpServerElicitationRequestResponse(action="accept", meta=for_session)
        if decision == "cancel":  # the answer alone would let the turn go on
            with suppress(NoActiveTurn, TurnNotFound):
                stop = TurnInterruptParams(thread_id=asked.thread_id, turn_id=turn_id)
                await self.connection.request(methods.TURN_INTERRUPT, stop)
        return McpServerElicitationRequestResponse(
            action="accept" if decision == "acceptAlways" else decision
        )

    async def _decide(self, on_approval: OnApproval, approval: Approval) -> Decision:
        if parent := self._parents.get(approval.thread_id):
            name = self._agent_names.get(approval.thread_id)
            approval = replace(approval, parent_thread_id=parent, agent_name=name)
        try:
            return await decide(on_approval, approval)
        except Exception as error:
            turns = self._turns.get(approval.thread_id, [])
            for turn in turns:
                turn.error = error  # raised once the turn has stopped
            if not turns:
                log.exception("on_approval failed, so the turn is stopped")
            return "cancel"

    def _approval(self, params: JsonObject) -> Approval:
        changes = self._patches.get(params["threadId"], {}).get(params["itemId"], [])
        return Approval(
            params["threadId"],
            params["turnId"],
            params["itemId"],
            params.get("reason"),
            params.get("command"),
            params.get("cwd"),
            [FileUpdateChange.model_validate(change) for change in changes],
            prefix=params.get("proposedExecpolicyAmendment"),
        )
