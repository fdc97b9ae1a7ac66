"""Requests from the server to its clients, such as approvals. The first answer counts."""

from dataclasses import dataclass, field
from itertools import count

import anyio

from threadfork.ids import now_ms
from threadfork.jsontext import JsonObject
from threadfork.threads.events import Asked, Resolved
from threadfork.threads.subscriptions import Client, Subscriptions
from threadfork.tools.events import ClientToolCall, Question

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
