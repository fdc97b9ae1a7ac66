"""Who hears what. All clients hear of threads; only a thread's subscribers hear its turns."""

from collections import defaultdict
from typing import Protocol

import anyio

from threadfork.threads.events import Event


class Client(Protocol):
    @property
    def name(self) -> str | None: ...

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


class Subscriptions:
    def __init__(self) -> None:
        self._clients: set[Client] = set()
        self._subscribers: defaultdict[str, set[Client]] = defaultdict(set)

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
        return list(self._subscribers.get(thread_id, ()))

    def dismiss(self, thread_id: str) -> None:
        self._subscribers.pop(thread_id, None)

    def broadcast(self, thread_id: str, event: Event) -> None:
        for client in self._clients:
            client.send_event(thread_id, None, event)

    def tell_subscribers(self, thread_id: str, turn_id: str | None, event: Event) -> None:
        for client in self._subscribers.get(thread_id, ()):
            client.send_event(thread_id, turn_id, event)

    async def room(self, thread_id: str) -> None:
        for client in self.subscribers(thread_id):
            await client.room()
