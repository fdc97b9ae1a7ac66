"""The output of running turns: streamed words, whole lines, and a status line below them."""

import os
import re
import sys
from contextlib import suppress

import click
from rich.cells import cell_len

from threadfork.cli.text import one_line, plain
from threadfork.cli.ui.terminal import clip, dollars, paint, width
from threadfork_protocol.turns import ThreadTokenUsage

_PIECES = re.compile(r"\n| |[^\n ]+")


class Screen:
    """Keeps answers, steps, warnings and the status line from writing over each other."""

    def __init__(self) -> None:
        self.config_warnings: list[str] = []
        self.hushed: str | None = None  # a thread that no warning is shown about
        self.asking = False
        self.asked: set[str] = set()  # items that an approval has shown in full
        self.usage: dict[str, ThreadTokenUsage] = {}  # by thread
        self._wrapper = Wrapper()
        self._warned: set[str] = set()
        self._mid_line = False
        self._status = ""
        self._held = ""
        self._uses_model = False

    def cost(self, thread_id: str) -> str | None:
        """What a thread has cost so far, if its model's price is known."""
        usage = self.usage.get(thread_id)
        if usage is None or usage.cost_usd is None:
            return None
        return dollars(usage.cost_usd)

    def stream(self, text: str) -> None:
        """Print more of an answer. A CRLF may be split between two pieces."""
        text = self._held + text
        self._held = "\r" if text.endswith("\r") else ""
        if shown := plain(text.removesuffix("\r")):
            self.status("")
            click.echo(
                self._wrapper.feed(shown, width()) if sys.stdout.isatty() else shown, nl=False
            )
            self._mid_line = not shown.endswith("\n")

    def end_line(self) -> None:
        self.status("")
        if self._mid_line:
            self._mid_line = False
            click.echo()
        self._held, self._wrapper = "", Wrapper()

    def lines(self, *lines: str) -> None:
        """Print lines that are safe already on stderr, without breaking a redirected answer."""
        if sys.stdout.isatty():
            self.end_line()
        self.status("")
        if lines:
            click.echo("\n".join(lines), err=True)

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

    def status(self, text: str) -> None:
        if self._mid_line or self.asking or os.environ.get("TERM") == "dumb":
            text = ""
        if text != self._status and sys.stderr.isatty():
            self._status = text
            shown = paint(clip(text, width() - 1), "dim") if text else ""
            click.echo(f"\r\x1b[K{shown}", nl=False, err=True)


def screen() -> Screen:
    """The one screen of this run of the command."""
    found: Screen = click.get_current_context().meta.setdefault("threadfork.screen", Screen())
    return found


class Wrapper:
    """Breaks streamed prose between words. A word is shown at once, and moved if it grows too long.

    Code is left for the terminal to wrap, so that a copy of it has no added line breaks.
    """

    def __init__(self) -> None:
        self._fenced = False
        self._opening = ""  # of the line, enough to tell prose from code
        self._column = 0
        self._word = ""

    def feed(self, text: str, columns: int) -> str:
        return "".join(self._place(piece, columns - 1) for piece in _PIECES.findall(text))

    def _place(self, piece: str, room: int) -> str:
        if piece == "\n":
            self._fenced ^= self._opening.lstrip().startswith("```")
            self._opening, self._column, self._word = "", 0, ""
            return piece
        self._opening = (self._opening + piece)[:12]
        if self._fenced or self._opening.startswith(("    ", "\t", "|")):
            return piece
        if piece == " ":
            full, self._word = self._column >= room, ""
            self._column = 0 if full else self._column + 1
            return "\n" if full else piece
        shown, size = cell_len(self._word), cell_len(piece)
        self._word = (self._word + piece)[-2 * room :]
        if self._column + size > room and shown + size <= room // 2 and shown <= self._column:
            self._column = shown + size
            return "\b" * shown + " " * shown + f"\n{self._word}"
        self._column = (self._column + size) % (room + 1)
        return piece
