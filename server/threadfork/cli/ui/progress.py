"""Shows a turn as it runs, and lets Ctrl-C stop it."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
import click

from threadfork import limits
from threadfork.cli.client import task_group
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import clip, paint
from threadfork_client import EndedTurn, ThreadforkError, ThreadHandle, TurnEvent, TurnHandle
from threadfork_protocol import actions, items, tools, turns

_STEP_MARKS = {"completed": "[x]", "inProgress": "[>]", "pending": "[ ]"}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class TurnView:
    """Prints a turn's events: its `answers` on stdout, and its `steps` on stderr."""

    def __init__(self, cwd: str, *, answers: bool = True, steps: bool = True) -> None:
        self.activity = "Working"
        self._cwd = cwd
        self._answers = answers
        self._steps = steps
        self._streamed: set[str] = set()
        self._last_command = ""

    def show(self, event: TurnEvent) -> None:
        match event:
            case items.AgentMessageDeltaNotification() if self._answers:
                self._streamed.add(event.item_id)
                screen().stream(event.delta)
            case items.ItemStartedNotification():
                self._begin(event.item)
            case items.ItemCompletedNotification():
                self.activity = "Working"
                self._end(event.item)
            case tools.TurnPlanUpdatedNotification():
                plan = (f"{_STEP_MARKS[each.status]} {one_line(each.step)}" for each in event.plan)
                self._step([paint("Plan", "magenta"), *(f"  {line}" for line in plan)])
            case turns.ErrorNotification(will_retry=True):
                screen().lines(f"{paint('Retrying:', 'yellow')} {one_line(event.error.message)}")
            case tools.CommandExecutionOutputDeltaNotification() if event.delta.strip():
                latest = transcript.output_lines(event.delta.strip().splitlines()[-1])
                self.activity = f"Running: {clip(''.join(latest), limits.CLI_TITLE_CELLS)}"

    def _begin(self, item: items.ThreadItem) -> None:
        match item:
            case items.ReasoningItem():
                self.activity = "Thinking"
            case actions.ContextCompactionItem():
                self.activity = "Compacting"
                self._step([paint("Compacting the context…", "dim")])
            case actions.CommandExecutionItem():
                self.activity = "Running"
                if item.source != "userShell":
                    self._step(transcript.command_lines(item))
                self._last_command = item.id

    def _end(self, item: items.ThreadItem) -> None:
        match item:
            case items.AgentMessageItem() if self._answers:
                if item.id not in self._streamed:
                    screen().stream(item.text)
                screen().end_line()
            case items.ReasoningItem():  # current Claude says here what it is about to do
                said = transcript.lines_of("\n".join(item.summary).strip().rpartition("\n\n")[2])
                self._step([paint(line, "dim") for line in said[-limits.CLI_OUTPUT_LINES :]])
            case actions.CommandExecutionItem() if item.id == self._last_command:
                self._step(transcript.outcome_lines(item, full=item.source == "userShell"))
            case actions.FileChangeItem() if item.id in screen().asked:
                self._step(transcript.ending(item.status))
            case (
                items.AgentMessageItem() | items.UserMessageItem() | actions.ContextCompactionItem()
            ):
                pass
            case _:
                self._step(transcript.item_lines(item, self._cwd))

    def _step(self, lines: list[str]) -> None:
        if lines and self._steps:
            self._last_command = ""
            screen().lines(*lines)


async def follow(
    thread: ThreadHandle, begin: Callable[[], Awaitable[TurnHandle]], view: TurnView
) -> EndedTurn:
    async with show_progress([thread], lambda: view.activity):
        turn = await begin()
        async for event in turn:
            view.show(event)
        return await turn.wait(check=False)


@asynccontextmanager
async def show_progress(
    threads: Sequence[ThreadHandle], activity: Callable[[], str]
) -> AsyncIterator[None]:
    """Keep a status line going. Ctrl-C interrupts these threads; a second one gives up on them."""

    async def interrupt(thread: ThreadHandle) -> None:
        with suppress(ThreadforkError):
            await thread.interrupt()

    async def watch(signals: AsyncIterator[signal.Signals]) -> None:
        await anext(signals)
        for thread in threads:
            tasks.start_soon(interrupt, thread)
        await anext(signals)
        raise click.Abort

    async def tick() -> None:
        began = anyio.current_time()
        while True:
            await anyio.sleep(limits.CLI_STATUS_SECONDS)
            elapsed = anyio.current_time() - began
            frame = _SPINNER[int(elapsed / limits.CLI_STATUS_SECONDS) % len(_SPINNER)]
            screen().status(f"{frame} {activity()} ({int(elapsed)}s, Ctrl-C stops)")

    before = signal.getsignal(signal.SIGINT)
    try:
        with anyio.open_signal_receiver(signal.SIGINT) as signals:
            async with task_group() as tasks:
                tasks.start_soon(watch, signals)
                tasks.start_soon(tick)
                yield
                tasks.cancel_scope.cancel()
    finally:
        signal.signal(signal.SIGINT, before)
        screen().end_line()
