"""Shows a turn as it runs, and lets the user stop or steer it."""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from typing import Protocol

import anyio
import click

from threadfork import limits
from threadfork.cli.client import task_group
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.host import HOST
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.sub_agents import sub_agents
from threadfork.cli.ui.terminal import clip, paint
from threadfork_client import EndedTurn, ThreadforkError, ThreadHandle, TurnEvent, TurnHandle
from threadfork_protocol import actions, hooks, items, tools, turns

_STEP_MARKS = {"completed": "[x]", "inProgress": "[>]", "pending": "[ ]"}
_WAITING = "Waiting for sub-agents"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class TurnView:
    """Prints a turn's events: its `answers` on stdout, and its `steps` on stderr."""

    def __init__(self, cwd: str, *, answers: bool = True, steps: bool = True) -> None:
        self.activity = "Working"
        self._cwd = cwd
        self._answers = answers
        self._steps = sub_agents().shows_steps = steps
        self._streamed: set[str] = set()
        self._above: items.ThreadItem | None = None  # the item that was last shown

    def show(self, event: TurnEvent) -> None:
        match event:
            case items.AgentMessageDeltaNotification() | items.PlanDeltaNotification() if (
                self._answers
            ):
                self._streamed.add(event.item_id)
                self._above = None
                screen().stream(event.delta)
            case items.ItemStartedNotification():
                self._begin(event.item)
            case items.ItemCompletedNotification():
                self.activity = "Working"
                self._end(event.item)
            case tools.TurnPlanUpdatedNotification():
                plan = (f"{_STEP_MARKS[each.status]} {one_line(each.step)}" for each in event.plan)
                self._step([paint("Plan", "magenta"), *(f"  {line}" for line in plan)])
            case hooks.HookNotification(run=run) if run.status == "running":
                self.activity = clip(run.status_message or "Running a hook", limits.CLI_TITLE_CELLS)
            case hooks.HookNotification(run=run):
                self.activity = "Working"
                for text in (each.text for each in run.entries if each.kind != "context"):
                    lead = paint(f"Hook {run.event_name} {run.status}:", "yellow")
                    screen().lines(f"{lead} {one_line(text)}")
            case turns.ErrorNotification(will_retry=True):
                screen().lines(f"{paint('Retrying:', 'yellow')} {one_line(event.error.message)}")
            case tools.CommandExecutionOutputDeltaNotification() if event.delta.strip():
                latest = transcript.output_lines(event.delta.strip().splitlines()[-1])
                self.activity = f"Running: {clip(''.join(latest), limits.CLI_TITLE_CELLS)}"

    def _begin(self, item: items.ThreadItem) -> None:
        match item:
            case items.ReasoningItem():
                self.activity = "Thinking"
            case actions.CollabAgentToolCallItem(tool="wait"):
                self.activity = _WAITING
            case actions.ContextCompactionItem():
                self.activity = "Compacting"
                self._step([paint("Compacting the context…", "dim")])
            case actions.CommandExecutionItem():
                self.activity = "Running"
                if item.source == "agent":
                    self._step(transcript.command_lines(item))
                if item.source != "unifiedExecInteraction":
                    self._above = item

    def _end(self, item: items.ThreadItem) -> None:
        match item:
            case items.AgentMessageItem() | items.PlanItem() if self._answers:
                if item.id not in self._streamed:
                    screen().stream(item.text)
                screen().end_answer()
            case items.ReasoningItem():  # current Claude says here what it is about to do
                said = transcript.lines_of("\n".join(item.summary).strip().rpartition("\n\n")[2])
                self._step([paint(line, "dim") for line in said[-limits.CLI_OUTPUT_LINES :]])
            case actions.CommandExecutionItem() if self._above and item.id == self._above.id:
                self._step(transcript.outcome_lines(item, full=item.source == "userShell"))
                self._above = item
            case items.UserMessageItem(content=[items.TextInput(text=text)]):
                if editor := screen().editor:
                    editor.note_delivery(text)
            case actions.FileChangeItem() if item.id in screen().asked:
                self._step(transcript.change_ending(item))
            case (
                items.AgentMessageItem()
                | items.UserMessageItem()
                | items.HookPromptItem()
                | actions.ContextCompactionItem()
            ):
                pass
            case _:
                self._step(transcript.item_lines(item, self._cwd, self._above), item)

    def _step(self, lines: list[str], item: items.ThreadItem | None = None) -> None:
        if lines and self._steps:
            self._above = item
            screen().lines(*lines)


async def follow(
    thread: ThreadHandle,
    begin: Callable[[], Awaitable[TurnHandle]],
    view: TurnView,
    meanwhile: Callable[[TurnHandle], Coroutine[None, None, None]] | None = None,
) -> EndedTurn:
    """Begin a turn, and show it to its end.

    Sub-agents that outlast it are waited for too, unless a chat's prompt keeps them going.
    """
    sub_agents().parent_id = thread.id
    async with show_progress([thread], lambda: view.activity), task_group() as tasks:
        turn = await begin()
        if meanwhile:
            tasks.start_soon(meanwhile, turn)
        async for event in turn:
            view.show(event)
        if not screen().editor and (await turn.wait(check=False)).status == "completed":
            view.activity = _WAITING
            await thread.wait_for_sub_agents()
        tasks.cancel_scope.cancel()
    ended = await turn.wait(check=False)
    running = (each for each in ended.items if getattr(each, "status", None) == "inProgress")
    screen().left_running.update(each.id for each in running)
    return ended


class Interruptible(Protocol):
    async def interrupt(self) -> None: ...


@asynccontextmanager
async def show_progress(
    threads: Sequence[Interruptible],
    activity: Callable[[], str],
    rows: Callable[[], Sequence[str]] = tuple,
) -> AsyncIterator[None]:
    """Keep a status line going. Ctrl-C interrupts these threads; a second one gives up on them.

    `rows` stand above that line. In a chat the prompt stays below, and Esc interrupts too.
    """
    editor = screen().editor
    key = "Esc" if editor else "Ctrl-C"

    async def interrupt(thread: Interruptible) -> None:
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
            elapsed = anyio.current_time() - began
            frame = _SPINNER[int(elapsed / limits.CLI_STATUS_SECONDS) % len(_SPINNER)]
            screen().status(f"{frame} {activity()} ({int(elapsed)}s, {key} stops)", rows())
            await anyio.sleep(limits.CLI_STATUS_SECONDS)

    screen().status("")  # the prompt would draw over it
    try:
        with nullcontext() if HOST.get() else _ctrl_c() as signals:
            async with (
                editor.shown(is_busy=True) if editor else nullcontext(),
                task_group() as tasks,
            ):
                if signals:  # an editor stops its own commands
                    tasks.start_soon(watch, signals)
                tasks.start_soon(tick)
                yield
                tasks.cancel_scope.cancel()
    finally:
        screen().status("")
        screen().end_answer()


@contextmanager
def _ctrl_c() -> Iterator[AsyncIterator[signal.Signals]]:
    before = signal.getsignal(signal.SIGINT)
    try:
        with anyio.open_signal_receiver(signal.SIGINT) as signals:
            yield signals
    finally:
        signal.signal(signal.SIGINT, before)
