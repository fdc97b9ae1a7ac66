"""`threadfork fork`, `checkpoints` and `restore`."""

from typing import Any, Literal

import click

from threadfork import limits
from threadfork.cli import lookup
from threadfork.cli.client import served, settings
from threadfork.cli.commands.run import warn_if_unconfined
from threadfork.cli.lookup import thread_argument
from threadfork.cli.options import F, agent_flags, json_option, yes_option
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    can_ask,
    confirm,
    hint,
    mention,
    note,
    own_name,
    path_for_people,
    pick,
    print_json,
    say,
    short_id,
    shown_id,
    table,
    time_for_people,
)
from threadfork_client import Client, Settings, ThreadHandle
from threadfork_protocol.checkpoints import Checkpoint


def fork_options(command: F) -> F:
    for option in (
        click.option(
            "--on-too-large",
            type=click.Choice(["compact", "isolate", "refuse"]),
            help="If the history is too large for the model [default: compact].",
        ),
        click.option(
            "--files",
            type=click.Choice(["turn", "current", "head"]),
            help="Which files it gets [default: those of the turn if one is named, else current].",
        ),
        click.option("--copy", is_flag=True, help="Give it a workspace, as a plain copy."),
        click.option(
            "-w",
            "--worktree",
            is_flag=True,
            help="Give it a workspace: a worktree, or outside git a copy.",
        ),
        click.option("--checkpoint", metavar="N", help="Fork just before this compaction."),
        click.option("--before", metavar="TURN", help="The first turn not to inherit."),
        click.option("--at", metavar="TURN", help="The last turn to inherit [default: the last]."),
    ):
        command = option(command)
    return command


@click.command()
@thread_argument
@click.option("-n", "--name", help="The fork's name [default: its parent's, with a number].")
@fork_options
@json_option("the fork")
@agent_flags
@served
async def fork(client: Client, /, given: str, name: str | None, as_json: bool, **how: Any) -> None:
    """Branch a thread, with a workspace if you like, and print the fork's id.

    A TURN or a checkpoint is its number, as `show` and `checkpoints` give it, or its id.
    -1 is the last.

    \b
    threadfork fork build --name plan-b --worktree
    threadfork fork build --at 4 --worktree    # the talk and the files, as after turn 4
    """
    child = await make_fork(client, await lookup.find_thread(client, given), name, **how)
    warn_if_unconfined(child)
    if as_json:
        print_json(child.info)
        return
    say(child.id)
    if child.info.workspace_fork:
        hint(f"Its files are in {path_for_people(child.info.cwd)}")
    hint(f"To continue in it: threadfork chat -t {short_id(child.id)}")


async def make_fork(
    client: Client,
    parent: ThreadHandle,
    name: str | None,
    *,
    at: str | None,
    before: str | None,
    checkpoint: str | None,
    worktree: bool,
    copy: bool,
    files: Literal["turn", "current", "head"] | None,
    on_too_large: Literal["compact", "isolate", "refuse"] | None,
    flagged: bool = True,
) -> ThreadHandle:
    if sum(cut is not None for cut in (at, before, checkpoint)) > 1:
        raise click.UsageError("give only one of --at, --before and --checkpoint")
    if worktree and copy:
        raise click.UsageError("--worktree cannot be combined with --copy")
    name = (name or "").strip() or None
    if name is None and (taken := own_name(parent.info.name)):  # or two would share it
        name = await lookup.next_name(client, taken)
    chosen: Settings = settings() if flagged else {}
    point = None if checkpoint is None else await lookup.find_checkpoint(parent, checkpoint)
    if point and not (on_too_large or "model" in (chosen.get("config") or {})):
        chosen["model"] = await _larger_model(parent, point)
    child = await parent.fork(
        name,
        at=None if at is None else await lookup.find_turn(client, parent.id, at),
        before=None if before is None else await lookup.find_turn(client, parent.id, before),
        checkpoint=point.id if point else None,
        workspace="copy" if copy else worktree,
        files=files,
        on_too_large=on_too_large,
        **chosen,
    )
    for warning in child.warnings:
        screen().warn(warning)
    return child


async def _larger_model(
    thread: ThreadHandle, checkpoint: Checkpoint, *, asks: bool = True
) -> str | None:
    """If the context at a checkpoint does not fit, say so, and offer models that it fits."""
    fit = await thread.checkpoint_fit(checkpoint.id)
    if fit.fits:
        return None
    screen().warn(
        f"The context there is {checkpoint.tokens_before:,} tokens, and `{fit.model}` takes "
        f"{fit.context_window:,}. Without a larger model it is compacted again."
    )
    names = [each.model for each in fit.larger_models[: limits.CLI_CANDIDATES]]
    if not (names and asks and can_ask()):
        note(*(f"It fits {one_line(name)}." for name in names))
        return None
    choices = [*names, fit.model]
    note(*(f"  {number}. {one_line(name)}" for number, name in enumerate(choices, 1)))
    return pick("Go on with which model?", choices)


@click.command()
@thread_argument
@click.argument("which", metavar="[N]", required=False)
@json_option("the checkpoints, or that one,")
@served
async def checkpoints(client: Client, given: str, which: str | None, as_json: bool) -> None:
    """List a thread's compactions, or print the summary of one.

    Each is a point to go back to, with all that the model knew just before it.

    \b
    threadfork fork THREAD --checkpoint N    branches from there
    threadfork restore THREAD N              takes the thread itself back
    """
    thread = await lookup.find_thread(client, given)
    if which is not None:
        checkpoint = await lookup.find_checkpoint(thread, which)
        if as_json:
            print_json(checkpoint)
        else:
            say(*transcript.lines_of(checkpoint.summary))
    elif as_json:
        print_json(await thread.checkpoints())
    else:
        list_checkpoints(await thread.checkpoints())


def list_checkpoints(found: list[Checkpoint]) -> None:
    if not found:
        note("No checkpoints: the thread has not been compacted.")
        return
    rows = [
        (
            str(len(found) - place),
            shown_id(each.id),
            time_for_people(each.created_at),
            each.reason,
            f"{each.tokens_before:,} -> {each.tokens_after:,}",
            each.summary,
        )
        for place, each in enumerate(found)
    ]
    table(("N", "ID", "TAKEN", "REASON", "TOKENS", "SUMMARY"), rows)


@click.command()
@thread_argument
@click.argument("which", metavar="N")
@yes_option
@json_option("the thread and the kept fork's id")
@served
async def restore(client: Client, given: str, which: str, yes: bool, as_json: bool) -> None:
    """Take a thread back to just before a compaction.

    N is a number or an id from `threadfork checkpoints`. What came later is kept as a fork.
    No file is changed.
    """
    await restore_thread(await lookup.find_thread(client, given), which, yes, as_json)


async def restore_thread(thread: ThreadHandle, which: str, yes: bool, as_json: bool) -> None:
    checkpoint, named = await lookup.find_checkpoint(thread, which), mention(thread.info)
    model = await _larger_model(thread, checkpoint, asks=not yes)
    confirm(f"Take {named} back, and keep its later turns as a fork?", yes)
    result = await thread.restore(checkpoint.id)
    if model:
        await thread.resume(model=model)
    if as_json:
        print_json(result)
    else:
        kept = shown_id(result.kept_thread_id)
        say(f"Restored {named}. What came later is kept as the fork {kept}.")
