"""A running turn, and what it leaves."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

import anyio

from threadfork_client.connection import Connection, Notice
from threadfork_client.errors import NoActiveTurn, TurnFailed, TurnNotFound
from threadfork_protocol import items, methods, tools, turns
from threadfork_protocol.base import JsonObject

Prompt = str | Sequence[str | items.UserInput]

TurnEvent = (
    items.ItemStartedNotification
    | items.ItemCompletedNotification
    | items.AgentMessageDeltaNotification
    | items.ReasoningSummaryTextDeltaNotification
    | items.ReasoningTextDeltaNotification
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


class TurnHandle:
    """Iterate over it for its events. Each is given once, and none is lost by coming late."""

    def __init__(self, connection: Connection, thread_id: str) -> None:
        self.thread_id = thread_id
        self.id = ""
        self._connection = connection
        self._unread: deque[Notice] = deque()
        self._items: list[JsonObject] = []
        self._end: JsonObject | None = None
        self._error: Exception | None = None
        self._over = anyio.Event()
        self._news = anyio.Event()

    def __aiter__(self) -> "TurnHandle":
        return self

    async def __anext__(self) -> TurnEvent:
        while not self._unread:
            if self._over.is_set():
                raise self._error or StopAsyncIteration
            if self._news.is_set():
                self._news = anyio.Event()
            await self._news.wait()
        notice = self._unread.popleft()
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
        """With `check`, a failed turn raises TurnFailed. An interrupted one is returned."""
        await self._over.wait()
        if self._error:
            raise self._error
        assert self._end
        turn = EndedTurn.model_validate(self._end | {"items": self._items, "itemsView": "full"})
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
        if not self._over.is_set():
            params = turns.TurnInterruptParams(thread_id=self.thread_id, turn_id=self.id)
            with suppress(NoActiveTurn, TurnNotFound):
                await self._connection.request(methods.TURN_INTERRUPT, params)

    def _hear(self, notice: Notice) -> bool:
        """Take a notification of this turn's thread. False once the turn is over."""
        params = notice.params
        if notice.method == methods.TURN_STARTED.name:
            self.id = self.id or params["turn"]["id"]
        elif notice.method == methods.TURN_COMPLETED.name and params["turn"]["id"] == self.id:
            self._end = params["turn"]
            self._over.set()
        elif notice.method in _EVENTS and params["turnId"] == self.id:
            if notice.method == methods.ITEM_COMPLETED.name:
                self._items.append(params["item"])
            self._unread.append(notice)
        self._news.set()
        return not self._over.is_set()

    def _fail(self, error: Exception) -> None:
        self._error = error
        self._over.set()
        self._news.set()


def as_input(prompt: Prompt) -> list[items.UserInput]:
    parts = [prompt] if isinstance(prompt, str) else prompt
    return [items.TextInput(text=part) if isinstance(part, str) else part for part in parts]
