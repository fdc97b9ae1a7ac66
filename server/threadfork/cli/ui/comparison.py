"""Shows a comparison of tries: a live row for each, all of them side by side, and their ranking."""

import shutil
import sys
from collections.abc import Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from threadfork import limits
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.terminal import (
    count,
    dollars,
    is_for_people,
    shown_id,
    table,
    usage_facts,
    wants_colour,
    width,
)
from threadfork_protocol.tries import Comparison, Try

_PIPE_CELLS = 160
_BORDER_CELLS = 3


def ranked(comparison: Comparison) -> list[Try]:
    return sorted(comparison.tries, key=lambda each: each.rank)


def result_of(each: Try) -> str:
    """The check's verdict if there is one, or else the try's status."""
    if each.passed is None:
        return {"waiting": "waiting for you"}.get(each.status, each.status)
    return "pass" if each.passed else "fail"


def progress_row(comparison: Comparison, each: Try) -> str:
    size = max(len(one.name) for one in comparison.tries)
    facts = [result_of(each)]
    facts += [f"round {each.round} of {comparison.rounds}"] * (comparison.rounds > 1)
    facts += [f"+{each.lines_added} -{each.lines_removed}"] * bool(each.turn_id)
    facts += [*usage_facts(each.usage), *["edits the check"] * bool(each.edited_checks)]
    facts += [f"$ {each.activity}"] * bool(each.activity)
    return f"{one_line(each.name):{size}}  {one_line(' · '.join(facts))}"


def show_ranking(comparison: Comparison) -> None:
    rows = [
        (
            str(each.rank),
            each.name,
            result_of(each),
            f"+{each.lines_added} -{each.lines_removed}",
            f"{each.usage.total_tokens:,}" if each.usage else "-",
            dollars(each.usage.cost_usd) if each.usage and each.usage.cost_usd is not None else "-",
            f"{each.duration_ms / 1000:.1f}s",
            ", ".join(_notes(comparison, each)),
        )
        for each in ranked(comparison)
    ]
    table(("#", "TRY", "RESULT", "LINES", "TOKENS", "COST", "TIME", "NOTE"), rows, whole=True)


def _notes(comparison: Comparison, each: Try) -> list[str]:
    notes = [f"round {each.round}"] * (each.round > 1) + ["cleared away"] * each.cleared
    if each.thread_id == comparison.winner_id:
        notes = ["winner", *["merged"] * (comparison.merge == "merged"), *notes]
    if edited := each.edited_checks:
        more = f" and {len(edited) - 1:,} more" * (len(edited) > 1)
        notes.append(f"edits the check: {edited[0]}{more}")
    return notes


def show_side_by_side(tries: Sequence[Try]) -> None:
    cells = width() if is_for_people() else shutil.get_terminal_size((_PIPE_CELLS, 0)).columns
    coloured = sys.stdout.isatty() and wants_colour()
    console = Console(
        width=cells, force_terminal=coloured, color_system="standard" if coloured else None
    )
    most = (cells - 1) // (limits.CLI_COLUMN_CELLS + _BORDER_CELLS)
    rows = -(-len(tries) // max(1, most))
    abreast = -(-len(tries) // rows)
    for first in range(0, len(tries), abreast):
        some = tries[first : first + abreast]
        grid = Table(
            box=box.ROUNDED, show_lines=True, expand=True, border_style="dim", header_style=""
        )
        for each in some:
            grid.add_column(_heading(each), ratio=1, overflow="fold")
        for part in (_answer, _check, _files, _patch):
            if any(texts := [part(each) for each in some]):
                grid.add_row(*texts)
        with console.capture() as drawn:
            console.print(grid)
        click.echo(drawn.get(), nl=False)


def _text(lines: Sequence[tuple[str, str]], most: int | None = None) -> Text:
    """Join pairs of a line and a style into a Text, in which rich reads no markup."""
    if most is not None and len(lines) > most:
        lines = [*lines[:most], (f"… {count(len(lines) - most, 'more line')}", "dim")]
    cut = ((f"{line[:2000]}…" if len(line) > 2000 else line, style) for line, style in lines)
    return Text("\n").join(Text(line.expandtabs(4), style) for line, style in cut)


def _heading(each: Try) -> Text:
    between = "  " if is_for_people() else "\n"  # a whole id needs the column's width
    title = f"{one_line(each.name)}{between}{shown_id(each.thread_id)}"
    style = "dim" if each.status == "completed" else "red"
    return _text([(title, "bold yellow"), (f"{one_line(each.model)} · {each.status}", style)])


def _answer(each: Try) -> Text:
    said = [(line, "") for line in transcript.lines_of(each.details.answer if each.details else "")]
    problem = [(one_line(each.error), "red")] if each.error else []
    return _text(problem + said, limits.CLI_COMPARED_ANSWER_LINES)


def _check(each: Try) -> Text:
    if each.passed is None:
        return Text()
    if each.passed:
        return _text([("The check passed", "green")])
    output = transcript.output_lines((each.details and each.details.check_output) or "")
    last = [(line, "dim") for line in output[-limits.CLI_OUTPUT_LINES :]]
    return _text([(f"The check failed, with exit code {each.exit_code}", "red"), *last])


def _files(each: Try) -> Text:
    if not (each.details and each.details.files):
        return _text([("No changes" if each.turn_id else "", "dim")])
    total = f"{count(each.files_changed, 'file')}, +{each.lines_added} -{each.lines_removed}"
    named = [
        (f"{line} (the check runs it)", "red") if file.path in each.edited_checks else (line, "")
        for file in each.details.files
        for line in [click.unstyle(transcript.file_line(file))]
    ]
    return _text([(total, "bold"), *named], limits.CLI_COMPARED_DIFF_LINES)


def _patch(each: Try) -> Text:
    """The diff, with one line of each file's header."""
    kept, in_hunk = [], False
    for line in transcript.lines_of(each.details.diff if each.details else ""):
        if line.startswith("diff --git "):
            kept.append((line.rpartition(" b/")[2], "bold"))
            in_hunk = False
        elif in_hunk := in_hunk or line.startswith("@@"):
            kept.append((line, transcript.diff_style(line)))
    return _text(kept, limits.CLI_COMPARED_DIFF_LINES)
