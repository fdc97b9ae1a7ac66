"""A turn: its handle, its events and its result."""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

import anyio

from threadfork_client.connection import Connection, Notice, NoticeQueue
from threadfork_client.errors import NoActiveTurn, ThreadforkError, TurnFailed, TurnNotFound
from threadfork_protocol import hooks, items, methods, tools, turns
from threadfork_protocol.base import JsonObject

Prompt = str | Sequence[str | items.UserInput]

TurnEvent = (
    items.ItemStartedNotification
    | items.ItemCompletedNotification
    | items.AgentMessageDeltaNotification
    | items.ReasoningSummaryTextDeltaNotification
    | items.ReasoningTextDeltaNotification
    | items.PlanDeltaNotification
    | hooks.HookNotification
    | tools.CommandExecutionOutputDeltaNotification
    | tools.TurnDiffUpdatedNotification
    | tools.TurnPlanUpdatedNotification
    | turns.ThreadTokenUsageUpdatedNotification
    | turns.ErrorNotification
)

_EVENTS: dict[str, methods.Notification[Any]] = {
    name: method
    for name, method in methods.NOTIFICATIONS.items()
    if issubclass(method.params, TurnEvent)
}


class EndedTurn(turns.Turn):
    """A turn with all its items."""

    @property
    def text(self) -> str:
        """The agent's last message."""
        said = (item for item in reversed(self.items) if isinstance(item, items.AgentMessageItem))
        return next((item.text for item in said), "")

    @property
    def plan(self) -> str | None:
        """The plan that the agent has proposed, in plan mode."""
        return next((i.text for i in reversed(self.items) if isinstance(i, items.PlanItem)), None)


class TurnState:
    """What the server has said of one turn. The session writes it, and a `TurnHandle` reads it."""

    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id
        self.id = ""
        self.joined = False  # the prompt steered a turn that was running already
        self.events = NoticeQueue()
        self.items: list[JsonObject] = []
        self._unfinished: dict[str, JsonObject] = {}  # a command may outlive its turn
        self.result: JsonObject = {}
        self.usage: JsonObject | None = None
        self.error: Exception | None = None
        self.started = anyio.Event()  # it has an id, or has ended without one
        self.ended = anyio.Event()

    def start(self, turn_id: str, *, joined: bool) -> None:
        self.id, self.joined = turn_id, joined
        self.started.set()

    def end(self, error: ThreadforkError | None = None) -> None:
        self.error = error or self.error
        self.events.close()
        self.started.set()
        self.ended.set()

    def update(self, notice: Notice, line: bytes) -> None:
        """Take in a notification of this turn's thread."""
        params = notice.params
        if notice.method == methods.TURN_STARTED.name and self.id in ("", params["turn"]["id"]):
            self.start(params["turn"]["id"], joined=False)
        elif notice.method == methods.TURN_COMPLETED.name and params["turn"]["id"] == self.id:
            self.result = params["turn"]
            self.items += self._unfinished.values()
            self.end()
        elif notice.method in _EVENTS and params["turnId"] == self.id:
            if notice.method == methods.ITEM_STARTED.name:
                self._unfinished[params["item"]["id"]] = params["item"]
            elif notice.method == methods.ITEM_COMPLETED.name:
                self._unfinished.pop(params["item"]["id"], None)
                self.items.append(params["item"])
            elif notice.method == methods.THREAD_TOKEN_USAGE_UPDATED.name:
                self.usage = params["tokenUsage"]
            self.events.put(line)


class TurnHandle:
    """A turn that has been started. Iterate over it for its events, each of which comes once."""

    def __init__(self, connection: Connection, state: TurnState) -> None:
        self._connection = connection
        self._state = state

    @property
    def id(self) -> str:
        return self._state.id

    @property
    def thread_id(self) -> str:
        return self._state.thread_id

    @property
    def thread_usage(self) -> turns.ThreadTokenUsage | None:
        """The thread's tokens and `cost_usd`, as of this turn's latest response."""
        usage = self._state.usage
        return turns.ThreadTokenUsage.model_validate(usage) if usage else None

    def __aiter__(self) -> "TurnHandle":
        return self

    async def __anext__(self) -> TurnEvent:
        if (notice := await anext(self._state.events, None)) is None:
            raise self._state.error or StopAsyncIteration
        event: TurnEvent = _EVENTS[notice.method].params.model_validate(notice.params)
        return event

    async def text(self) -> AsyncIterator[str]:
        """The agent's words as they come, with a blank line between messages. Ends as `wait`."""
        speaking = None
        async for event in self:
            if isinstance(event, items.AgentMessageDeltaNotification):
                if speaking not in (None, event.item_id):
                    yield "\n\n"
                speaking = event.item_id
                yield event.delta
        await self.wait()

    async def wait(self, *, check: bool = True) -> EndedTurn:
        """Wait for the turn's end. With `check`, a failed turn raises TurnFailed."""
        state = self._state
        await state.ended.wait()
        if state.error:
            raise state.error
        turn = EndedTurn.model_validate(state.result | {"items": state.items, "itemsView": "full"})
        if check and turn.status == "failed":
            raise TurnFailed(turn)
        return turn

    async def steer(self, prompt: Prompt) -> None:
        """Add input, which the model gets after its present response."""
        params = turns.TurnSteerParams(
            thread_id=self.thread_id, input=as_input(prompt), expected_turn_id=self.id
        )
        await self._connection.request(methods.TURN_STEER, params)

    async def interrupt(self) -> None:
        """Stop the turn, if it still runs."""
        if not self._state.ended.is_set():
            params = turns.TurnInterruptParams(thread_id=self.thread_id, turn_id=self.id)
            with suppress(NoActiveTurn, TurnNotFound):
                await self._connection.request(methods.TURN_INTERRUPT, params)


def as_input(prompt: Prompt) -> list[items.UserInput]:
    parts = [prompt] if isinstance(prompt, str) else prompt
    return [items.TextInput(text=part) if isinstance(part, str) else part for part in parts]
