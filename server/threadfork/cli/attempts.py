"""The forks of `threadfork try`, side by side."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import click

from threadfork import limits
from threadfork.cli import naming, transcript
from threadfork.cli.terminal import count, wants_colour
from threadfork.cli.text import one_line
from threadfork_client import EndedTurn, ThreadHandle
from threadfork_protocol.workspaces import ThreadWorkspaceDiffResponse

if TYPE_CHECKING:
    from rich.text import Text

_PIPE_CELLS = 160
_BORDER_CELLS = 3


@dataclass
class Attempt:
    label: str
    fork: ThreadHandle
    turn: EndedTurn | None = None
    changes: ThreadWorkspaceDiffResponse | None = None
    refusal: str | None = None

    @property
    def status(self) -> str:
        return "failed" if self.refusal else self.turn.status if self.turn else "running"

    @property
    def problem(self) -> str | None:
        return self.turn.error.message if self.turn and self.turn.error else self.refusal


def compare(attempts: Sequence[Attempt]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    cells = shutil.get_terminal_size((_PIPE_CELLS, 0)).columns
    coloured = sys.stdout.isatty() and wants_colour()
    console = Console(
        width=cells, force_terminal=coloured, color_system="standard" if coloured else None
    )
    most = (cells - 1) // (limits.CLI_COLUMN_CELLS + _BORDER_CELLS)
    rows = -(-len(attempts) // max(1, most))
    abreast = -(-len(attempts) // rows)
    for first in range(0, len(attempts), abreast):
        some = attempts[first : first + abreast]
        grid = Table(
            box=box.ROUNDED, show_lines=True, expand=True, border_style="dim", header_style=""
        )
        for attempt in some:
            grid.add_column(_heading(attempt), ratio=1, overflow="fold")
        for part in (_answer, _files, _patch):
            if any(texts := [part(attempt) for attempt in some]):
                grid.add_row(*texts)
        with console.capture() as drawn:
            console.print(grid)
        click.echo(drawn.get(), nl=False)


def _text(lines: Sequence[tuple[str, str]], most: int | None = None) -> "Text":
    """From pairs of a line and a style. rich reads no markup in a Text."""
    from rich.text import Text

    if most is not None and len(lines) > most:
        lines = [*lines[:most], (f"… {count(len(lines) - most, 'more line')}", "dim")]
    cut = ((f"{line[:2000]}…" if len(line) > 2000 else line, style) for line, style in lines)
    return Text("\n").join(Text(line.expandtabs(4), style) for line, style in cut)


def _heading(attempt: Attempt) -> "Text":
    facts = [one_line(attempt.fork.info.model or ""), attempt.status]
    if attempt.turn and attempt.turn.duration_ms is not None:
        facts.append(f"{attempt.turn.duration_ms / 1000:.1f}s")
    between = "  " if sys.stdout.isatty() else "\n"  # a whole id needs the column's width
    title = f"{one_line(attempt.label)}{between}{naming.shown_id(attempt.fork.id)}"
    style = "dim" if attempt.status == "completed" else "red"
    return _text([(title, "bold yellow"), (" · ".join(facts), style)])


def _answer(attempt: Attempt) -> "Text":
    said = [(line, "") for line in transcript.lines_of(attempt.turn.text if attempt.turn else "")]
    problem = [(one_line(attempt.problem), "red")] if attempt.problem else []
    return _text(problem + said, limits.CLI_COMPARED_ANSWER_LINES)


def _files(attempt: Attempt) -> "Text":
    if not (attempt.changes and attempt.changes.files):
        return _text([("No changes" if attempt.changes else "", "dim")])
    marks = [line[:1] for line in _hunks(attempt)]
    files = attempt.changes.files
    total = f"{count(len(files), 'file')}, +{marks.count('+')} -{marks.count('-')}"
    named = [(click.unstyle(transcript.file_line(file)), "") for file in files]
    return _text([(total, "bold"), *named], limits.CLI_COMPARED_DIFF_LINES)


def _patch(attempt: Attempt) -> "Text":
    lines = [
        (line.rpartition(" b/")[2], "bold")
        if line.startswith("diff ")
        else (line, transcript.diff_style(line))
        for line in _hunks(attempt)
    ]
    return _text(lines, limits.CLI_COMPARED_DIFF_LINES)


def _hunks(attempt: Attempt) -> list[str]:
    """The diff, with one line of each file's header."""
    kept, in_hunk = [], False
    for line in transcript.lines_of(attempt.changes.diff if attempt.changes else ""):
        begins_file = line.startswith("diff --git ")
        in_hunk = not begins_file and (in_hunk or line.startswith("@@"))
        if in_hunk or begins_file:
            kept.append(line)
    return kept
