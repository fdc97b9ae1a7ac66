"""Sends events and requests, such as approvals, to clients.

All clients hear of threads; only a thread's subscribers hear its turns. The first answer to a
request counts.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

import anyio

from threadfork.ids import now_ms
from threadfork.jsontext import JsonObject
from threadfork.threads.events import Asked, Event, Resolved
from threadfork.tools.events import ClientToolCall, Question


class Client(Protocol):
    @property
    def name(self) -> str | None: ...

    @property
    def leaving(self) -> anyio.Event:
        """Set when its input has ended. Its last requests are still served."""

    @property
    def closed(self) -> anyio.Event: ...

    def send_event(self, thread_id: str, turn_id: str | None, event: Event) -> None: ...

    async def room(self) -> None:
        """Wait while this client is too far behind."""


class Caller(Protocol):
    """The client whose request is being served."""

    @property
    def client(self) -> Client: ...

    def hold(self, thread_id: str) -> None:
        """Keep this thread's events from the caller until it has its reply."""

    async def begin_slow_work(self) -> None:
        """Say that slow work follows, for which its interrupts and deletes need not wait."""


@dataclass(frozen=True, slots=True)
class Unheld:
    """A caller that hears of events at once, since no reply of its waits for this work."""

    client: Client

    def hold(self, thread_id: str) -> None:
        pass

    async def begin_slow_work(self) -> None:
        pass


class Subscriptions:
    def __init__(self) -> None:
        self._clients: set[Client] = set()
        self._subscribers: defaultdict[str, set[Client]] = defaultdict(set)
        self._parents: dict[str, str] = {}  # of loaded sub-agents

    def join(self, client: Client) -> None:
        self._clients.add(client)

    def leave(self, client: Client) -> list[str]:
        """The threads that it was subscribed to."""
        self._clients.discard(client)
        return [each for each in self._subscribers if self.unsubscribe(client, each)]

    def subscribe(self, client: Client, thread_id: str) -> None:
        self._subscribers[thread_id].add(client)

    def unsubscribe(self, client: Client, thread_id: str) -> bool:
        """Whether it was subscribed."""
        subscribers = self._subscribers.get(thread_id, set())
        was_subscribed = client in subscribers
        subscribers.discard(client)
        return was_subscribed

    def subscribers(self, thread_id: str) -> list[Client]:
        """A thread's own subscribers, and for a sub-agent those of its parent."""
        own = self._subscribers.get(thread_id, ())
        if parent_id := self._parents.get(thread_id):
            return list({*own, *self.subscribers(parent_id)})
        return list(own)

    def parent_of(self, thread_id: str) -> str | None:
        """The thread whose subscribers hear this sub-agent too."""
        return self._parents.get(thread_id)

    def follow(self, thread_id: str, parent_id: str | None) -> None:
        """Have the subscribers of a sub-agent's parent hear it too, or with None no longer."""
        if parent_id:
            self._parents[thread_id] = parent_id
        else:
            self._parents.pop(thread_id, None)

    def dismiss(self, thread_id: str) -> None:
        self._subscribers.pop(thread_id, None)

    def broadcast(self, thread_id: str, event: Event, turn_id: str | None = None) -> None:
        for client in self._clients:
            client.send_event(thread_id, turn_id, event)

    def tell_subscribers(self, thread_id: str, turn_id: str | None, event: Event) -> None:
        for client in self.subscribers(thread_id):
            client.send_event(thread_id, turn_id, event)

    async def room(self, thread_id: str) -> None:
        for client in self.subscribers(thread_id):
            await client.room()


_NO_CLIENT = "The client that runs this tool is not connected."


@dataclass(slots=True, eq=False, repr=False)
class _Pending:
    thread_id: str
    turn_id: str
    event: Asked
    asked: set[Client] = field(default_factory=set)
    settled: anyio.Event = field(default_factory=anyio.Event)
    answer: JsonObject | str = ""

    @property
    def is_for_one_client(self) -> bool:
        """A tool must not run twice. An approval may show in every window, and waits for one."""
        return isinstance(self.event.question, ClientToolCall)

    def put_to(self, client: Client) -> None:
        self.asked.add(client)
        client.send_event(self.thread_id, self.turn_id, self.event)

    def settle(self, answer: JsonObject | str) -> None:
        if not self.settled.is_set():
            self.answer = answer
            self.settled.set()


class ClientRequests:
    def __init__(self, subscriptions: Subscriptions) -> None:
        self._subscriptions = subscriptions
        self._ids = count()
        self._pending: dict[object, _Pending] = {}

    async def ask(
        self, thread_id: str, turn_id: str, question: Question, preferred: Client
    ) -> JsonObject | str:
        """A client's result, or the message of its error."""
        event = Asked(next(self._ids), question, now_ms())
        pending = _Pending(thread_id, turn_id, event)
        clients = self._subscriptions.subscribers(thread_id)
        if pending.is_for_one_client:
            if not clients:
                return _NO_CLIENT
            clients = [preferred] if preferred in clients else clients[:1]
        self._pending[event.request_id] = pending
        try:
            for client in clients:
                pending.put_to(client)
            await pending.settled.wait()
            return pending.answer
        finally:
            del self._pending[event.request_id]
            for client in pending.asked:
                client.send_event(thread_id, turn_id, Resolved(event.request_id))

    def answer(self, client: Client, request_id: object, answer: JsonObject | str) -> None:
        """An answer that comes too late, or from a client that was not asked, is ignored."""
        pending = self._pending.get(request_id)
        if pending is None or client not in pending.asked:
            return
        if isinstance(answer, str) and len(pending.asked) > 1:
            pending.asked.discard(client)  # one client's failure does not speak for the others
        else:
            pending.settle(answer)

    def repeat_for(self, client: Client, thread_id: str) -> None:
        """The client has just subscribed, and may be the only one left to answer."""
        for pending in self._pending.values():
            if pending.thread_id == thread_id and not pending.is_for_one_client:
                pending.put_to(client)

    def forget(self, client: Client) -> None:
        for pending in self._pending.values():
            if client in pending.asked and pending.is_for_one_client:
                pending.settle(_NO_CLIENT)
            pending.asked.discard(client)
