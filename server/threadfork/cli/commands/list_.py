"""`threadfork list`."""

from collections.abc import Sequence

import click

from threadfork import limits
from threadfork.cli.client import served, this_folder
from threadfork.cli.options import json_option
from threadfork.cli.ui.labels import shown_id, time_for_people
from threadfork.cli.ui.terminal import clip, hint, print_json, table
from threadfork_client import Client
from threadfork_protocol.threads import Thread


@click.command("list")
@click.option("--archived", is_flag=True, help="List archived threads instead.")
@click.option("-a", "--all", "both", is_flag=True, help="List archived threads too.")
@click.option("--here", is_flag=True, help="Only threads that work in this folder.")
@click.option("-n", "--limit", metavar="N", type=click.IntRange(1), help="Only the latest N.")
@json_option("an array of threads")
@served
async def list_(
    client: Client, archived: bool, both: bool, here: bool, limit: int | None, as_json: bool
) -> None:
    """List threads, the last changed first.

    A terminal gets short ids. Elsewhere a row is the whole id, the time, the kind and the title,
    with tabs between them.
    """
    found = [
        (thread, shelf)
        for shelf in ((False, True) if both else (archived,))
        for thread in await client.threads(
            archived=shelf, cwd=this_folder() if here else None, limit=limit
        )
    ]
    found = sorted(found, key=lambda each: -each[0].updated_at)[:limit]
    if as_json:
        print_json([thread for thread, _ in found])
    elif found:
        table(("ID", "CHANGED", "KIND", "TITLE"), [_row(*each) for each in found])
    else:
        hint("No archived threads." if archived else "No threads. `threadfork chat` starts one.")


def _row(thread: Thread, archived: bool) -> Sequence[str]:
    kind = "fork" if thread.forked_from_id else "thread"
    if (workspace := thread.workspace_fork) and workspace.status == "active":
        kind = "fork+files"
    kind += ",unconfined" * thread.unconfined
    title = " · ".join(filter(None, (thread.name, clip(thread.preview, limits.CLI_PREVIEW_CELLS))))
    return (
        shown_id(thread.id),
        time_for_people(thread.updated_at),
        kind + ",archived" * archived,
        title,
    )
