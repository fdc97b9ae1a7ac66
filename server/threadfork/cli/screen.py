"""The output of running turns: streamed words, whole lines, and a status line below them."""

import os
import sys
from contextlib import suppress

import click

from threadfork.cli.terminal import clip, paint, width
from threadfork.cli.text import one_line, plain
from threadfork.cli.wrapping import Wrapper
from threadfork_protocol.turns import ThreadTokenUsage


class Screen:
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

    def stream(self, text: str) -> None:
        """More of an answer. A CRLF may be split between two pieces."""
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
        """Lines that are safe already, on stderr. They break no answer that goes to a file."""
        if sys.stdout.isatty():
            self.end_line()
        self.status("")
        if lines:
            click.echo("\n".join(lines), err=True)

    def warn(self, message: str) -> None:
        """Once, though a warning may come both in a reply and as a notification."""
        if message not in self._warned and not (self.hushed and self.hushed in message):
            self._warned.add(message)
            with suppress(BrokenPipeError):
                self.lines(f"{paint('Warning:', 'yellow')} {one_line(message)}")

    def warn_of_config(self) -> None:
        """For a command that is about to use the model."""
        self._uses_model = True
        for warning in self.config_warnings:
            self.warn(warning)

    def hear_of_config(self, summary: str) -> None:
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
