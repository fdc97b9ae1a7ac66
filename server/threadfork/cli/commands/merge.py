"""`threadfork merge` and `workspace`."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from rich.filesize import decimal

from threadfork.cli import lookup
from threadfork.cli.batch import confirm_all, for_each
from threadfork.cli.client import served
from threadfork.cli.commands.removal import leave, tell_what_depends
from threadfork.cli.errors import Conflict, Failure
from threadfork.cli.lookup import thread_argument, threads_argument
from threadfork.cli.options import home_options, json_option, yes_option
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    count,
    hint,
    mention,
    note,
    path_for_people,
    print_json,
    say,
    short_id,
    shown_id,
    table,
    time_for_people,
)
from threadfork_client import (
    Client,
    MergeConflict,
    Refused,
    RequestError,
    ThreadHandle,
    WorkspaceChanged,
)
from threadfork_protocol import methods
from threadfork_protocol.workspaces import (
    ThreadMergeParams,
    ThreadMergeResponse,
    ThreadWorkspace,
    ThreadWorkspaceDiffResponse,
    ThreadWorkspaceRemoveParams,
    ThreadWorkspaceUpdateParams,
)


async def review(fork: ThreadHandle) -> tuple[ThreadWorkspaceDiffResponse, str | None]:
    """Return a fork's diff, and the token that merges just that, if it can be merged at all.

    The token is taken first, so it cannot cover a change that the diff lacks.
    """
    token = None
    with suppress(RequestError):
        try:
            token = (await fork.merge(dry_run=True)).token
        except MergeConflict as conflict:
            token = conflict.result.token
    return await fork.diff(), token


@click.command()
@thread_argument
@click.option("--summary", metavar="TEXT", help="Use this summary, and ask no model for one.")
@click.option("--no-summary", is_flag=True, help="Merge only the files.")
@click.option("--no-files", is_flag=True, help="Merge only the summary.")
@click.option("--into", metavar="THREAD", help="Send the summary alone to this thread.")
@click.option("-n", "--dry-run", is_flag=True, help="Only say what would happen, and give a token.")
@click.option("--expected", metavar="TOKEN", help="Merge what that dry run listed, or nothing.")
@click.option("--again", is_flag=True, help="Also bring back merged work that was since dropped.")
@json_option("the outcome")
@served
async def merge(
    client: Client,
    given: str,
    summary: str | None,
    no_summary: bool,
    no_files: bool,
    into: str | None,
    dry_run: bool,
    expected: str | None,
    again: bool,
    as_json: bool,
) -> None:
    """Bring a fork home: its files, and a summary of what it learned.

    The fork's model writes the summary, which becomes a turn of the parent. If the fork has a
    workspace or shares one, that is merged into the folder that it came from. Your edits since the
    fork are kept, and no commit is made. On a conflict nothing is changed, and the exit code is 3.
    """
    if no_summary and (summary is not None or no_files or into):
        raise click.UsageError(
            "--no-summary cannot be combined with --summary, --no-files or --into"
        )
    params = ThreadMergeParams(
        thread_id=(await lookup.find_owner(client, given))[0],
        into_thread_id=None if into is None else (await lookup.find_thread(client, into)).id,
        summary="" if no_summary else summary,
        files=False if no_files else None,
        dry_run=dry_run,
        expected=expected,
        again=again,
    )
    flags = " --again" * again + " --no-summary" * no_summary
    command = f"threadfork merge {shown_id(params.thread_id)}{flags}"
    try:
        result = await merge_back(client, params, as_json=as_json)
    except WorkspaceChanged:
        raise Failure(
            "nothing was merged, because the files changed after that token was given "
            f"(`{command} --dry-run` lists them as they are now)"
        ) from None
    if dry_run and result.token and not as_json:
        note(f"To merge exactly this: {command} --expected {one_line(result.token)}")
    elif result.summary and result.into_thread_id and not (dry_run or as_json):
        hint(f"To continue: threadfork run -t {shown_id(result.into_thread_id)} PROMPT")


async def merge_back(
    client: Client, params: ThreadMergeParams, *, as_json: bool = False
) -> ThreadMergeResponse:
    """Merge a fork, also the workspace that it only shares, and print the outcome."""
    fork = shown_id(params.thread_id)
    if params.files is None and params.into_thread_id is None:
        params = params.model_copy(update={"files": True})
    screen().status("Merging…")
    try:
        result = await client.request(methods.THREAD_MERGE, params)
    except Refused as refusal:
        message = refusal.message.replace("`intoThreadId`", "`threadfork merge --into`")
        raise type(refusal)(refusal.code, message, refusal.reason) from None
    finally:
        screen().status("")
    for warning in result.warnings:
        screen().warn(warning.replace("`again`", f"`threadfork merge {fork} --again`", 1))
    if as_json:
        print_json(result)
    if result.status == "conflict":
        note(*transcript.conflict_lines(result.conflicts, result.conflict_details))
        way_out = f"`threadfork workspace update {fork}`"
        raise Conflict(f"{MergeConflict(result)} ({way_out} brings them into the fork to resolve)")
    if not as_json:
        await _describe(client, params, result)
    return result


async def _describe(client: Client, params: ThreadMergeParams, result: ThreadMergeResponse) -> None:
    say(*map(transcript.file_line, result.files))
    if result.files:
        into = (await find_workspace(client, params.thread_id)).workspace_fork.source_path
        done = f"{'Would merge' if params.dry_run else 'Merged'} {count(len(result.files), 'file')}"
        note(f"{done} into {path_for_people(into)}.")
    if result.summary and result.into_thread_id:
        parent = mention((await client.thread(result.into_thread_id)).info)
        if params.dry_run:
            note(f"Would add this summary to {parent}:", *transcript.lines_of(result.summary))
        else:
            note(f"Added a summary of the fork's turns to {parent}.")
    elif not result.files:
        note("Nothing to merge.")
    if result.operation_id:
        hint(f"`threadfork undo {shown_id(params.thread_id)}` takes this back.")


@click.group()
@home_options
def workspace() -> None:
    """List, update and remove the files that forks own."""


workspace.add_command(leave)


@workspace.command("list")
@click.option("-a", "--all", "removed", is_flag=True, help="List removed workspaces too.")
@json_option("an array of workspaces")
@served
async def list_workspaces(client: Client, removed: bool, as_json: bool) -> None:
    """List workspaces, also those of archived and deleted threads.

    WORK is `merged` if the source has all of the fork's work now, and `unchanged` if there is
    none. Without a terminal, the path comes before the time, the bytes and the work.
    """
    found = [
        each
        for each in await client.workspaces(details=True)
        if removed or each.workspace_fork.status != "removed"
    ]
    if as_json:
        print_json(found)
    elif found:
        headings = ("THREAD", "STATUS", "NAME", "MADE", "SIZE", "WORK", "PATH")
        table(headings, list(map(_row, found)), whole=True)
    else:
        hint("No workspaces. `threadfork fork --worktree` makes one.")


def _row(owner: ThreadWorkspace) -> Sequence[str]:
    own, details = owner.workspace_fork, owner.details
    assert details
    start = (shown_id(owner.thread_id), own.status, own.name or "-")
    made, work = time_for_people(details.created_at), details.work or "-"
    if sys.stdout.isatty():
        return (*start, made, decimal(details.size_bytes), work, path_for_people(own.path))
    return (*start, own.path, made, str(details.size_bytes), work)


@workspace.command()
@thread_argument
@click.option("-n", "--dry-run", is_flag=True, help="Only say what would happen, and give a token.")
@click.option("--expected", metavar="TOKEN", help="Bring in what that dry run listed, or nothing.")
@json_option("the outcome")
@served
async def update(
    client: Client, given: str, dry_run: bool, expected: str | None, as_json: bool
) -> None:
    """Bring the source's present files into a fork's workspace.

    A conflict is written into the fork's files with git's markers, its agent is told, and the exit
    code is 3. The source is not changed, and `threadfork undo THREAD` takes the update back.
    """
    await update_workspace(
        client,
        await find_workspace(client, given),
        dry_run=dry_run,
        expected=expected,
        as_json=as_json,
    )


async def update_workspace(
    client: Client,
    owner: ThreadWorkspace,
    *,
    dry_run: bool = False,
    expected: str | None = None,
    as_json: bool = False,
) -> None:
    params = ThreadWorkspaceUpdateParams(
        thread_id=owner.thread_id, dry_run=dry_run, expected=expected
    )
    result = await client.request(methods.THREAD_WORKSPACE_UPDATE, params)
    for warning in result.warnings:
        screen().warn(warning)
    if as_json:
        print_json(result)
    else:
        say(*map(transcript.file_line, result.files))
        note(*transcript.conflict_lines(result.conflicts, result.conflict_details))
        done = f"{'Would update' if dry_run else 'Updated'} {count(len(result.files), 'file')}"
        where = path_for_people(owner.workspace_fork.path)
        note(f"{done} in {where}." if result.files else "Nothing to bring in.")
        if dry_run and result.files:
            hint(f"To bring in exactly this, pass --expected {one_line(result.token)}")
    if result.conflicts:
        ask = f'threadfork run -t {shown_id(owner.thread_id)} "resolve the conflicts"'
        left = f"{'would conflict' if dry_run else 'conflicts'}: {', '.join(result.conflicts)}"
        raise Conflict(left if dry_run else f"{left} (edit them there, or `{ask}`, then merge)")


@workspace.command()
@threads_argument
@click.option(
    "-f",
    "--force",
    is_flag=True,
    help="Set unmerged work aside, stop background commands there, and override git's lock.",
)
@click.option(
    "--discard", is_flag=True, help="Erase what is set aside, now or by an earlier removal."
)
@yes_option
@json_option("each workspace")
@served
async def remove(
    client: Client, given: tuple[str, ...], force: bool, discard: bool, yes: bool, as_json: bool
) -> None:
    """Remove forks' workspaces. Their threads can go on after a `workspace leave`.

    Ignored files are set aside, except installed dependencies and caches.
    """
    found = [await find_workspace(client, each) for each in given]
    for each in found:
        if (owner_id := each.workspace_fork.id) != each.thread_id:
            shares = f"thread {short_id(each.thread_id)} only shares the workspace"
            raise Failure(f"{shares} of thread {short_id(owner_id)}; name that one to remove it")
    await _remove_all(client, found, force=force, discard=discard, yes=yes, as_json=as_json)


@workspace.command()
@click.option("--unchanged", is_flag=True, help="Also remove those in which nothing was changed.")
@click.option("-n", "--dry-run", is_flag=True, help="Only say what would be removed.")
@yes_option
@json_option("each workspace")
@served
async def prune(client: Client, unchanged: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Remove every workspace whose work is merged.

    Each is checked again as it is removed, and nothing is forced. The one that you stand in stays.
    """
    chosen, staying = [], Counter[str]()
    for each in await client.workspaces(details=True):
        work = each.details and each.details.work
        if work != "merged" and not (work == "unchanged" and unchanged):
            staying[work or "not comparable"] += each.workspace_fork.status != "removed"
        elif _holds_this_folder(each.workspace_fork.path):
            staying["that you stand in"] += 1
        else:
            chosen.append(each)
    if kinds := [f"{number:,} {kind}" for kind, number in staying.items() if number]:
        note(f"Keeping {', '.join(kinds)}.")
    if not chosen:
        note("Nothing to prune.")
    elif not dry_run:
        await _remove_all(client, chosen, force=False, discard=False, yes=yes, as_json=as_json)
    for each in chosen if dry_run else ():
        if as_json:
            print_json(each)
        else:
            say(f"Would remove {path_for_people(each.workspace_fork.path)}.")


