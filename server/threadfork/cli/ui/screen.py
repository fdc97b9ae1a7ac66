"""The output of running turns: streamed answers, whole lines, and a status line below them."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio
import click

from threadfork.cli.text import one_line, plain
from threadfork.cli.ui.host import run_state
from threadfork.cli.ui.terminal import can_draw, clip, dollars, paint, width
from threadfork_protocol.turns import ThreadTokenUsage

if TYPE_CHECKING:  # these are slow to load
    from threadfork.cli.ui.line_editor import LineEditor
    from threadfork.cli.ui.markdown import Stream

_ROWS_BELOW_ANSWER = 8  # for the status line and the chat's prompt


class Screen:
    """Keeps answers, steps, warnings and the status line from writing over each other."""

    def __init__(self) -> None:
        self.config_warnings: list[str] = []
        self.hushed: str | None = None  # a thread that no warning is shown about
        self.asking = False
        self.active_goals: set[str] = set()  # threads whose goal has been heard to be active
        self.one_question = anyio.Lock()
        self.asked: set[str] = set()  # items that an approval has shown in full
        self.left_running: set[str] = set()  # items of commands that outlived their turn
        self.usage: dict[str, ThreadTokenUsage] = {}  # by thread
        self.edits_allowed: set[str] = set()  # threads that may edit their folder unasked
        self.editor: LineEditor | None = None  # the chat's prompt, which draws `live` if shown
        self.live: list[str] = []  # the answer's unsettled end, and the status line
        self._status = ""
        self._rows_drawn = 0
        self._answer: Stream | None = None
        self._is_answering = self._wants_gap = False
        self._warned: set[str] = set()
        self._mid_line = False
        self._held = ""
        self._uses_model = False

    def cost(self, thread_id: str) -> str | None:
        """What a thread has cost so far, if its model's price is known."""
        usage = self.usage.get(thread_id)
        if usage is None or usage.cost_usd is None:
            return None
        return dollars(usage.cost_usd)

    def stream(self, text: str) -> None:
        """Take more of an answer. A CRLF may be split between two pieces."""
        text = self._held + text
        self._held = "\r" if text.endswith("\r") else ""
        if not (shown := plain(text.removesuffix("\r"))):
            return
        if can_draw(sys.stdout):
            from threadfork.cli.ui.markdown import Stream

            self._answer = self._answer or Stream()
            self._answer.add(shown)  # the next status shows it
        else:
            self.status("")
            click.echo(shown, nl=False)
            self._mid_line = not shown.endswith("\n")

    def end_answer(self) -> None:
        if answer := self._answer:
            self._print_answer(answer.take_settled(is_whole=True))
        self._held, self._answer, self._is_answering = "", None, False
        self.status(self._status)
        if self._mid_line:
            self._mid_line = False
            click.echo()

    def lines(self, *lines: str, then_gap: bool = False) -> None:
        """Print lines that are safe already on stderr, without breaking a redirected answer."""
        if self._mid_line and sys.stdout.isatty():
            self.end_answer()
        self._erase()
        if lines:
            gap = "\n" if self._wants_gap and self.editor and lines[0] else ""
            click.echo(gap + "\n".join(lines), err=True)
            self._wants_gap = then_gap

    def warn(self, message: str) -> None:
        """Print a warning once, though it may come both in a reply and as a notification."""
        if message not in self._warned and not (self.hushed and self.hushed in message):
            self._warned.add(message)
            with suppress(BrokenPipeError):
                self.lines(f"{paint('Warning:', 'yellow')} {one_line(message)}")

    def warn_of_config(self) -> None:
        """Print the config's warnings, now and as they come. They matter only to a turn."""
        self._uses_model = True
        for warning in self.config_warnings:
            self.warn(warning)

    def add_config_warning(self, summary: str) -> None:
        self.config_warnings += summary.splitlines()
        if self._uses_model:
            self.warn_of_config()

    def status(self, text: str, above: Sequence[str] = ()) -> None:
        """Bring the streamed answer up to date, and below it show some rows and a status line."""
        live, self._status = [], text
        if self._answer:
            self._print_answer(self._answer.take_settled())
            rows = max(1, shutil.get_terminal_size().lines - _ROWS_BELOW_ANSWER)
            live = [*[""] * self._is_spaced, *self._answer.preview(rows)]
        if text:
            most = max(1, shutil.get_terminal_size().lines - _ROWS_BELOW_ANSWER)
            live += [*[""] * bool(self.editor), *(clip(row, width() - 1) for row in above[:most])]
            live.append(paint(clip(text, width() - 1), "dim"))
        live = [] if self._mid_line or self.asking else live
        if live == self.live and (self._rows_drawn or self.editor):
            return
        self.live = live
        if self.editor and self.editor.is_shown:
            self.editor.redraw()
            return
        self._erase()
        if live and can_draw(sys.stderr):  # without wrapping, so that the rows can be counted
            click.echo("\x1b[?7l" + "\n".join(live) + "\x1b[?7h", nl=False, err=True)
            self._rows_drawn = len(live)

    @property
    def _is_spaced(self) -> bool:
        return self._is_answering or bool(self.editor)

    def _print_answer(self, lines: list[str]) -> None:
        if lines:
            self._erase()
            click.echo("\n" * self._is_spaced + "\n".join(lines))
            self._is_answering = self._wants_gap = True

    def _erase(self) -> None:
        """Clear what stands below the transcript, until it is next drawn."""
        if self.editor and self.editor.is_shown:
            self.editor.redraw(erase=True)
        elif self._rows_drawn:
            click.echo("\x1b[A" * (self._rows_drawn - 1) + "\r\x1b[J", nl=False, err=True)
            self._rows_drawn = 0


def screen() -> Screen:
    """The one screen of this run of the command."""
    found: Screen = run_state().setdefault("threadfork.screen", Screen())
    return found
