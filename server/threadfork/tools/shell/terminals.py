"""Tracks a thread's commands, from their start until the model has been told of their end."""

import codecs
import random
import re
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup, TaskStatus

from threadfork import limits
from threadfork.history.items import CommandRun
from threadfork.tools.bounds import Bounds
from threadfork.tools.results import Transcript
from threadfork.tools.sandbox import SandboxSession
from threadfork.tools.shell.process import CannotStart, Launch, Process, Stream, spawn

CTRL_C = b"\x03"

# Not counted from 1: the ids in a fork's or a resumed thread's history must not name new processes.
_IDS = range(10_000, 1_000_000)


@dataclass(frozen=True, slots=True)
class TerminalInfo:
    process_id: str
    item_id: str
    command: str
    cwd: str
    os_pid: int


class Terminal:
    def __init__(self, info: TerminalInfo, process: Process, bounds: Bounds, tty: bool) -> None:
        self.info = info
        self.process = process
        self.bounds = bounds  # those that it really runs in
        self.tty = tty
        self.unfinished_line = ""  # typed, but not yet entered
        self.transcript = Transcript()
        self.exit_code: int | None = None
        self.ended = anyio.Event()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    async def run(self) -> None:
        self.exit_code = await self.process.run(self._hear)
        self.transcript.add(self._decoder.decode(b"", final=True))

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
        self.transcript.add(self._decoder.decode(data))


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
                info = TerminalInfo(process_id, item.id, item.command, item.cwd, process.pid)
                terminal = Terminal(info, process, bounds, launch.terminal is not None)
                self._terminals[process_id] = terminal
                with self._note(info):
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
            terminal.process.kill()
        with anyio.move_on_after(limits.COMMAND_REAP_SECONDS, shield=True):
            for terminal in terminals:
                await terminal.ended.wait()
