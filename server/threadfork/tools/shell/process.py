"""One process in a session of its own, on pipes or on a terminal."""

import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from typing import Literal

import anyio

from threadfork import limits
from threadfork.system.processes import kill_session, signal_group, watchdog
from threadfork.tools.sandbox import Command, Confiner
from threadfork.tools.shell.descriptors import End, Size

Stream = Literal["stdout", "stderr"]
# It may be cancelled wherever it waits, so it takes the data first.
Sink = Callable[[Stream, bytes], Awaitable[None]]

_TIMED_OUT = 124  # as timeout(1) has it
_SIGNALLED = 128  # plus the signal's number, as shells have it
_END_OF_INPUT = b"\x04"


class CannotStart(Exception):
    """A process could not be started. The message says why."""


@dataclass(frozen=True, slots=True)
class Launch:
    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    confiner: Confiner | None
    timeout_ms: int | None = None
    terminal: Size | None = None
    piped_input: bool = False
    separate_stderr: bool = False


class Process:
    """A running command, in a session of its own."""

    def __init__(self, launch: Launch, stack: ExitStack) -> None:
        """Starts it. `stack` takes all that must be released once it has ended."""
        self.timed_out = False
        self._launch = launch
        self._input: End | None = None
        self._outputs: dict[Stream, End] = {}
        self._killed = False
        with ExitStack() as theirs:
            stdin, stdout, stderr = self._connect(stack, theirs)
            device = os.ttyname(stdin) if launch.terminal else None
            command = Command(launch.argv, launch.cwd, launch.env, device)
            if launch.confiner:
                command = stack.enter_context(launch.confiner(command))
            watch = stack.enter_context(watchdog())
            self._popen = subprocess.Popen(
                command.argv,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=command.cwd,
                env=command.env,
                pass_fds=command.descriptors,
                start_new_session=True,
                preexec_fn=_preparation(command),
            )
            stack.callback(self.kill)
            watch(self.pid)

    @property
    def pid(self) -> int:
        return self._popen.pid

    async def run(self, sink: Sink) -> int:
        """Pass on its output until it exits, and end what it leaves behind. Gives the exit code."""
        timeout_ms = self._launch.timeout_ms
        async with anyio.create_task_group() as pumps:
            for stream, end in self._outputs.items():
                pumps.start_soon(_pump, stream, end, sink)
            with anyio.move_on_after(None if timeout_ms is None else timeout_ms / 1000) as timer:
                await self._reap()
            self.timed_out = timer.cancelled_caught
            await self.end()
            pumps.cancel_scope.cancel()
        for stream, end in self._outputs.items():
            await _drain(stream, end, sink)
        code = self._popen.returncode
        if self.timed_out or code is None:
            return _TIMED_OUT
        return code if code >= 0 else _SIGNALLED - code

    async def write(self, data: bytes, *, last: bool = False) -> bool:
        """Write to its input, and close that after it if `last`. Returns False if it is closed."""
        if self._input is None:
            return False
        if last and self._launch.terminal:  # its one descriptor carries the output too
            return await self._input.write(data + _END_OF_INPUT)
        written = await self._input.write(data)
        if last:
            self._input.close()
        return written

    def resize(self, size: Size) -> bool:
        """Resize its terminal. Returns False if it has none."""
        if self._launch.terminal:
            self._outputs["stdout"].resize(size)
        return self._launch.terminal is not None

    def interrupt(self) -> None:
        if not self._killed:
            signal_group(self.pid, signal.SIGINT)

    def kill(self) -> None:
        if not self._killed:  # later, the number may be another process's
            self._killed = True
            kill_session(self.pid)

    async def end(self) -> None:
        self.kill()
        with anyio.move_on_after(limits.COMMAND_REAP_SECONDS, shield=True):
            await self._reap()

    async def _reap(self) -> None:
        if self._popen.returncode is None:
            # A limiter of its own, so that long commands take no thread from the store.
            await anyio.to_thread.run_sync(
                self._popen.wait, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
            )

    def _connect(self, ours: ExitStack, theirs: ExitStack) -> tuple[int, int, int]:
        """The child's three descriptors."""

        def share(own: int, other: int) -> tuple[End, int]:
            theirs.callback(os.close, other)
            return ours.enter_context(closing(End(own))), other

        if size := self._launch.terminal:
            self._input, device = share(*os.openpty())
            self._input.resize(size)
            self._outputs["stdout"] = self._input
            return device, device, device
        stdin = subprocess.DEVNULL
        if self._launch.piped_input:
            reading, writing = os.pipe()
            self._input, stdin = share(writing, reading)
        self._outputs["stdout"], stdout = share(*os.pipe())
        stderr = stdout
        if self._launch.separate_stderr:
            self._outputs["stderr"], stderr = share(*os.pipe())
        return stdin, stdout, stderr


def _preparation(command: Command) -> Callable[[], None] | None:
    """What runs between fork and exec, where another thread's locks may be held for ever."""

    def prepare() -> None:
        if command.terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if command.before_exec:
            command.before_exec()

    return prepare if command.terminal or command.before_exec else None


@asynccontextmanager
async def spawn(launch: Launch) -> AsyncIterator[Process]:
    """Start a process. Leaving the block ends it and all that it started. Raises CannotStart."""
    with ExitStack() as stack:
        try:
            process = Process(launch, stack)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            raise CannotStart(str(error)) from None
        try:
            yield process
        finally:
            await process.end()


async def _pump(stream: Stream, end: End, sink: Sink) -> None:
    while True:
        await end.readable()
        data = end.read()
        if data == b"":
            return
        if data:
            await sink(stream, data)
            if len(data) == limits.COMMAND_READ_BYTES:
                await anyio.sleep(limits.COMMAND_READ_PAUSE_SECONDS)


async def _drain(stream: Stream, end: End, sink: Sink) -> None:
    """Read the output that is already there, and wait for no more.

    A child that has left the session may still hold the pipe, and even fill it.
    """
    left = limits.COMMAND_DRAIN_BYTES
    while left > 0 and (data := end.read()):
        left -= len(data)
        await sink(stream, data)
