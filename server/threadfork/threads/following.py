"""Streams the turns that other servers run to this server's subscribers.

A turn's start and end come from the rollout, and so does any item that was missed. The rest comes
from the feed that its server writes once it is asked.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import BinaryIO

import anyio

from threadfork import limits
from threadfork.agent.channel import Failed, ItemCompleted, ItemStarted
from threadfork.history.items import Compaction
from threadfork.history.turns import TimedItem, Turn
from threadfork.ids import now_ms
from threadfork.refusal import Refusal
from threadfork.store.feeds import new_lines
from threadfork.store.pages import PageQuery
from threadfork.store.queries import ThreadInfo
from threadfork.threads import feed_lines
from threadfork.threads.blocking import blocking
from threadfork.threads.events import Event, TurnBegan, TurnFinished
from threadfork.threads.open_items import OpenItems
from threadfork.threads.opening import tokens_of
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Client


@dataclass(slots=True, eq=False)
class _Relayed:
    """Another server's turn, whose start our subscribers have heard."""

    begun: Turn
    open_items: OpenItems = field(default_factory=OpenItems)
    completed: set[str] = field(default_factory=set)
    feed: BinaryIO | None = None


class Following:
    """The threads that have subscribers here and are not loaded here.

    Whoever calls `join`, `begin` or `catch_up` holds the thread's lock.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._subscriptions = services.subscriptions
        self._since_ms: dict[str, int] = {}  # a turn that begins then or later is news
        self._turns: dict[str, _Relayed] = {}

    def begin(self, thread_id: str) -> None:
        """Follow a thread that this server is about to give up."""
        self._since_ms[thread_id] = now_ms()

    async def join(self, client: Client, thread_id: str) -> None:
        """Subscribe a client, and tell it the token usage and the running turn so far."""
        await self.catch_up(thread_id)
        info = await self._services.threads.info(thread_id)
        self._subscriptions.subscribe(client, thread_id)
        if tokens := tokens_of(self._services, info):
            client.send_event(thread_id, info.summary.tally.last_turn_id, tokens)
        if turn := self._turns.get(thread_id):
            for event in (TurnBegan(turn.begun), *turn.open_items.replay()):
                client.send_event(thread_id, turn.begun.id, event)
        since_ms = info.summary.last_turn_at_ms + (not info.runs_elsewhere)
        self._since_ms.setdefault(thread_id, since_ms)
        await self.catch_up(thread_id)

    def look_soon(self, thread_id: str) -> None:
        if thread_id in self._since_ms:
            self._services.tasks.start_soon(self._look, thread_id)

    async def catch_up(self, thread_id: str) -> None:
        """Tell the subscribers what has happened. A thread that is loaded now is let go."""
        if thread_id not in self._since_ms:
            return
        with suppress(Refusal):  # it is deleted
            if self._subscriptions.subscribers(thread_id):
                await self._relay(await self._services.threads.info(thread_id))
                if not self._services.threads.get(thread_id):
                    return
        del self._since_ms[thread_id]
        self._drop_turn(thread_id)

    async def _look(self, thread_id: str) -> None:
        async with self._services.locks.holding(thread_id):
            await self.catch_up(thread_id)

    async def _poll(self, thread_id: str, turn: _Relayed) -> None:
        while self._turns.get(thread_id) is turn:
            await anyio.sleep(limits.PEER_POLL_SECONDS)
            await self._look(thread_id)

    async def _relay(self, info: ThreadInfo) -> None:
        thread_id, store, relayed = info.id, self._services.store, self._turns.get(info.id)
        is_same = relayed and info.runs_elsewhere and info.summary.open_turn_id == relayed.begun.id
        if is_same or not (relayed or info.summary.last_turn_at_ms >= self._since_ms[thread_id]):
            self._read_feed(thread_id)
            return
        query = PageQuery(limits.FOLLOWED_TURNS, descending=True)
        turns = (await blocking(store.turns, thread_id, query, None)).entries
        self._read_feed(thread_id)
        if relayed and all(turn.id != relayed.begun.id for turn in turns):  # it was taken back
            self._end_turn(info, replace(relayed.begun, status="interrupted"))
        for turn in reversed(turns):
            if turn.started_at_ms >= self._since_ms[thread_id]:
                self._begin_turn(thread_id, turn)
            relayed = self._turns.get(thread_id)
            if relayed and relayed.begun.id == turn.id and turn.status != "running":
                self._end_turn(await self._services.threads.info(thread_id), turn)

    def _begin_turn(self, thread_id: str, turn: Turn) -> None:
        begun = Turn(turn.id, "running", (), turn.started_at_ms)
        relayed = self._turns[thread_id] = _Relayed(begun)
        self._since_ms[thread_id] = turn.started_at_ms + 1
        self._tell(thread_id, TurnBegan(begun))
        if turn.status == "running":
            self._services.store.change_log.post("followed", thread_id)
            self._services.tasks.start_soon(self._poll, thread_id, relayed)

    def _read_feed(self, thread_id: str) -> None:
        if turn := self._turns.get(thread_id):
            turn.feed = turn.feed or self._services.store.feeds.open(thread_id)
            for line in new_lines(turn.feed) if turn.feed else ():
                if event := feed_lines.decode(turn.begun.id, line):
                    self._tell(thread_id, event)

    def _end_turn(self, info: ThreadInfo, turn: Turn) -> None:
        thread_id, relayed = info.id, self._turns[info.id]
        for timed in turn.items:
            if timed.item.id not in relayed.completed:
                self._tell(thread_id, ItemCompleted(timed))
        for lost in relayed.open_items.started():  # such as half an answer, after a crash
            if not isinstance(lost.item, Compaction):  # whose completion would say that it worked
                self._tell(thread_id, ItemCompleted(TimedItem(lost.item, lost.at_ms, now_ms())))
        if tokens := tokens_of(self._services, info):
            self._tell(thread_id, tokens)
        if turn.status == "failed" and turn.failure:
            self._tell(thread_id, Failed(turn.failure, will_retry=False))
        self._tell(thread_id, TurnFinished(turn))
        self._drop_turn(thread_id)

    def _tell(self, thread_id: str, event: Event) -> None:
        turn = self._turns[thread_id]
        if isinstance(event, ItemCompleted):
            item, began_ms, _ = event.timed
            if item.id not in turn.open_items:
                self._tell(thread_id, ItemStarted(item, began_ms))
            turn.completed.add(item.id)
        turn.open_items.take(event)
        self._subscriptions.tell_subscribers(thread_id, turn.begun.id, event)

    def _drop_turn(self, thread_id: str) -> None:
        if (turn := self._turns.pop(thread_id, None)) and turn.feed:
            turn.feed.close()
