"""Reads prompts from standard input: piped text, or a terminal with line editing."""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import cast

import click
import webencodings

from threadfork import limits
from threadfork.cli.errors import Failure
from threadfork.cli.ui.terminal import ctrl_c_raises, hint, note, paint

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CHUNK_BYTES = 65536


def read_stdin() -> str:
    """All of standard input as one prompt, with LF line endings."""
    with ctrl_c_raises():
        data = sys.stdin.buffer.read(limits.CLI_PROMPT_BYTES + 1) if sys.stdin else b""
    if len(data) > limits.CLI_PROMPT_BYTES:
        raise click.BadParameter(f"standard input is over {limits.CLI_PROMPT_BYTES >> 20} MiB")
    try:
        text = "".join(_decode([data]))
    except Failure as failure:
        raise click.BadParameter(failure.message) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").strip("\n")


def _decode(chunks: Iterable[bytes]) -> Iterator[str]:
    """Decode standard input strictly: as UTF-8, or as the UTF-16 that its BOM names."""
    try:
        yield from webencodings.iter_decode(chunks, webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as error:
        raise Failure(f"standard input is not valid {error.encoding.upper()}") from None


def _piped_chunks() -> Iterator[bytes]:
    """Bytes as they arrive. They are cut at lines, so that a bad one spoils none before it."""
    while sys.stdin and (data := cast(io.BufferedReader, sys.stdin.buffer).read1(_CHUNK_BYTES)):
        yield from data.splitlines(keepends=True)


def _piped_lines() -> Iterator[str]:
    """The lines of standard input. One that is too long fails before the rest of it is read."""
    line = bytearray()
    for text in _decode(_piped_chunks()):
        for place, part in enumerate(text.split("\n")):
            if place:
                yield line.decode()
                line.clear()
            line += part.encode()
            if len(line) > limits.CLI_PROMPT_BYTES:
                most = limits.CLI_PROMPT_BYTES >> 20
                raise Failure(f"a line of standard input is over {most} MiB")
    yield line.decode()


class Prompter:
    """Reads a chat's messages. On a terminal, Tab completes `commands` and `threads`."""

    def __init__(self, commands: Iterable[str]) -> None:
        self.interactive = bool(sys.stdin) and sys.stdin.isatty()
        self.threads: list[str] = []
        self._commands = [f"/{name} " for name in commands]
        self._editing = False
        self._piped = _piped_lines()
        if self.interactive and sys.stdout.isatty():
            with suppress(ImportError):  # some builds of Python lack it
                self._set_up_readline()

    def read(self, label: str) -> str | None:
        """A message, or None at the end. A backslash at the end of a line carries it on."""
        if not self.interactive:
            with ctrl_c_raises():
                return next(self._piped, None)
        note("")
        try:
            with ctrl_c_raises():
                lines = [self._input(f"{label}> ")]
                while lines[-1].endswith("\\"):
                    lines[-1:] = lines[-1][:-1], self._input("… ")
            message = "\n".join(lines)
            message.encode()  # in some locales, `input` gives bad bytes as lone surrogates
        except EOFError:
            note("")
            return None
        except KeyboardInterrupt:
            note("")
            hint("Ctrl-D or /quit leaves.")
            return ""
        except UnicodeError:
            note("That was not UTF-8.")
            return ""
        return message

    def _input(self, prompt: str) -> str:
        if self._editing:  # readline must be told which bytes take no room
            return input(_COLOUR.sub("\x01\\g<0>\x02", paint(prompt, "cyan")))
        click.echo(paint(prompt, "cyan"), nl=False, err=True)
        return input()

    def _set_up_readline(self) -> None:
        import readline  # which changes how `input` works, so only on a terminal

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
