"""`threadfork rename`, `archive`, `unarchive`, `delete` and `repair`."""

import click

from threadfork.cli.client import served
from threadfork.cli.lookup import find_thread, thread_argument
from threadfork.cli.options import json_option, yes_option
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import confirm, hint, mention, note, print_json, say, short_id
from threadfork_client import Client, ThreadHandle
from threadfork_protocol.threads import ThreadScoped


@click.command()
@thread_argument
@click.argument("name")
@json_option("the thread")
@served
async def rename(client: Client, given: str, name: str, as_json: bool) -> None:
    """Give a thread a name, which commands take in place of its id."""
    thread = await find_thread(client, given)
    await thread.rename(name)
    await _report(thread, "Named", as_json)


@click.command()
@thread_argument
@json_option("the thread")
@served
async def archive(client: Client, given: str, as_json: bool) -> None:
    """Put a thread away. Its forks and its workspace stay as they are."""
    thread = await find_thread(client, given)
    await thread.archive()
    await _report(thread, "Archived", as_json)


@click.command()
@thread_argument
@json_option("the thread")
@served
async def unarchive(client: Client, given: str, as_json: bool) -> None:
    """Bring a thread back from the archive."""
    thread = await find_thread(client, given)
    await thread.unarchive()
    await _report(thread, "Unarchived", as_json)


@click.command()
@thread_argument
@yes_option
@json_option("the thread's id")
@served
async def delete(client: Client, given: str, yes: bool, as_json: bool) -> None:
    """Erase a thread for good. Its forks keep their history."""
    thread = await find_thread(client, given)
    confirm(f"Delete {mention(thread.info)} for good?", yes)
    await thread.delete()
    if as_json:
        print_json(ThreadScoped(thread_id=thread.id))
        return
    say(f"Deleted {mention(thread.info)}.")
    if (workspace := thread.info.workspace_fork) and workspace.status == "active":
        hint(
            f"Its workspace stays. To remove it: threadfork workspace remove {short_id(thread.id)}"
        )


@click.command()
@thread_argument
@yes_option
@json_option("the thread")
@served
async def repair(client: Client, given: str, yes: bool, as_json: bool) -> None:
    """Accept the loss of part of a thread's history, so that it takes turns again.

    If the missing file can be put back, do that instead.
    """
    thread = await find_thread(client, given)
    if not (gaps := (await thread.read()).history_gaps):
        await _report(thread, "Nothing is missing from", as_json)
        return
    note(*(one_line(gap.message) for gap in gaps))
    confirm(f"Let {mention(thread.info)} continue without it?", yes)
    await thread.repair()
    await _report(thread, "Repaired", as_json)


async def _report(thread: ThreadHandle, done: str, as_json: bool) -> None:
    if as_json:
        print_json(await thread.read(turns=False))
    else:
        say(f"{done} {mention(thread.info)}.")
