"""`threadfork rewind`, `undo`, `redo` and `operations`."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal

import click

from threadfork import limits
from threadfork.cli import lookup
from threadfork.cli.client import served, settings
from threadfork.cli.errors import Conflict, Failure
from threadfork.cli.options import F, json_option, moved_option, yes_option
from threadfork.cli.ui import transcript
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    confirm_anywhere,
    count,
    hint,
    mention,
    note,
    path_for_people,
    print_json,
    say,
    shown_id,
    table,
    time_for_people,
)
from threadfork_client import Client, RewindConflict, ThreadHandle
from threadfork_protocol.operations import GoBackResponse, ThreadOperationUndoResponse

_optional_thread = click.argument(
    "given", metavar="[THREAD]", required=False, shell_complete=lookup.complete_thread
)


def going_back_options(command: F) -> F:
    keep = "Leave the files that conflict as they are, and take back the rest."
    command = click.option("--keep-conflicts", is_flag=True, help=keep)(yes_option(command))
    return click.option("-n", "--dry-run", is_flag=True, help="Only show what would change.")(
        command
    )


def scope_options(command: F) -> F:
    only = {"conversation": "Leave the files as they are.", "files": "Leave the turns as they are."}
    for scope, about in only.items():
        command = click.option(f"--{scope}", f"only_{scope}", is_flag=True, help=about)(command)
    return command


@click.command()
@_optional_thread
@click.option(
    "--before", metavar="N", default="-1", help="A turn's number or id [default: the last]."
)
@scope_options
@going_back_options
@moved_option
@json_option("the outcome")
@served
async def rewind(client: Client, /, given: str | None, before: str, **how: Any) -> None:
    """Take the files and the conversation back to before a turn.

    Only the agent's work is reversed: your own edits and commits stay. It shows what will change
    and asks first, and `threadfork undo` takes it back. On a conflict nothing is changed, and the
    exit code is 3. THREAD defaults to the last one in this folder.
    """
    await rewind_thread(client, await _thread(client, given), before, **how)


async def rewind_thread(
    client: Client,
    thread: ThreadHandle,
    before: str,
    *,
    only_files: bool,
    only_conversation: bool,
    **how: Any,
) -> None:
    if only_files and only_conversation:
        raise click.UsageError("--files cannot be combined with --conversation")
    scope: Literal["both", "files", "conversation"] = (
        "files" if only_files else "conversation" if only_conversation else "both"
    )
    if before.startswith("--"):
        raise click.NoSuchOption(before)
    turn_id = await lookup.find_turn(client, thread.id, before)
    turn = "its last turn" if before == "-1" else f"turn {before}"
    what = f"Rewind {mention(thread.info)} to before {turn}"
    await _go_back(what, partial(thread.rewind, turn_id, scope=scope), **how)


@click.command()
@_optional_thread
@click.option("--operation", metavar="N", help="A number or an id from `threadfork operations`.")
@going_back_options
@moved_option
@json_option("the outcome")
@served
async def undo(client: Client, /, given: str | None, operation: str | None, **how: Any) -> None:
    """Undo the last rewind, revert, restore, merge or update.

    It shows what will change and asks first. Edits that you have made since stay, and later turns
    are kept as a fork. To take back a turn, use `threadfork rewind`. Without THREAD, it is the
    last operation in this folder.
    """
    await undo_in(
        await _thread(client, given, is_redo=None if operation else False), operation, **how
    )


@click.command()
@_optional_thread
@going_back_options
@moved_option
@json_option("the outcome")
@served
async def redo(client: Client, /, given: str | None, **how: Any) -> None:
    """Do again what the last undo took back."""
    await undo_in(await _thread(client, given, is_redo=True), None, is_redo=True, **how)


async def undo_in(
    thread: ThreadHandle, which: str | None, *, is_redo: bool = False, **how: Any
) -> None:
    log = {each.id: each for each in reversed(await thread.operations())}
    if which is not None:
        operation = log[lookup.numbered("operation", which, list(log))]
    elif found := await (thread.next_redo() if is_redo else thread.next_undo()):
        operation = found
    else:
        advice = "" if is_redo else " (`rewind` takes back a turn)"
        raise Failure(f"there is nothing to {'redo' if is_redo else 'undo'}{advice}")
    named = log.get(operation.undoes or "", operation)
    verb, when = "Undo" if named is operation else "Redo", time_for_people(named.created_at)
    what = f"{verb} the {named.kind} in {mention(thread.info)} ({when})"
    await _go_back(what, partial(thread.undo, operation.id), **how)


async def _go_back(
    what: str,
    ask: Callable[..., Awaitable[GoBackResponse]],
    *,
    dry_run: bool,
    keep_conflicts: bool,
    yes: bool,
    as_json: bool = False,
) -> None:
    """Show what a rewind or an undo would change, ask, and then change exactly that."""
    ask = partial(ask, on_conflict="keep" if keep_conflicts else "refuse")
    try:
        result = await ask(dry_run=True)
    except RewindConflict as conflict:
        _show(what, conflict.result, as_json=as_json)
        if as_json:
            print_json(conflict.result)
        raise Conflict(f"{conflict} (--keep-conflicts takes back the rest)") from None
    _show(what, result, as_json=as_json)
    if not dry_run:
        await confirm_anywhere("Go ahead?", yes)
        result = await ask(expected=result.token)
    if as_json:
        print_json(result)
    elif dry_run:
        note("Nothing was changed.")
    elif isinstance(result, ThreadOperationUndoResponse):
        kept = result.kept_thread_id
        note(f"Done. The later turns are kept as the fork {shown_id(kept)}." if kept else "Done.")
    elif not result.operation_id:
        note("There is nothing to take back.")
    else:
        note("Done.")
        hint("`undo` takes this back.")


def _show(what: str, result: GoBackResponse, *, as_json: bool) -> None:
    """Print a preview. With `as_json`, stdout is left to the outcome."""
    facts = [f"{count(result.turns_dropped, 'turn')} dropped"] * bool(result.turns_dropped)
    facts += [f"{count(result.turns_restored, 'turn')} brought back"] * bool(result.turns_restored)
    where = f" in {path_for_people(result.root)}" if result.files and result.root else ""
    facts.append(f"{count(len(result.files), 'file')} changed{where}")
    note(f"{what}: {', '.join(facts)}")
    (note if as_json else say)(*map(transcript.file_line, result.files))
    note(*transcript.conflict_lines(result.conflicts, result.conflict_details))
    for warning in result.warnings:
        screen().warn(warning)


@click.command()
@_optional_thread
@json_option("an array of operations")
@served
async def operations(client: Client, given: str | None, as_json: bool) -> None:
    """List a thread's rewinds, reverts, restores, merges, updates and undos, newest first."""
    thread = await _thread(client, given)
    if as_json:
        print_json(await thread.operations())
    else:
        await list_operations(thread)


