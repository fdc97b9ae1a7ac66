"""Serves the requests of an initialized editor. Importing this module loads most of the server."""

import logging
from functools import partial

import anyio
from anyio.abc import TaskGroup

from threadfork import limits
from threadfork.acp import handlers
from threadfork.acp.commands import RunCommand
from threadfork.acp.editor import Call, Editor
from threadfork.config.layers import at
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import envelope
from threadfork.rpc.connection import Connection, Message
from threadfork.rpc.envelope import Answer, Notification, Rejected, Request, validated
from threadfork.threads.manager import ThreadManager
from threadfork.threads.services import ThreadLocks

log = logging.getLogger(__name__)

_INVALID = ("invalid-params", "invalid-input", "invalid-name", "invalid-cursor", "turn-not-found")
_CODES = {
    **dict.fromkeys(_INVALID, envelope.INVALID_PARAMS),
    "auth-required": -32000,
    "thread-not-found": -32002,
    "turn-failed": envelope.INTERNAL_ERROR,
}


class Agent:
    """Gives each request exactly one reply. Those about one session begin in their order."""

    def __init__(
        self,
        connection: Connection,
        manager: ThreadManager,
        hello: JsonObject,
        run_command: RunCommand,
    ) -> None:
        self._connection = connection
        self._manager = manager
        self._editor = Editor(connection.outbox, manager, hello, run_command)
        self._queues = ThreadLocks()
        self._calls = self._editor.calls

    async def serve(self) -> None:
        """Serve requests until the input has ended and each that was read is answered."""
        self._manager.connect(self._editor)
        async with anyio.create_task_group() as tasks:
            self._connection.on_notification = partial(self._notice, tasks)
            while message := await self._connection.take():
                self._take(message, tasks)
            self._editor.leaving.set()
            for call in self._calls:
                call.cancelled.set()

    def _notice(self, tasks: TaskGroup, notification: Notification) -> None:
        match notification.method, notification.params:
            case "session/cancel", {"sessionId": str(session_id)}:
                self._cancel(session_id.lower(), tasks)
            case "$/cancel_request", {"requestId": wanted}:
                for call in (call for call, each in self._calls.items() if each.id == wanted):
                    call.cancelled.set()

    def _cancel(self, session_id: str, tasks: TaskGroup) -> None:
        """Stop a session's work. Its next request waits, or a prompt would join the dying turn."""

        async def stop() -> None:
            async with self._queues.holding(session_id):
                await self._editor.interrupt(session_id)  # a goal's turn has no prompt
                for call in prompts:
                    await call.replied.wait()

        for call in (prompts := self._editor.prompts_of(session_id)):
            call.cancelled.set()
        tasks.start_soon(stop)

    def _take(self, message: Message, tasks: TaskGroup) -> None:
        if isinstance(message, Request):
            message = self._rejection(message) or message
        if isinstance(message, Rejected):
            self._editor.send(message.reply())
        elif isinstance(message, Answer):
            self._editor.take_answer(message)
        else:
            named = at(message.params, ["sessionId"])
            call = Call(self._editor, named.lower() if isinstance(named, str) else None)
            if call.session_id and message.method in ("session/close", "session/delete"):
                self._cancel(call.session_id, tasks)
            self._calls[call] = message
            tasks.start_soon(self._answer, call, message)

    def _rejection(self, request: Request) -> Rejected | None:
        if request.method == "initialize":
            code = envelope.INVALID_REQUEST
            return Rejected(request.id, code, "Already initialized", "already-initialized")
        if request.method not in handlers.HANDLERS:
            problem = f"Method not found: {request.method}"
            return Rejected(request.id, envelope.METHOD_NOT_FOUND, problem, "method-not-found")
        if len(self._calls) >= limits.REQUESTS_IN_FLIGHT:
            problem = f"Server overloaded: {len(self._calls)} requests are in flight; retry later"
            return Rejected(request.id, envelope.OVERLOADED, problem, "overloaded")
        return None

    async def _answer(self, call: Call, request: Request) -> None:
        async with call.place:
            queue = self._queues.holding(*filter(None, [call.session_id]))
            await call.place.enter_async_context(queue)
            self._editor.send(await _reply(call, request))
            del self._calls[call]
            call.release()


async def _reply(call: Call, request: Request) -> JsonObject:
    model, handler = handlers.HANDLERS[request.method]
    try:
        return {"id": request.id, "result": await handler(call, validated(model, request.params))}
    except Refusal as refusal:
        code = _CODES.get(refusal.reason, envelope.INVALID_REQUEST)
        return Rejected(request.id, code, refusal.message, refusal.reason).reply()
    except Exception:
        log.exception("%s failed", request.method)
        problem = "Internal error; see the agent's log"
        return Rejected(request.id, envelope.INTERNAL_ERROR, problem, "internal").reply()
