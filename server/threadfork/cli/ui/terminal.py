"""Writes for people and for programs, and says how ids, names, paths and times are shown.

Results go to stdout, and all else to stderr. `click.echo` takes colour out where there is no
terminal, so stored text must have been through `threadfork.cli.text` before it is painted.
"""

import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TextIO

import click
from rich.cells import cell_len, set_cell_size

from threadfork import limits
from threadfork.cli.errors import Failure
from threadfork.cli.text import one_line
from threadfork.cli.ui.host import HOST
from threadfork.ids import is_uuid
from threadfork_protocol.base import WireModel
from threadfork_protocol.threads import Thread
from threadfork_protocol.turns import TurnUsage

_NOT_CONFIRMED = "not confirmed, so nothing was changed"


def wants_colour() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def is_for_people() -> bool:
    """Whether results go to a terminal or an editor, and not to a program."""
    return sys.stdout.isatty() or HOST.get() is not None


def can_draw(stream: TextIO) -> bool:
    """Whether a stream is a terminal that can move its cursor."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str) -> str:
    """Style text, if colour is wanted. `style` is `bold`, `dim` or a colour."""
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
    """Say what to do next, on a terminal or in an editor only."""
    if sys.stderr.isatty() or HOST.get():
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


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, whole: bool = False) -> None:
    """Print rows with tabs, or on a terminal aligned, with the last column cut unless `whole`."""
    if not is_for_people():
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
    """Whether a person can answer. A background job has a terminal, but may not read from it."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # not our controlling terminal, so no job control applies
        return True


@contextmanager
def ctrl_c_raises() -> Iterator[None]:
    """Let Ctrl-C end a blocking read, which the event loop's own handler would not."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def confirm(question: str, yes: bool) -> None:
    """Ask on a terminal, and fail unless the answer is yes. Without a terminal, go ahead."""
    if yes or not sys.stdin.isatty():
        return
    if (ask(f"{question} [y/N]") or "").lower() not in ("y", "yes"):
        raise Failure(_NOT_CONFIRMED)


async def confirm_anywhere(question: str, yes: bool) -> None:
    """`confirm`, for a command that may also run in an editor."""
    if not (host := HOST.get()):
        confirm(question, yes)
    elif not (yes or await host.confirm(question)):
        raise Failure(_NOT_CONFIRMED)


def ask(question: str) -> str | None:
    """Read a line from the terminal, or None after Ctrl-D."""
    try:
        with ctrl_c_raises():
            click.echo(f"{question} ", nl=False, err=True)
            answer = os.read(0, 4096)
    except KeyboardInterrupt:
        note("")
        raise click.Abort from None
    if not answer:
        note("")
    return answer.decode(errors="replace").strip() if answer else None


def yes_or_no(question: str) -> bool:
    """Ask until the answer is one of the two."""
    while (answer := ask(f"{question} [y/n]")) is not None:
        if answer.lower() in ("y", "yes", "n", "no"):
            return answer.lower().startswith("y")
    raise click.Abort


def pick(question: str, choices: Sequence[str], *, or_other: bool = False) -> str:
    """Ask for one of the choices, which have been shown numbered, by its number or by itself."""
    numbered = {str(number): choice for number, choice in enumerate(choices, 1)}
    only = choices[0] if len(choices) == 1 else ""
    while (answer := ask(f"{question} [1]" if only else question)) is not None:
        if answer in numbered or answer in choices or (only and not answer):
            return numbered.get(answer, answer or only)
        if or_other and answer and not answer.isdecimal():
            return answer
    raise click.Abort


_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 0.1 else 4}f}"


def usage_facts(usage: TurnUsage | None) -> list[str]:
    """A turn's own tokens, and its cost if that is known."""
    if usage is None:
        return []
    cost = [] if usage.cost_usd is None else [dollars(usage.cost_usd)]
    return [count(usage.total_tokens, "token"), *cost]


def path_for_people(path: str) -> str:
    home = os.path.expanduser("~")
    inside = is_for_people() and f"{path}/".startswith(f"{home}/")
    return one_line(f"~{path.removeprefix(home)}" if inside else path)


def short_id(full_id: str) -> str:
    """The short form of an id: its random end. A UUIDv7 starts with the time, which many share."""
    return full_id[-limits.CLI_SHORT_ID_CHARS :] if is_uuid(full_id) else one_line(full_id)


def shown_id(full_id: str) -> str:
    return short_id(full_id) if is_for_people() else one_line(full_id)


def own_name(name: str | None) -> str | None:
    """The name that a fork was given: `plan B` of `cats (fork: plan B)`."""
    if name and name.endswith(")") and " (fork: " in name:
        return name[:-1].rpartition(" (fork: ")[2]
    return name and name.removeprefix("fork: ")


def mention(thread: Thread) -> str:
    title = clip(thread.name or thread.preview, limits.CLI_TITLE_CELLS)
    return paint(shown_id(thread.id), "yellow") + (f' "{title}"' if title else "")


def time_for_people(seconds: int) -> str:
    moment = datetime.fromtimestamp(seconds).astimezone()
    if not is_for_people():
        return moment.isoformat()
    if (age := int(time.time()) - seconds) >= 14 * 86400:
        return f"{moment:%Y-%m-%d}"
    spans = (f"{count(age // size, unit)} ago" for unit, size in _UNITS if age >= size)
    return next(spans, "just now")
