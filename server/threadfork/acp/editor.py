"""`Editor`, the ACP client as the thread manager sees it, and `Call`, one of its requests."""

from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from itertools import count
from typing import TYPE_CHECKING

import anyio

from threadfork.acp.questions import Questions
from threadfork.acp.session import Session
from threadfork.config.layers import at
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.envelope import Answer, Request, encode
from threadfork.rpc.outbox import Outbox
from threadfork.threads.events import Asked, Event, Resolved, TurnFinished
from threadfork.threads.manager import ThreadManager

if TYPE_CHECKING:
    from threadfork.acp.commands import RunCommand


class Editor:
    """An initialized editor. It has the open sessions, and hands each its thread's events."""

    def __init__(
        self, outbox: Outbox, manager: ThreadManager, hello: JsonObject, run_command: "RunCommand"
    ) -> None:
        name = at(hello, ("clientInfo", "name"))
        self.name = name if isinstance(name, str) else "acp"
        self.leaving = anyio.Event()
        self.closed = anyio.Event()
        self.manager = manager
        self.run_command = run_command
        self.sessions: dict[str, Session] = {}
        self.calls: dict[Call, Request] = {}  # those that have no reply yet
        self.held: dict[str, list[tuple[str | None, Event]]] = {}  # by thread
        self.warned: set[str] = set()  # about the config
        self.questions = Questions(self)
        self._outbox = outbox
        self._capabilities = hello.get("clientCapabilities")
        self._ids = count()
        self._awaited: dict[object, Callable[[JsonObject | str], None]] = {}

    def has(self, *capability: str) -> bool:
        return at(self._capabilities, capability) is not None

    def session(self, session_id: str) -> Session:
        if found := self.sessions.get(session_id.lower()):
            return found
        raise Refusal("thread-not-found", f"session {session_id} is not open; load it first")

    def send(self, message: JsonObject) -> None:
        self._outbox.put(encode(message, tagged=True))

    async def request(self, method: str, params: JsonObject) -> JsonObject:
        """Ask the editor. An error gives an empty result, and cancelling withdraws the request."""
        request_id, done, result = next(self._ids), anyio.Event(), dict[str, object]()

        def take(value: JsonObject | str) -> None:
            result.update(value if isinstance(value, dict) else {})
            done.set()

        self._awaited[request_id] = take
        self.send({"id": request_id, "method": method, "params": params})
        try:
            await done.wait()
        finally:
            if self._awaited.pop(request_id, None):
                self.send({"method": "$/cancel_request", "params": {"requestId": request_id}})
        return result

    def take_answer(self, answer: Answer) -> None:
        if take := self._awaited.pop(answer.id, None):
            take(answer.value)

    def prompts_of(self, session_id: str) -> list["Call"]:
        prompts = (call for call, each in self.calls.items() if each.method == "session/prompt")
        return [call for call in prompts if call.session_id == session_id]

    async def interrupt(self, thread_id: str) -> None:
        """Stop whatever runs in a thread, and its sub-agents."""
        with suppress(Refusal):  # it is not loaded, so nothing runs here
            await self.manager.interrupt(Call(self), thread_id, "")

    def send_event(self, thread_id: str, turn_id: str | None, event: Event) -> None:
        if (held := self.held.get(thread_id)) is not None:
            held.append((turn_id, event))
        elif isinstance(event, Resolved):
            self.questions.withdraw(event.request_id)
        elif isinstance(event, TurnFinished):  # a sub-agent may have been opened meanwhile
            for each in self.sessions.values():
                each.finish(thread_id, event.turn)
        elif not (session := self._session_of(thread_id)):
            if isinstance(event, Asked):
                self.manager.answer(self, event.request_id, "No session shows this thread.")
        elif isinstance(event, Asked):
            self.questions.put(self, session, thread_id, turn_id, event)
        else:
            session.take(thread_id, turn_id, event)

    async def room(self) -> None:
        await self._outbox.room()

    def _session_of(self, thread_id: str | None) -> Session | None:
        """The session of a thread, or for a sub-agent that of the nearest thread above it."""
        while thread_id and thread_id not in self.sessions:
            thread_id = self.manager.subscriptions.parent_of(thread_id)
        return self.sessions.get(thread_id or "")


class Call:
    """A request in progress. One that opens a session holds its events until the reply is sent."""

    def __init__(self, client: Editor, session_id: str | None = None) -> None:
        self.client = client
        self.manager = client.manager
        self.session_id = session_id
        self.place = AsyncExitStack()  # its place among the requests about its session
        self.cancelled = anyio.Event()
        self.replied = anyio.Event()
        self.is_opening = False
        self.opened: Session | None = None
        self.warnings: list[str] = []  # for the session that it opens
        self._held: list[str] = []

    def hold(self, thread_id: str) -> None:
        if self.is_opening and thread_id not in self.client.held:
            self.client.held[thread_id] = []
            self._held.append(thread_id)

    async def begin_slow_work(self) -> None:
        """Let the session's next request go ahead."""
        await self.place.aclose()

    def release(self) -> None:
        """Send what had to wait for the reply."""
        self.replied.set()
        if self.opened:
            self.opened.introduce()
        for thread_id in self._held:
            for turn_id, event in self.client.held.pop(thread_id):
                self.client.send_event(thread_id, turn_id, event)