async def list_operations(thread: ThreadHandle) -> None:
    log = await thread.operations()
    numbers = {each.id: str(len(log) - place) for place, each in enumerate(log)}
    rows = [
        (
            numbers[each.id],
            shown_id(each.id),
            time_for_people(each.created_at),
            each.kind + (f" of {numbers[each.undoes]}" if each.undoes in numbers else ""),
            "undone" if each.undone else "done",
            ", ".join(file.path for file in each.files[: limits.WORKSPACE_PATHS_NAMED]) or "-",
        )
        for each in log
    ]
    if rows:
        table(("N", "ID", "WHEN", "KIND", "STATE", "FILES"), rows)
    else:
        note("No operations yet.")


async def _thread(
    client: Client, given: str | None, *, is_redo: bool | None = None
) -> ThreadHandle:
    """Find a thread. For an undo or a redo, the default is this folder's with the latest one."""
    thread = await lookup.chosen_thread(client, given, last=given is None)
    assert thread
    if given is None and is_redo is not None:
        latest = ""
        for info in await client.threads(cwd=thread.info.cwd, limit=limits.CLI_CANDIDATES):
            other = await client.thread(info.id)
            found = await (other.next_redo() if is_redo else other.next_undo())
            if found and found.id > latest:  # ids sort by time
                thread, latest = other, found.id
    return await follow_move(thread)


async def follow_move(thread: ThreadHandle) -> ThreadHandle:
    if (cwd := settings().get("cwd")) and cwd != thread.info.cwd:
        await thread.resume(cwd=cwd)
    return thread
