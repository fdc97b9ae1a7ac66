"""Connects a slash command to its session, and to the thread manager.

The commands are the chat's. They live in `cli`, a layer above, and work through the Python client.
So each run gets a socket, at whose other end `rpc` serves this process's own manager.
"""

import socket
from collections.abc import Awaitable, Callable

import anyio

from threadfork.acp import views
from threadfork.acp.editor import Call
from threadfork.acp.questions import ALLOW, REJECT
from threadfork.acp.session import COMMANDS, Session
from threadfork.agent.channel import ItemCompleted, ItemStarted
from threadfork.history.items import Action
from threadfork.ids import new_id
from threadfork.rpc import session as rpc
from threadfork.rpc.connection import Connection
from threadfork.rpc.outbox import Outbox
from threadfork.rpc.peer import Peer
from threadfork.rpc.transports.stream import LineTransport, Stream
from threadfork.threads.blocking import unless_set
from threadfork.threads.events import Asked, Event, Resolved, TurnBegan, TurnFinished
from threadfork_protocol.session import InitializeParams

RunCommand = Callable[["Command"], Awaitable[None]]


class Command:
    """One run of a slash command, and its ways to reach the user."""

    def __init__(self, call: Call, session: Session, name: str, rest: str) -> None:
        self.call = call
        self.session = session
        self.name = name
        self.rest = rest
        self._id = new_id()
        self._rows = ""

    async def run(self) -> None:
        if self.name not in COMMANDS:
            rows = (f"/{name} {usage}\n    {about}" for name, (usage, about) in COMMANDS.items())
            lack = f"There is no /{self.name} in an editor. " * (self.name not in ("help", "?"))
            self.show("\n".join([f"{lack}The commands are:", *rows]))
            return
        self.socket, served = socket.socketpair()
        with served:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._serve, served)
                with self.socket:
                    await self.call.client.run_command(self)
        if self._rows:
            self.session.update("tool_call_update", {"toolCallId": self._id, "status": "completed"})

    def show(self, printed: str) -> None:
        """Show a command's output as it is."""
        if printed.strip():
            language = "diff" if self.name == "diff" else ""
            self.session.say(new_id(), views.fenced(printed, language))

    def answer(self, words: str) -> None:
        """Add to a model's answer, which is Markdown."""
        self.session.say(f"{self._id}/answer", words)

    def progress(self, rows: str) -> None:
        """Show how long work stands, in a tool call that each change replaces."""
        if rows != self._rows:
            shape = {"toolCallId": self._id, "title": f"/{self.name}", "status": "in_progress"}
            kind = "tool_call_update" if self._rows else "tool_call"
            self.session.update(kind, {**shape, "content": views.verbatim(rows)})
            self._rows = rows

    async def confirm(self, question: str, preview: str) -> bool:
        call = {"toolCallId": new_id(), "title": f"/{self.name}: {question}", "kind": "edit"}
        self.session.update("tool_call", {**call, "status": "pending"})
        asked, choice = {**call, "content": views.verbatim(preview)}, "cancel"
        async with unless_set(self.call.cancelled):
            choice = await self.call.client.questions.permission(self.session, asked, ALLOW, REJECT)
        status = "completed" if choice == "accept" else "failed"
        self.session.update("tool_call_update", {**call, "status": status, "content": []})
        return choice == "accept"

    async def _serve(self, served: socket.socket) -> None:
        """Serve the command's client until it hangs up."""
        served.setblocking(False)
        transport, manager = (
            LineTransport(Stream(served.fileno(), served.fileno())),
            self.call.manager,
        )
        connection = Connection(transport, Outbox(transport))
        async with connection.writing():
            await connection.greet(manager.config)
            if hello := connection.handshake.params:
                peer = _CommandPeer(self, connection.outbox, hello)
                session = rpc.Session(connection, peer, manager)
                try:
                    async with unless_set(self.call.cancelled, peer.stop):
                        await session.serve()
                finally:
                    session.leave()


class _CommandPeer(Peer):
    """The command's client. The approvals of the forks that it runs go to the editor."""

    def __init__(self, command: Command, outbox: Outbox, hello: InitializeParams) -> None:
        super().__init__(outbox, hello, set(), tagged=False)
        self._editor = command.call.client
        self.name = self._editor.name
        self._session = command.session
        self._running: set[str] = set()
        self._asked: set[str] = set()  # the tool calls that the editor was asked about

    def stop(self) -> None:
        """End long work as if the client had left. The command still reports how it ended."""
        self.leaving.set()
        for thread_id in self._running:
            self._editor.manager.tasks.start_soon(self._editor.interrupt, thread_id)

    def send_event(self, thread_id: str, turn_id: str | None, event: Event) -> None:
        if isinstance(event, TurnBegan):
            self._running.add(thread_id)
            if self.leaving.is_set():
                self.stop()
        elif isinstance(event, TurnFinished):
            self._running.discard(thread_id)
        if self._editor not in self._editor.manager.subscriptions.subscribers(thread_id):
            self._relay(thread_id, turn_id, event)
        if not isinstance(event, Asked | Resolved):
            super().send_event(thread_id, turn_id, event)

    def _relay(self, thread_id: str, turn_id: str | None, event: Event) -> None:
        """Show the editor only those of a fork's actions that need its approval."""
        actions = self._session.actions
        match event:
            case ItemStarted(item) if isinstance(item, Action):
                actions[views.item_key(turn_id, item.id)] = item
            case Asked(question=question):
                key = views.item_key(turn_id, getattr(question, "item_id", ""))
                if action := actions.get(key):
                    self._asked.add(key)
                    self._session.update("tool_call", views.tool_call(key, action, is_done=False))
                self._editor.questions.put(self, self._session, thread_id, turn_id, event)
            case Resolved(request_id):
                self._editor.questions.withdraw(request_id)
            case ItemCompleted(timed) if isinstance(timed.item, Action):
                actions.pop(key := views.item_key(turn_id, timed.item.id), None)
                if key in self._asked:
                    shape = views.tool_call(key, timed.item, is_done=True)
                    self._session.update("tool_call_update", shape)
