"""The commands that clients are running. Each belongs to one connection, and ends with it."""

import base64
import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from threadfork import limits
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc.peer import Peer
from threadfork.tools.shell.process import Launch, Process, Stream, spawn
from threadfork_protocol import methods


class ClientCommand:
    def __init__(self, client: Peer, process_id: str | None, streamed: bool, cap: float) -> None:
        """`cap` is in bytes, for each stream, and may be infinite."""
        self.process_id = process_id
        self.process: Process | None = None
        self.settled = anyio.Event()  # it has started, or never will
        self._client = client
        self._streamed = streamed
        self._cap = cap if streamed else min(cap, limits.CLIENT_COMMAND_BUFFER_BYTES)
        self._seen = {"stdout": 0, "stderr": 0}
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}

    async def run(self, launch: Launch) -> JsonObject:
        async with spawn(launch) as process, anyio.create_task_group() as tasks:
            self.process = process
            self.settled.set()
            grace = limits.CLIENT_COMMAND_GRACE_SECONDS
            tasks.start_soon(_kill_after, process, self._client.leaving, grace)
            tasks.start_soon(_kill_after, process, self._client.closed, 0)
            code = await process.run(self._send_event)
            tasks.cancel_scope.cancel()
        texts = {stream: data.decode(errors="replace") for stream, data in self._kept.items()}
        return {"exitCode": code, **texts}

    async def _send_event(self, stream: Stream, data: bytes) -> None:
        room = self._cap - self._seen[stream]
        self._seen[stream] += len(data)
        if room < 0:
            return
        within = data if room == math.inf else data[: int(room)]
        if not self._streamed:
            self._kept[stream] += within
            return
        delta = {
            "processId": self.process_id,
            "stream": stream,
            "deltaBase64": base64.b64encode(within).decode(),
            "capReached": len(data) > room,
        }
        self._client.notify(methods.COMMAND_EXEC_OUTPUT_DELTA.name, delta)
        await self._client.room()


_RUNNING: dict[Peer, list[ClientCommand]] = {}


@contextmanager
def registered(client: Peer, command: ClientCommand) -> Iterator[None]:
    if command.process_id is not None and _find(client, command.process_id):
        message = f"a command with the processId `{command.process_id}` is already running"
        raise Refusal("process-exists", message)
    running = _RUNNING.setdefault(client, [])
    if len(running) >= limits.CLIENT_COMMANDS:
        raise Refusal("too-many-commands", f"{len(running)} commands are already running")
    running.append(command)
    try:
        yield
    finally:
        command.settled.set()
        running.remove(command)
        if not running:
            del _RUNNING[client]


async def process_of(client: Peer, process_id: str) -> Process:
    """A client cannot know when its command has started, so a request that is early waits."""
    if command := _find(client, process_id):
        await command.settled.wait()
        if command.process:
            return command.process
    raise Refusal("process-not-found", f"no command with the processId `{process_id}` is running")


def _find(client: Peer, process_id: str) -> ClientCommand | None:
    return next((each for each in _RUNNING.get(client, ()) if each.process_id == process_id), None)


async def _kill_after(process: Process, event: anyio.Event, seconds: float) -> None:
    await event.wait()
    await anyio.sleep(seconds)
    process.kill()
