"""Reads a chat's messages, with line editing where there is a terminal."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress

import click

from threadfork.cli.terminal import ctrl_c_raises, hint, note, paint

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class Prompter:
    def __init__(self, commands: Iterable[str]) -> None:
        self.interactive = bool(sys.stdin) and sys.stdin.isatty()
        self.threads: list[str] = []
        self._commands = [f"/{name} " for name in commands]
        self._editing = False
        if self.interactive and sys.stdout.isatty():
            with suppress(ImportError):  # some builds of Python lack it
                self._set_up_readline()

    def read(self, label: str) -> str | None:
        """A message, or None at the end. A backslash at the end of a line carries it on."""
        if not self.interactive:
            with ctrl_c_raises():
                data = sys.stdin.buffer.readline() if sys.stdin else b""
            return data.decode("utf-8-sig", "replace") or None
        note("")
        try:
            with ctrl_c_raises():
                lines = [self._input(f"{label}> ")]
                while lines[-1].endswith("\\"):
                    lines[-1:] = lines[-1][:-1], self._input("… ")
        except EOFError:
            note("")
            return None
        except KeyboardInterrupt:
            note("")
            hint("Ctrl-D or /quit leaves.")
            return ""
        except UnicodeDecodeError:
            note("That was not UTF-8.")
            return ""
        return "\n".join(lines)

    def _input(self, prompt: str) -> str:
        if self._editing:  # readline must be told which bytes take no room
            return input(_COLOUR.sub("\x01\\g<0>\x02", paint(prompt, "cyan")))
        click.echo(paint(prompt, "cyan"), nl=False, err=True)
        return input()

    def _set_up_readline(self) -> None:
        import readline

        def complete(_: str, place: int) -> str | None:
            line = readline.get_line_buffer()
            options = self._commands if line.startswith("/") else []
            if line.startswith("/switch "):
                options = [f"/switch {word}" for word in self.threads]
            fitting = [option for option in options if option.startswith(line)]
            return fitting[place] if place < len(fitting) else None

        readline.set_completer(complete)
        readline.set_completer_delims("")
        if "libedit" in (readline.__doc__ or ""):
            readline.parse_and_bind("bind ^I rl_complete")
        else:
            readline.parse_and_bind("tab: complete")
            readline.parse_and_bind("set show-all-if-ambiguous on")
            readline.parse_and_bind("set enable-bracketed-paste on")  # pasted lines are one message
        self._editing = True
