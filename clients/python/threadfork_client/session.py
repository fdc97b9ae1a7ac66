"""What a connection knows of its threads: their callbacks and their running turns."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from anyio.abc import ByteReceiveStream, ByteSendStream

from threadfork_client.callbacks import Approval, Callbacks, McpCall, OnApproval, decide, use
from threadfork_client.connection import Connection, Notice
from threadfork_client.errors import NoActiveTurn, ServerClosed, TurnNotFound
from threadfork_client.turns import TurnHandle
from threadfork_protocol import methods
from threadfork_protocol.actions import FileUpdateChange
from threadfork_protocol.base import JsonObject, WireModel
from threadfork_protocol.mcp import (
    McpServerElicitationRequestParams,
    McpServerElicitationRequestResponse,
)
from threadfork_protocol.tools import ApprovalDecision, ApprovalResponse, DynamicToolCallParams
from threadfork_protocol.turns import TurnInterruptParams

log = logging.getLogger(__name__)

OnNotice = Callable[[Notice], object]


class Session(Connection):
    def __init__(
        self,
        receive: ByteReceiveStream,
        send: ByteSendStream,
        on_approval: OnApproval | None = None,
        on_notice: OnNotice | None = None,
    ) -> None:
        super().__init__(receive, send)
        self._on_approval = on_approval
        self._on_notice = on_notice
        self._callbacks: dict[str, Callbacks] = {}
        self._turns: dict[str, list[TurnHandle]] = {}
        self._patches: dict[tuple[str, str], list[JsonObject]] = {}  # their approvals hold no diff
        self._listeners[self._hear] = None

    async def _begin(self, method: str, params: WireModel, thread_id: str) -> TurnHandle:
        """Send a request that starts a turn, and follow the turn from the reply on."""
        turn = TurnHandle(self, thread_id)
        await self._exchange(method, params, partial(self._follow, turn))
        return turn

    def _follow(self, turn: TurnHandle, result: JsonObject) -> None:
        turn.id = result["turn"]["id"] if "turn" in result else ""
        self._turns.setdefault(turn.thread_id, []).append(turn)

    def _abandon(self, thread_id: str, error: Exception) -> None:
        for turn in self._turns.pop(thread_id, ()):
            turn._fail(error)

    def _hear(self, notice: Notice | None) -> None:
        if notice is None:
            for thread_id in list(self._turns):
                self._abandon(thread_id, ServerClosed(f"{self._closed} during the turn"))
            return
        thread_id = notice.params.get("threadId", "")
        match notice.method, notice.params.get("item"):
            case methods.ITEM_STARTED.name, {"type": "fileChange", "id": item_id, "changes": found}:
                self._patches[thread_id, item_id] = found
            case methods.ITEM_COMPLETED.name, {"id": item_id}:
                self._patches.pop((thread_id, item_id), None)
        if going_on := [turn for turn in self._turns.pop(thread_id, ()) if turn._hear(notice)]:
            self._turns[thread_id] = going_on
        if self._on_notice:
            self._on_notice(notice)

    async def _answer(self, method: str, params: JsonObject) -> WireModel | None:
        callbacks = self._callbacks.get(params.get("threadId", ""), Callbacks())
        if method == methods.TOOL_CALL.name:
            call = DynamicToolCallParams.model_validate(params)
            tool = None if call.namespace else callbacks.tools.get(call.tool)
            return await use(tool, call.arguments) if tool else None
        on_approval = callbacks.on_approval or self._on_approval
        if on_approval is None:
            return None
        if method in (methods.COMMAND_APPROVAL.name, methods.FILE_CHANGE_APPROVAL.name):
            decision = await self._decide(on_approval, self._approval(params))
            return ApprovalResponse(decision=decision)
        if method == methods.MCP_ELICITATION.name:
            asked = McpServerElicitationRequestParams.model_validate(params)
            return await self._answer_mcp(on_approval, asked)
        return None

    async def _answer_mcp(
        self, on_approval: OnApproval, asked: McpServerElicitationRequestParams
    ) -> McpServerElicitationRequestResponse:
        meta, turn_id = asked.meta, asked.turn_id or ""
        call = McpCall(asked.server_name, meta.tool_name, meta.tool_params, bool(meta.persist))
        approval = Approval(asked.thread_id, turn_id, meta.item_id, mcp_call=call)
        decision = await self._decide(on_approval, approval)
        if decision == "acceptForSession":
            for_session = {"persist": "session"}
            return McpServerElicitationRequestResponse(action="accept", _meta=for_session)
        if decision == "cancel":  # the answer alone would let the turn go on
            with suppress(NoActiveTurn, TurnNotFound):
                stop = TurnInterruptParams(thread_id=asked.thread_id, turn_id=turn_id)
                await self.request(methods.TURN_INTERRUPT, stop)
        return McpServerElicitationRequestResponse(action=decision)

    async def _decide(self, on_approval: OnApproval, approval: Approval) -> ApprovalDecision:
        try:
            return await decide(on_approval, approval)
        except Exception as error:
            turns = self._turns.get(approval.thread_id, [])
            for turn in turns:
                turn._error = error  # raised once the turn has stopped
            if not turns:
                log.exception("on_approval failed, so the turn is stopped")
            return "cancel"

    def _approval(self, params: JsonObject) -> Approval:
        changes = self._patches.get((params["threadId"], params["itemId"]), [])
        return Approval(
            params["threadId"],
            params["turnId"],
            params["itemId"],
            params.get("reason"),
            params.get("command"),
            params.get("cwd"),
            [FileUpdateChange.model_validate(change) for change in changes],
        )
