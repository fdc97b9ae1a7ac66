"""`threadfork export`."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from threadfork.cli.client import with_server
from threadfork.cli.lookup import complete_thread, find_thread, numbered
from threadfork.cli.options import config_source, home_options
from threadfork.cli.text import one_line, plain
from threadfork.ids import is_uuid
from threadfork.refusal import Refusal
from threadfork.store.pages import StoredHistory
from threadfork.store.queries import ThreadInfo
from threadfork.store.store import Store
from threadfork.system import disk
from threadfork.transfer import document
from threadfork.transfer.formats import html, markdown, portable

_FORMS = {".jsonl": "jsonl", ".html": "html", ".htm": "html"}
_DASHED = re.compile(r"([0-9]{1,7})-([0-9]{0,7})")


@click.command()
@click.argument("thread", shell_complete=complete_thread)
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["markdown", "html", "jsonl"]),
    help="[default: html or jsonl if FILE ends so, else markdown]",
)
@click.option("-o", "--output", metavar="FILE", help="Write to this file instead of stdout.")
@click.option("--turns", metavar="RANGE", help="Only these turns: 3, 3..5, 3.., ..5 or -2..")
@home_options
def export(thread: str, form: str | None, output: str | None, turns: str | None) -> None:
    """Write a thread out, with its inherited turns and images.

    Markdown and HTML are for reading. JSONL is for `threadfork import` in another home.
    """
    form = form or _FORMS.get(Path(output or "").suffix.lower(), "markdown")
    if turns is not None and form == "jsonl":
        raise click.UsageError("--turns cannot be combined with JSONL, which holds a whole thread")
    home = config_source().home
    thread_id = thread.lower() if is_uuid(thread.lower()) else _id_of(thread)
    if not home.is_dir():
        raise click.ClickException(one_line(f"there are no threads: {home} is not a folder"))
    try:
        with closing(Store(home)) as store:
            if (info := store.info(thread_id)) is None:
                raise click.ClickException(f"no thread has the id {thread_id}")
            history = store.stored_history(thread_id)
            numbers = None if turns is None else _numbers(turns, history)
            _write(_pieces(info, history, form, numbers), output)
    except Refusal as refusal:
        raise click.ClickException(one_line(refusal.message)) from None
    for gap in history.gaps:
        click.echo(one_line(f"Warning: the export lacks some history: {gap.message}"), err=True)


def _id_of(given: str) -> str:
    return with_server(lambda client: find_thread(client, given)).id


def _numbers(given: str, history: StoredHistory) -> range:
    """The numbers of the turns in `A..B`, with both ends. Either may be left out."""
    ids = [turn.id for turn in history if turn.id]
    dashed = _DASHED.fullmatch(given := given.strip())
    ends = dashed.groups() if dashed else given.split("..")
    if len(ends) > 2 or not any(ends):
        raise click.BadParameter(f"{given!r} is no range such as 3..5", param_hint="--turns")
    first, last = (
        ids.index(numbered("turn", end, ids)) + 1 for end in (ends[0] or "1", ends[-1] or "-1")
    )
    if first > last:
        raise click.BadParameter(f"turn {first} comes after turn {last}", param_hint="--turns")
    return range(first, last + 1)


def _pieces(
    info: ThreadInfo, history: StoredHistory, form: str, numbers: range | None
) -> Iterable[bytes]:
    if form == "jsonl":
        return portable.export_lines(info, history)
    blocks = (replace(b, text=plain(b.text)) for b in document.blocks(info, history, numbers))
    title = one_line(info.summary.name or "Thread")
    return map(str.encode, html.page(title, blocks) if form == "html" else markdown.page(blocks))


def _write(pieces: Iterable[bytes], output: str | None) -> None:
    if output is None or output == "-":
        if sys.stdout.isatty():
            pieces = (plain(piece.decode()).encode() for piece in pieces)
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    try:
        if os.path.exists(output) and not os.path.isfile(output):  # such as a pipe
            with open(output, "wb") as file:
                file.writelines(pieces)
        else:
            disk.create(Path(os.path.realpath(output)), pieces)
    except OSError as error:
        raise click.ClickException(one_line(f"cannot write {output}: {error.strerror}")) from None
