"""`threadfork push` and `threadfork pull`."""

import os
from functools import partial

import click

from threadfork import limits
from threadfork.cli import lookup
from threadfork.cli.client import served, this_folder
from threadfork.cli.errors import Failure
from threadfork.cli.lookup import thread_argument
from threadfork.cli.options import json_option
from threadfork.cli.text import one_line, plain
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    can_ask,
    confirm,
    count,
    hint,
    mention,
    note,
    own_name,
    path_for_people,
    print_json,
    say,
    short_id,
    shown_id,
    table,
    time_for_people,
    yes_or_no,
)
from threadfork_client import Client, Refused
from threadfork_protocol.remotes import RemoteThread, ThreadPullResponse, ThreadPushResponse

_PULLED = {
    "pulled": "Pulled",
    "updated": "Updated",
    "unchanged": "Nothing is new in",
    "diverged": "Both sides went on, so the remote's turns are in the fork",
}


def _as_remote(given: str | None) -> str | None:
    """A path counts from the current folder. A bare word may be a remote's name, so it stays."""
    return os.path.abspath(given) if given and "/" in given and os.path.exists(given) else given


@click.command()
@thread_argument
@click.argument("remote", required=False)
@click.option("--no-files", is_flag=True, help="Leave out the files of its turns.")
@click.option("-n", "--dry-run", is_flag=True, help="List what would go, and send nothing.")
@click.option("--redact", is_flag=True, help="If it holds secrets, push a copy without them.")
@click.option("--allow-secrets", is_flag=True, help="Push what seems to be a secret too.")
@click.option("--branch", is_flag=True, help="Push it as a branch, if the host takes no other ref.")
@click.option("--delete", is_flag=True, help="Take the thread off the remote.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option("what went")
@served
async def push(
    client: Client,
    given: str,
    remote: str | None,
    no_files: bool,
    dry_run: bool,
    redact: bool,
    allow_secrets: bool,
    branch: bool,
    delete: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Send a thread, its history and its turns' files to a git remote.

    REMOTE is a git URL, a path, or the name of one of the project's remotes. Whoever can read it
    can read the thread, so the first push there shows what will go, and asks.
    """
    remote = _as_remote(remote)
    if delete:
        if dry_run:
            raise click.UsageError("--dry-run cannot be combined with --delete")
        await _delete(client, given, remote, yes)
        return
    thread = await lookup.find_thread(client, given)
    send = partial(
        thread.push, remote, files=not no_files, allow_secrets=allow_secrets, branch=branch
    )
    try:
        result = await send(dry_run=True, redact=redact) if dry_run or not yes else None
    except Refused as refusal:
        if refusal.reason != "secret-found" or dry_run or not can_ask():
            raise
        note(plain(refusal.message.rpartition("\n")[0]))
        if not (redact := yes_or_no("Push a copy of the thread in which they are redacted?")):
            raise Failure("nothing was pushed") from None
        result = await send(dry_run=True, redact=True)
    if not (result and dry_run):
        if result and result.first_push and result.status != "unchanged":
            _agree(result)
        result = await send(redact=redact)
        if result.status == "pushed" and result.thread_id != thread.id:
            await lookup.rename_copy(client, await client.thread(result.thread_id))
    if as_json:
        print_json(result)
        return
    for warning in result.warnings:
        screen().warn(warning)
    say(*_listing(result, None) if dry_run else [_outcome(result, thread.id)])


def _agree(preview: ThreadPushResponse) -> None:
    note(*_listing(preview, limits.WORKSPACE_PATHS_NAMED))
    note("Whoever can read that remote can read all of this, with the commands' output.")
    if not can_ask():
        raise Failure("this is the first push to that remote, so it needs --yes")
    confirm("Push?", yes=False)


def _listing(preview: ThreadPushResponse, most_tracked: int | None) -> list[str]:
    """Say what a push would send. Every untracked file is named, since nobody has reviewed it."""
    if preview.status == "unchanged":
        return [_outcome(preview, preview.thread_id)]
    untracked = set(preview.untracked)
    tracked = [path for path in preview.paths if path not in untracked]
    shown = tracked[:most_tracked]
    what = f"{count(preview.turn_count, 'turn')} and {count(len(preview.paths), 'file')}"
    return [
        f"To {one_line(preview.url)}: {what}" + ", as a fork" * (preview.status == "diverged"),
        *(f"  {one_line(path)}" for path in shown),
        *[f"  and {count(len(tracked) - len(shown), 'more tracked file')}"] * (tracked != shown),
        *(f"  {one_line(path)} (untracked)" for path in preview.untracked),
    ]


def _outcome(result: ThreadPushResponse, local_id: str) -> str:
    url, there = one_line(result.url), shown_id(result.thread_id)
    if result.status == "unchanged":
        return f"{url} has all of thread {there}."
    if result.status == "diverged":
        return f"The thread went on at {url} too, so yours is there as the fork {there}."
    whose = "thread" if result.thread_id == local_id else "the redacted copy"
    return f"Pushed {count(result.turn_count, 'turn')} of {whose} {there} to {url}."


async def _delete(client: Client, given: str, remote: str | None, yes: bool) -> None:
    found = _one_of((await client.remote_threads(remote, this_folder())).data, given)
    confirm(f"Take thread {short_id(found.id)} off the remote?", yes)
    await client.delete_remote_thread(found.id, remote, this_folder())
    say(f"Took thread {shown_id(found.id)} off the remote.")
    hint("Its forks there keep what they inherit, and the host may keep the rest for a while.")


def _one_of(threads: list[RemoteThread], given: str) -> RemoteThread:
    word = given.lower()
    named = [each for each in threads if given in (each.id, each.name, own_name(each.name))]
    found = named or [e for e in threads if word and (e.id.startswith(word) or e.id.endswith(word))]
    if len(found) != 1:
        fault = f"{len(found)} threads" if found else "no thread"
        raise Failure(f"the remote has {fault} like {given!r}; `threadfork pull REMOTE` lists them")
    return found[0]


@click.command()
@click.argument("remote", required=False)
@click.argument("given", metavar="[THREAD]", required=False)
@json_option("the remote's threads, or the pulled one")
@served
async def pull(client: Client, remote: str | None, given: str | None, as_json: bool) -> None:
    """List the threads on a git remote, or fetch one into the project in this folder.

    Your own files do not change. Those that you lack arrive in a workspace of the thread's.
    With `remote.default` set, REMOTE may be left out, or be - before a THREAD.
    """
    remote, here = None if remote == "-" else _as_remote(remote), this_folder()
    listed = await client.remote_threads(remote, here)
    result = await client.pull(_one_of(listed.data, given).id, remote, here) if given else None
    if as_json:
        print_json(result or listed)
        return
    for warning in (result or listed).warnings:
        screen().warn(warning)
    if result:
        _show_pulled(result)
    else:
        _list(listed.data)


def _show_pulled(result: ThreadPullResponse) -> None:
    thread = result.thread
    say(f"{_PULLED[result.status]} {mention(thread)}.")
    if (own := thread.workspace_fork) and own.status == "active":
        say(f"Its files are in {path_for_people(own.path)}")
        hint(f"To see them: threadfork diff {short_id(thread.id)}")
    hint(f"To continue: threadfork chat -t {short_id(thread.id)}")


def _list(threads: list[RemoteThread]) -> None:
    if not threads:
        note("The remote has no threads. `threadfork push THREAD REMOTE` sends one.")
        return
    rows = [
        (
            shown_id(each.id),
            time_for_people(each.updated_at),
            str(each.turn_count),
            each.name or each.preview,
        )
        for each in threads
    ]
    table(("ID", "UPDATED", "TURNS", "THREAD"), rows)
    hint("To fetch one: threadfork pull REMOTE THREAD")
