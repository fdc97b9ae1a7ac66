"""`threadfork rename`, `archive`, `unarchive`, `delete` and `repair`."""

import sys

import click

from threadfork.cli.batch import confirm_all, for_each
from threadfork.cli.client import served
from threadfork.cli.commands.removal import tell_what_depends
from threadfork.cli.lookup import find_thread, find_threads, thread_argument, threads_argument
from threadfork.cli.options import json_option, yes_option
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import (
    confirm,
    mention,
    note,
    path_for_people,
    print_json,
    say,
    shown_id,
)
from threadfork_client import Client, ThreadHandle, ThreadHasWriter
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
@threads_argument
@json_option("each thread")
@served
async def archive(client: Client, given: tuple[str, ...], as_json: bool) -> None:
    """Put threads away, with their sub-agents. Their forks and workspaces stay as they are."""

    async def one(thread: ThreadHandle) -> None:
        await thread.archive()
        await _report(thread, "Archived", as_json)

    await for_each(_sub_agents_first(await find_threads(client, given)), one, _name)


@click.command()
@threads_argument
@json_option("each thread")
@served
async def unarchive(client: Client, given: tuple[str, ...], as_json: bool) -> None:
    """Bring threads back from the archive."""

    async def one(thread: ThreadHandle) -> None:
        await thread.unarchive()
        await _report(thread, "Unarchived", as_json)

    await for_each(_sub_agents_first(await find_threads(client, given)), one, _name)


@click.command()
@threads_argument
@yes_option
@json_option("each thread's id")
@served
async def delete(client: Client, given: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Erase threads for good. Their forks keep their history, and their workspaces stay."""

    async def one(thread: ThreadHandle) -> None:
        staying = [each for each in await thread.sub_agents() if each.id not in named]
        try:
            await thread.delete()
        except ThreadHasWriter:  # another server gives it up if it is idle
            await thread.resume()
            await thread.delete()
        if as_json:
            print_json(ThreadScoped(thread_id=thread.id))
        else:
            say(f"Deleted {mention(thread.info)}.")
        if staying:
            ids = " ".join(shown_id(each.id) for each in staying)
            note(f"Its sub-agents stay. To delete them: threadfork delete {ids}")
        if (workspace := thread.info.workspace_fork) and workspace.status == "active":
            note(
                f"Its workspace stays, at {path_for_people(workspace.path)}. "
                f"To remove it: threadfork workspace remove {shown_id(thread.id)}"
            )

    threads = await find_threads(client, given)
    named = {each.id for each in threads}
    for thread in threads if sys.stdin.isatty() and not yes else ():
        if thread.info.workspace_fork:
            await tell_what_depends(client, thread.id)
    confirm_all("Delete {} for good?", list(map(_name, threads)), "thread", yes)
    await for_each(threads, one, _name)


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


def _sub_agents_first(threads: list[ThreadHandle]) -> list[ThreadHandle]:
    """Put each sub-agent before its parent, which would take it along."""
    children = [each for each in threads if each.info.parent_thread_id]
    children.sort(key=lambda each: each.id, reverse=True)
    return children + [each for each in threads if each not in children]


def _name(thread: ThreadHandle) -> str:
    return mention(thread.info)


async def _report(thread: ThreadHandle, done: str, as_json: bool) -> None:
    if as_json:
        print_json(await thread.read(turns=False))
    else:
        say(f"{done} {mention(thread.info)}.")
