"""Writing for people and for programs, and asking.

Results go to stdout, and all else to stderr. `click.echo` takes colour out where there is no
terminal, so stored text must have been through `threadfork.cli.text` before it is painted.
"""

import json
import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click
from rich.cells import cell_len, set_cell_size

from threadfork.cli.failures import Failure
from threadfork.cli.text import one_line
from threadfork_protocol.base import WireModel

F = TypeVar("F", bound=Callable[..., Any])


def json_option(what: str) -> Callable[[F], F]:
    return click.option("--json", "as_json", is_flag=True, help=f"Print {what} as JSON.")


def yes_option(command: F) -> F:
    return click.option("-y", "--yes", is_flag=True, help="Do not ask first.")(command)


def wants_colour() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str) -> str:
    """`style` is `bold`, `dim` or a colour."""
    if not (text and style and wants_colour()):
        return text
    if style in ("bold", "dim"):
        return click.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return click.style(text, fg=style)


def say(*lines: str) -> None:
    if lines:
        click.echo("\n".join(lines))


def note(*lines: str) -> None:
    if lines:
        click.echo("\n".join(lines), err=True)


def hint(text: str) -> None:
    """What to do next, which only a person needs."""
    if sys.stderr.isatty():
        note(paint(text, "dim"))


def print_json(value: WireModel | Sequence[object] | dict[str, Any]) -> None:
    def as_received(model: WireModel) -> Any:
        return model.model_dump(mode="json", exclude_unset=True)

    click.echo(json.dumps(value, indent=2, default=as_received))  # ASCII: safe on a terminal


def width() -> int:
    return max(20, shutil.get_terminal_size().columns)


def clip(text: str, cells: int) -> str:
    """Text of any length and origin as one safe line, no wider than this."""
    line = one_line(text[: 8 * max(cells, 100)])
    return line if cell_len(line) <= cells else f"{set_cell_size(line, max(cells - 1, 0))}…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def path_for_people(path: str) -> str:
    home = os.path.expanduser("~")
    inside = sys.stdout.isatty() and f"{path}/".startswith(f"{home}/")
    return one_line(f"~{path.removeprefix(home)}" if inside else path)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, whole: bool = False) -> None:
    """Aligned on a terminal, with the last column clipped unless `whole`. Elsewhere, with tabs."""
    if not sys.stdout.isatty():
        say(*("\t".join(map(one_line, row)) for row in rows))
        return

    cells = [[one_line(cell) for cell in row] for row in (headings, *rows)]
    sizes = [max(cell_len(row[at]) for row in cells) for at in range(len(headings) - 1)]
    room = max(20, width() - sum(sizes) - 2 * len(sizes) - 1)
    for number, (*fixed, last) in enumerate(cells):
        first, *rest = *map(set_cell_size, fixed, sizes), last if whole else clip(last, room)
        line = "  ".join([paint(first, "yellow") if number else first, *rest])
        say(line if number else paint(line, "dim"))


def can_ask() -> bool:
    """A job in the background has a terminal, and is stopped if it reads from it."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # not our controlling terminal, so no job control applies
        return True


@contextmanager
def ctrl_c_raises() -> Iterator[None]:
    """For a blocking read. The event loop's own handler would let the read go on."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def confirm(question: str, yes: bool) -> None:
    """Without a terminal, the command that named the thread is confirmation enough."""
    if yes or not (sys.stdin and sys.stdin.isatty()):
        return
    try:
        with ctrl_c_raises():
            click.echo(f"{question} [y/N] ", nl=False, err=True)
            answer = sys.stdin.readline()
    except KeyboardInterrupt:
        note("")
        raise click.Abort from None
    if answer.strip().lower() not in ("y", "yes"):
        raise Failure("not confirmed, so nothing was changed")