def _holds_this_folder(path: str) -> bool:
    with suppress(OSError):
        return Path.cwd().is_relative_to(path)
    return False


async def _remove_all(
    client: Client,
    owners: Sequence[ThreadWorkspace],
    *,
    force: bool,
    discard: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Ask once, and remove the newest first, since a fork may depend on an older workspace."""
    ordered = [each for _, each in sorted({o.thread_id: o for o in owners}.items(), reverse=True)]
    paths = [path_for_people(each.workspace_fork.path) for each in ordered]
    for each in ordered if sys.stdin.isatty() and not yes else ():
        await tell_what_depends(client, each.thread_id)
    question = f"Remove {{}}{', with any unmerged work' * force}{', and keep nothing' * discard}?"
    confirm_all(question, paths, "workspace", yes)
    act = partial(_remove, client, force=force, discard=discard, as_json=as_json)
    await for_each(ordered, act, lambda each: one_line(each.workspace_fork.name or each.thread_id))


async def _remove(
    client: Client, owner: ThreadWorkspace, *, force: bool, discard: bool, as_json: bool
) -> None:
    thread_id, path = owner.thread_id, owner.workspace_fork.path
    params = ThreadWorkspaceRemoveParams(
        thread_id=thread_id, confirm_path=path, force=force, discard=discard
    )
    try:
        result = await client.request(methods.THREAD_WORKSPACE_REMOVE, params)
    except Refused as refusal:
        message = refusal.message.replace("`force`", "--force")
        raise Refused(refusal.code, message, refusal.reason) from None
    if as_json:
        print_json(result)
        return
    kept = f"; {one_line(result.recovery)}" if result.recovery else "."
    say(f"Removed {path_for_people(path)}{kept}")


async def find_workspace(client: Client, given: str) -> ThreadWorkspace:
    thread_id, owner = await lookup.find_owner(client, given)
    if owner is None:
        raise Failure(
            f"thread {short_id(thread_id)} has no workspace of its own "
            "(`threadfork fork --worktree` makes a fork that has one)"
        )
    return owner
