"""`Peer`, a client as the thread manager sees it, and `Call`, one of its requests."""

from contextlib import AsyncExitStack

import anyio

from threadfork.jsontext import JsonObject
from threadfork.rpc.connection import opted_out
from threadfork.rpc.envelope import Bulk, encode
from threadfork.rpc.notifications import notification_for
from threadfork.rpc.outbox import Outbox
from threadfork.threads.events import Asked, ConfigWarned, Event
from threadfork.threads.manager import ThreadManager
from threadfork_protocol import methods
from threadfork_protocol.session import InitializeParams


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

    def notify(self, method: str, params: JsonObject, held: list[bytes] | None = None) -> None:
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
