"""Tracks a thread's commands, from their start until the model has been told of their end."""

import codecs
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, replace

import anyio
from anyio.abc import TaskGroup, TaskStatus

from threadfork import limits
from threadfork.history.items import CommandRun, Progress, Text
from threadfork.tools.bounds import Bounds
from threadfork.tools.events import OutputDelta
from threadfork.tools.results import Excerpt, Transcript
from threadfork.tools.sandbox import SandboxSession
from threadfork.tools.shell.process import CannotStart, Launch, Process, Stream, spawn

CTRL_C = b"\x03"

# Not counted from 1: the ids in a fork's or a resumed thread's history must not name new processes.
_IDS = range(10_000, 1_000_000)
_OUTPUT_BYTES = limits.TOOL_OUTPUT_BYTES - limits.COMMAND_HEADER_BYTES


@dataclass(frozen=True, slots=True)
class TerminalInfo:
    process_id: str
    item_id: str
    command: str
    cwd: str
    os_pid: int


class Terminal:
    """A command's process, and its output for clients and for the model."""

    def __init__(self, item: CommandRun, process: Process, bounds: Bounds, tty: bool) -> None:
        assert item.process_id
        self.info = TerminalInfo(item.process_id, item.id, item.command, item.cwd, process.pid)
        self.process = process
        self.bounds = bounds  # those that it really runs in
        self.tty = tty
        self.unfinished_line = ""  # typed, but not yet entered
        self.was_polled = False  # since its item was last stored
        self.was_stopped = False  # by us
        self.reported: anyio.Event | None = None  # if its item is left open: set once completed
        self._item = item
        self._transcript = Transcript()
        self._unread = Excerpt()  # by the model
        self.exit_code: int | None = None
        self.ended = anyio.Event()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    async def run(self) -> None:
        self.exit_code = await self.process.run(self._hear)
        self._add(self._decoder.decode(b"", final=True))

    def as_item(self) -> CommandRun:
        """Its item with all the output so far. With no exit code, the process still runs."""
        has_failed = self.ended.is_set() and self.exit_code != 0
        failure: Progress = "stopped" if self.was_stopped else "failed"
        return replace(
            self._item,
            status=failure if has_failed else "completed",
            output=Text(self._transcript.excerpt.text(_OUTPUT_BYTES)),
            exit_code=self.exit_code if self.ended.is_set() else None,
        )

    def take_output(self, most_bytes: int = _OUTPUT_BYTES) -> Text:
        """The output that the model has not been given yet."""
        unread, self._unread = self._unread, Excerpt()
        return Text(unread.text(min(most_bytes, _OUTPUT_BYTES)))

    @asynccontextmanager
    async def streaming(
        self, emit: Callable[[OutputDelta], None], room: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[None]:
        """Emit its output while the block runs. `room` waits while a client is too far behind."""

        def flush() -> None:
            for text in self._transcript.take_deltas():
                emit(OutputDelta(self.info.item_id, text))

        async def stream() -> None:
            while True:
                await self._transcript.grown()
                await room()
                flush()
                await anyio.sleep(limits.COMMAND_DELTA_SECONDS)

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(stream)
                yield
                tasks.cancel_scope.cancel()
        finally:
            flush()

    async def settled(self) -> None:
        """Wait for its end, and until clients have been told."""
        await self.ended.wait()
        if self.reported:
            await self.reported.wait()

    async def type(self, data: bytes) -> bool:
        """Type into the process. Returns False if it did not take it all."""
        if self.tty:
            typed = self.unfinished_line + data.decode(errors="replace")
            self.unfinished_line = re.split(r"[\r\n\x03]", typed)[-1]
            return await self.process.write(data)
        if data == CTRL_C:
            self.process.interrupt()
        return data == CTRL_C

    async def _hear(self, _: Stream, data: bytes) -> None:
        self._add(self._decoder.decode(data))

    def _add(self, text: str) -> None:
        self._transcript.add(text)
        self._unread.add(text)


class Terminals:
    def __init__(
        self, tasks: TaskGroup, note: Callable[[TerminalInfo], AbstractContextManager[object]]
    ) -> None:
        """The processes all end when `tasks` is cancelled. Each runs inside its `note`."""
        self._note = note
        self.sandbox = SandboxSession()
        self._tasks = tasks
        self._terminals: dict[str, Terminal] = {}

    def list(self) -> list[TerminalInfo]:
        return [each.info for each in self._terminals.values() if not each.ended.is_set()]

    async def terminate(self, process_id: str) -> bool:
        """End a process. Returns False if none such runs. Its last output can still be read."""
        terminal = self.find(process_id)
        if terminal is None or terminal.ended.is_set():
            return False
        await self._end([terminal])
        return True

    async def close(self, item_ids: Collection[str] | None = None) -> None:
        """End and forget all, or those that these items started."""
        chosen = [
            terminal
            for terminal in self._terminals.values()
            if item_ids is None or terminal.info.item_id in item_ids
        ]
        await self._end(chosen)
        for terminal in chosen:
            self.forget(terminal)

    async def end_turn(self, stopped: Collection[str]) -> Sequence[CommandRun]:
        """End what these items started. Returns the others' items that the model knows more of."""
        ending = [each for each in self._terminals.values() if each.info.item_id in stopped]
        await self.close(stopped)
        with anyio.move_on_after(limits.COMMAND_REAP_SECONDS):
            for terminal in ending:
                await terminal.settled()
        polled = [t for t in self._terminals.values() if t.was_polled and not t.ended.is_set()]
        for terminal in polled:
            terminal.was_polled = False
        return [terminal.as_item() for terminal in polled]

    async def start(self, item: CommandRun, launch: Launch, bounds: Bounds) -> Terminal:
        """Start a command. Raises CannotStart."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        with anyio.CancelScope(shield=True):  # a process that has started must reach its caller
            terminal: Terminal = await self._tasks.start(self._keep, item, launch, bounds)
        return terminal

    def find(self, process_id: str) -> Terminal | None:
        return self._terminals.get(process_id)

    def forget(self, terminal: Terminal) -> None:
        self._terminals.pop(terminal.info.process_id, None)

    async def _keep(
        self, item: CommandRun, launch: Launch, bounds: Bounds, task_status: TaskStatus[Terminal]
    ) -> None:
        self._make_room()
        while (process_id := str(random.choice(_IDS))) in self._terminals:
            pass
        terminal = None
        try:
            async with spawn(launch) as process:
                item = replace(item, process_id=process_id)
                terminal = Terminal(item, process, bounds, launch.terminal is not None)
                self._terminals[process_id] = terminal
                with self._note(terminal.info):
                    task_status.started(terminal)
                    await terminal.run()
        finally:
            if terminal:
                terminal.ended.set()

    def _make_room(self) -> None:
        if len(self._terminals) < limits.TERMINALS:
            return
        for terminal in self._terminals.values():
            if terminal.ended.is_set():
                self.forget(terminal)
                return
        running = ", ".join(self._terminals)
        raise CannotStart(f"too many are running. End one of these sessions first: {running}")

    async def _end(self, terminals: Collection[Terminal]) -> None:
        for terminal in terminals:
            terminal.was_stopped |= not terminal.ended.is_set()
            terminal.process.kill()
        with anyio.move_on_after(limits.COMMAND_REAP_SECONDS, shield=True):
            for terminal in terminals:
                await terminal.ended.wait()
