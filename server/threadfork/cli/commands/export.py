"""`threadfork export`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import click

from threadfork.cli.client import with_server
from threadfork.cli.lookup import complete_thread, find_thread
from threadfork.cli.options import config_source, home_options
from threadfork.cli.text import one_line, plain
from threadfork.ids import is_uuid
from threadfork.refusal import Refusal
from threadfork.store.pages import StoredHistory
from threadfork.store.queries import ThreadInfo
from threadfork.store.store import Store
from threadfork.system import disk
from threadfork.transfer.formats import markdown, portable


@click.command()
@click.argument("thread", shell_complete=complete_thread)
@click.option(
    "-f",
    "--format",
    "form",
    type=click.Choice(["markdown", "jsonl"]),
    help="[default: jsonl if FILE ends so, else markdown]",
)
@click.option("-o", "--output", metavar="FILE", help="Write to this file instead of stdout.")
@home_options
def export(thread: str, form: str | None, output: str | None) -> None:
    """Write a thread out, with its inherited turns and images.

    Markdown is for reading. JSONL is for `threadfork import` in another home.
    """
    home = config_source().home
    thread_id = thread.lower() if is_uuid(thread.lower()) else _id_of(thread)
    as_jsonl = form == "jsonl" or (form is None and (output or "").endswith(".jsonl"))
    if not home.is_dir():
        raise click.ClickException(one_line(f"there are no threads: {home} is not a folder"))
    try:
        with closing(Store(home)) as store:
            if (info := store.info(thread_id)) is None:
                raise click.ClickException(f"no thread has the id {thread_id}")
            history = store.stored_history(thread_id)
            _write(_pieces(info, history, as_jsonl=as_jsonl), output)
    except Refusal as refusal:
        raise click.ClickException(one_line(refusal.message)) from None
    for gap in history.gaps:
        click.echo(one_line(f"Warning: the export lacks some history: {gap.message}"), err=True)


def _id_of(given: str) -> str:
    return with_server(lambda client: find_thread(client, given)).id


def _pieces(info: ThreadInfo, history: StoredHistory, *, as_jsonl: bool) -> Iterator[bytes]:
    if as_jsonl:
        yield from portable.export_lines(info, history)
        return
    for number, block in enumerate(markdown.blocks(info, history)):
        yield b"\n" * bool(number) + plain(block).encode() + b"\n"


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
