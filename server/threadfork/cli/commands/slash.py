"""The slash commands of the chat."""

import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from inspect import unwrap
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import split_arg_string

from threadfork import limits
from threadfork.cli import lookup, permissions
from threadfork.cli.client import settings
from threadfork.cli.commands import plan, try_
from threadfork.cli.commands.blame import ask_author, place_in, show_blame
from threadfork.cli.commands.diff import show_diff
from threadfork.cli.commands.fork import fork_options, list_checkpoints, make_fork, restore_thread
from threadfork.cli.commands.init import list_models
from threadfork.cli.commands.merge import find_workspace, merge_back, review, update_workspace
from threadfork.cli.commands.rewrite import rewrite_options, rewrite_thread
from threadfork.cli.commands.run import (
    model_settings,
    picked_folder,
)
from threadfork.cli.commands.show import list_, show_turns
from threadfork.cli.commands.undo import (
    going_back_options,
    list_operations,
    rewind_thread,
    scope_options,
    undo_in,
)
from threadfork.cli.errors import Failure
from threadfork.cli.ui import transcript
from threadfork.cli.ui.host import HOST
from threadfork.cli.ui.prompts import Approver
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    can_ask,
    clip,
    hint,
    mention,
    note,
    paint,
    say,
    short_id,
    table,
)
from threadfork.history.commands import as_typed
from threadfork_client import WorkspaceChanged
from threadfork_protocol import methods, tools
from threadfork_protocol.workspaces import ThreadMergeParams

if TYPE_CHECKING:
    from threadfork.cli.commands.chat import Chat

Action = Callable[["Chat", str], Awaitable[None]]


@dataclass(frozen=True)
class _Command:
    usage: str  # in brackets if it may be left out
    summary: str
    action: Action


COMMANDS: dict[str, _Command] = {}
_ALIASES = {"exit": "quit", "q": "quit", "?": "help"}
_A_THREADS_OWN = ("model", "model_provider")
_USAGE_CELLS = 26
_KEYS = {
    "@": "Complete the path of a file.",
    "!COMMAND": "Run a command yourself, unconfined. The agent is told its output.",
    "Alt-Enter, or \\ and Enter": "Continue on the next line.",
    "Enter, during a turn": "Steer it. The agent reads your message at its next step.",
    "Esc": "Stop the turn.",
    "Up, Ctrl-R": "Recall an earlier message; search them.",
    "Ctrl-C": "Stop the turn, or clear the line.",
}


async def run_slash_command(chat: "Chat", name: str, rest: str) -> None:
    if not (command := COMMANDS.get(_ALIASES.get(name, name))):
        close = get_close_matches(name, COMMANDS, 1)
        advice = f"did you mean /{close[0]}?" if close else "/help lists the commands"
        raise Failure(f"there is no /{name}; {advice}")
    if bool(rest) != bool(command.usage) and not re.fullmatch(r"\[.*]", command.usage):
        raise Failure(f"/{name} takes {command.usage or 'nothing more'}")
    await command.action(chat, rest)


def _command(name: str, usage: str, summary: str) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        COMMANDS[name] = _Command(usage, summary, action)
        return action

    return register


@click.command(add_help_option=False)
@click.argument("words", nargs=-1)
@fork_options
def _fork_line() -> None:
    """Parses the options of `/fork`."""


@_command("fork", "[NAME] [--at N] [-w]", "Continue in a fork; with -w, one that has a workspace.")
async def _fork(chat: "Chat", rest: str) -> None:
    how = _fork_line.make_context("/fork", rest.split()).params
    name = " ".join(how.pop("words")) or None
    await chat.enter_fork(await make_fork(chat.client, chat.thread, name, flagged=False, **how))


@_command("tree", "", "Show this thread's family of forks.")
async def _tree(chat: "Chat", _: str) -> None:
    say(*transcript.tree_lines(await chat.thread.tree(), chat.thread.id))


@_command("agents", "[stop]", "List this thread's sub-agents, or stop those that still run.")
async def _agents(chat: "Chat", rest: str) -> None:
    if rest not in ("", "stop"):
        raise Failure("/agents takes `stop` or nothing")
    if rest:
        await chat.thread.interrupt()
    if not (found := await chat.thread.sub_agents()):
        note("This thread has no sub-agents. Ask the agent to start some.")
    for each in found:
        is_running = each.status.type == "active"
        say(f"{mention(each)}{paint(' running', 'green') * is_running}")


@_command("switch", "THREAD", "Continue in another thread, by name or id.")
async def _switch(chat: "Chat", rest: str) -> None:
    found = await lookup.find_thread(chat.client, rest)
    thread = await chat.client.thread(found.id, on_approval=Approver().ask)
    # The flags' limits hold for the whole chat, but each thread keeps its own model and folder.
    flags = settings()["config"] or {}
    own = {*_A_THREADS_OWN, *(permissions.SANDBOX_KEYS if chat.sandbox else ())}
    flags = {k: v for k, v in flags.items() if k not in own}
    await thread.resume(**picked_folder(thread) | {"config": flags})
    await chat.move_to(thread)
    await chat.introduce(recap=True)


@_command("new", "[NAME]", "Start a new thread.")
async def _new(chat: "Chat", rest: str) -> None:
    await chat.start_anew(rest or None)
    await chat.introduce()


@_command("list", "[--here]", "List the latest threads. It takes the options of `threadfork list`.")
async def _list(chat: "Chat", rest: str) -> None:
    latest = ["--limit", str(limits.CLI_LISTED_IN_CHAT)]
    how = list_.make_context("/list", [*latest, *rest.split()], help_option_names=[]).params
    assert list_.callback
    await unwrap(list_.callback)(chat.client, **how)


@click.command(add_help_option=False, context_settings={"allow_interspersed_args": False})
@click.argument("words", nargs=-1, required=True, metavar="PROMPT")
@try_.try_options
def _try_line() -> None:
    """Parses the options of `/try`."""


def _parse_try(rest: str) -> tuple[str, dict[str, Any]]:
    """Split `/try` into its prompt and its options. Quotes count only in an option's value."""
    found = list(re.finditer(r"""(?:--[\w-]+=)?(?:"[^"]*"|'[^']*')(?!\S)|\S+""", rest))
    words = [re.sub(r"""(?s)^(--[\w-]+=)?(["'])(.*)\2$""", r"\1\3", each[0]) for each in found]
    how = _try_line.make_context("/try", words).params
    return rest[found[-len(how.pop("words"))].start() :], how


@_command(
    "try",
    "[-n N] [-m MODEL] [--check 'COMMAND'] PROMPT",
    "Run a prompt in several forks, and compare them.",
)
async def _try(chat: "Chat", rest: str) -> None:
    if not (can_ask() or HOST.get()):  # its forks may write, which a piped file must not cause
        raise Failure("/try needs a terminal; use `threadfork try` instead")
    prompt, how = _parse_try(rest)
    try_.check_usage(how)
    if not chat.stored:  # so that the forks have a parent to come back to
        await chat.thread.rename(clip(prompt, limits.CLI_TITLE_CELLS))
    if not chat.has_turns:
        screen().hushed = chat.thread.id  # its forks are meant to start empty
    comparison = await try_.run_tries(chat.client, chat.thread, prompt, **how)
    try_.show(comparison)
    chat.reviewed |= {each.thread_id: each.token for each in comparison.tries}
    if comparison.merge == "merged":
        chat.reviewed.pop(comparison.winner_id or "")
        await chat.thread.read(turns=False)
        hint("This thread now knows what the winner did. `/undo` takes the merge back.")
    elif comparison.tries:
        best = min(comparison.tries, key=lambda each: each.rank)
        merge = f"`/merge {best.name}` takes its changes. " * bool(best.files_changed)
        hint(f"{merge}{chat.way_to(best.name, best.name)} goes on in it.")
    try_.require_success(comparison)


@_command("compare", "", "Show this thread's last /try again.")
async def _compare(chat: "Chat", _: str) -> None:
    try_.show_again(await try_.latest_comparison(chat.client, chat.thread.id, None))


@_command(
    "review",
    "[--base BRANCH | --commit SHA | WHAT]",
    "Review the uncommitted changes, or others. It changes no file.",
)
async def _review(chat: "Chat", rest: str) -> None:
    target: tools.ReviewTarget
    match rest.split():
        case []:
            target = tools.UncommittedChangesTarget()
        case ["--base", branch]:
            target = tools.BaseBranchTarget(branch=branch)
        case ["--commit", sha]:
            target = tools.CommitTarget(sha=sha)
        case [first, *_] if first.startswith("-"):
            raise Failure("/review takes --base BRANCH, --commit SHA, or what to review in words")
        case _:
            target = tools.CustomTarget(instructions=rest)
    await chat.take_turn(partial(chat.thread.review, target))


_command("plan", "[PROMPT]", "Work out a plan before any change. Alone, it switches plan mode.")(
    plan.plan
)
_command("goal", "[OBJECTIVE | resume | clear]", "Work turn after turn until a goal is reached.")(
    plan.goal
)


@_command("ps", "[stop ID | stop all]", "List the background commands, or stop them.")
async def _ps(chat: "Chat", rest: str) -> None:
    params = tools.ThreadBackgroundTerminalsListParams(thread_id=chat.thread.id)
    pages = chat.client.pages(methods.THREAD_BACKGROUND_TERMINALS_LIST, params)
    running = {e.process_id: as_typed(e.command) async for p in pages for e in p.data}
    match rest.split():
        case [] | ["stop", "all"] if not running:
            note("No command runs in the background.")
        case []:
            table(("ID", "COMMAND"), list(running.items()))
            hint("`/ps stop ID` stops one, and `/ps stop all` stops them all.")
        case ["stop", which] if which in (*running, "all"):
            for each in running if which == "all" else [which]:
                stop = tools.ThreadBackgroundTerminalsTerminateParams(
                    thread_id=chat.thread.id, process_id=each
                )
                await chat.client.request(methods.THREAD_BACKGROUND_TERMINALS_TERMINATE, stop)
                note(f"Stopped {clip(running[each], limits.CLI_TITLE_CELLS)}")
        case _:
            raise Failure("/ps takes `stop all`, or `stop` and an ID that it lists")


@_command("name", "NAME", "Name this thread.")
async def _name(chat: "Chat", rest: str) -> None:
    await chat.thread.rename(rest)


@_command("show", "[N]", "Show the numbered turns, or the last N.")
async def _show(chat: "Chat", rest: str) -> None:
    if rest and not (rest.isdecimal() and int(rest)):
        raise Failure("/show takes a number of turns")
    if chat.stored:
        await show_turns(chat.client, chat.thread, int(rest) if rest else None)
    else:
        note("No turns yet.")


@_command("diff", "[N]", "Show what this thread or its workspace changed, or turn N.")
async def _diff(chat: "Chat", rest: str) -> None:
    thread = chat.thread
    if rest:
        show_diff(await thread.changes(await lookup.find_turn(chat.client, thread.id, rest)))
    elif thread.info.workspace_fork or thread.info.shared_workspace:
        changes, chat.reviewed[thread.id] = await review(thread)
        show_diff(changes)
    else:
        show_diff(await thread.changes())


@_command("blame", "FILE[:LINE]", "Show which turn wrote each line of a file.")
async def _blame(chat: "Chat", rest: str) -> None:
    await show_blame(chat.client, *place_in(os.path.join(chat.thread.info.cwd, rest)))


@_command("why", "FILE:LINE [QUESTION]", "Ask the agent that wrote a line about it.")
async def _why(chat: "Chat", rest: str) -> None:
    place, _, question = rest.partition(" ")
    fork = await ask_author(chat.client, os.path.join(chat.thread.info.cwd, place), question)
    hint(f"{chat.way_to(short_id(fork.id), 'this new fork')} asks more.")


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("before", default="-1")  # which looks like an option
@scope_options
@going_back_options
def _rewind_line() -> None:
    """Parses the options of `/rewind`."""


@click.command(add_help_option=False)
@click.argument("which", required=False)
@going_back_options
def _undo_line() -> None:
    """Parses the options of `/undo` and `/redo`."""


@_command(
    "rewind", "[N] [--files]", "Take back the last turn and its changes, or all from turn N on."
)
async def _rewind(chat: "Chat", rest: str) -> None:
    if not chat.stored:
        raise Failure("there is no turn to take back yet")
    how = _rewind_line.make_context("/rewind", rest.split()).params
    await rewind_thread(chat.client, chat.thread, **how)


@click.command(add_help_option=False)
@rewrite_options
def _rewrite_line() -> None:
    """Parses the options of `/rewrite`."""


@_command("rewrite", "[--drop N]", "Drop, squash or pick turns, or redact; continue in the result.")
async def _rewrite(chat: "Chat", rest: str) -> None:
    if not chat.stored:
        raise Failure("there is no turn to rewrite yet")
    words = split_arg_string(rest)
    how, original = _rewrite_line.make_context("/rewrite", words).params, chat.thread
    if how["redact"] and not can_ask():
        raise Failure("--redact needs a terminal here; use `threadfork rewrite`")
    if made := await rewrite_thread(chat.client, original, **how):
        await chat.move_to(await chat.client.thread(made.id, on_approval=Approver().ask))
        await chat.introduce()
        hint(f"You are in the new thread. `/switch {short_id(original.id)}` goes back.")


@_command("undo", "[N]", "Undo the last rewind, restore, merge or update, or operation N.")
async def _undo(chat: "Chat", rest: str) -> None:
    await undo_in(chat.thread, **_undo_line.make_context("/undo", rest.split()).params)


@_command("redo", "[N]", "Do again what the last undo took back, or undo N.")
async def _redo(chat: "Chat", rest: str) -> None:
    await undo_in(
        chat.thread, is_redo=True, **_undo_line.make_context("/redo", rest.split()).params
    )


@_command("operations", "", "List what can be undone.")
async def _operations(chat: "Chat", _: str) -> None:
    await list_operations(chat.thread)


@_command("update", "[THREAD]", "Bring the source's present files into this fork, or another.")
async def _update(chat: "Chat", rest: str) -> None:
    await update_workspace(chat.client, await find_workspace(chat.client, rest or chat.thread.id))


@_command("merge", "[THREAD]", "Bring this fork home, or another: its files and a summary.")
async def _merge(chat: "Chat", rest: str) -> None:
    fork_id = (await lookup.find_owner(chat.client, rest))[0] if rest else chat.thread.id
    asked = partial(ThreadMergeParams, thread_id=fork_id)
    try:
        result = await merge_back(chat.client, asked(expected=chat.reviewed.get(fork_id)))
    except WorkspaceChanged:
        chat.reviewed[fork_id] = (
            await merge_back(chat.client, asked(summary="", dry_run=True))
        ).token
        raise Failure(
            "nothing was merged, because the files changed after you saw them "
            "(repeat the /merge to take those listed above)"
        ) from None
    chat.reviewed.pop(fork_id, None)
    if result.into_thread_id == chat.thread.id:
        await chat.thread.read(turns=False)  # it may have had no turn before
    elif result.into_thread_id:
        way = chat.way_to(short_id(result.into_thread_id), "that thread")
        hint(f"{way} goes on in its parent.")


@_command("compact", "", "Replace the model's context with a summary.")
async def _compact(chat: "Chat", _: str) -> None:
    if not chat.stored:
        raise Failure("there is no turn to compact yet")
    await chat.compact()


@_command("checkpoints", "", "List the compactions. `/fork --checkpoint N` branches there.")
async def _checkpoints(chat: "Chat", _: str) -> None:
    list_checkpoints(await chat.thread.checkpoints() if chat.stored else [])


@_command("restore", "N", "Go back to just before a compaction.")
async def _restore(chat: "Chat", rest: str) -> None:
    await restore_thread(chat.thread, rest, yes=False, as_json=False)


@_command("model", "[[PROVIDER:]NAME]", "List the models, or use another from the next turn on.")
async def _model(chat: "Chat", rest: str) -> None:
    if rest:
        await chat.change(**await model_settings(chat.client, chat.thread.info, rest))
        await chat.introduce()
    else:
        info = chat.thread.info
        chat.models = await list_models(f"{info.model_provider}:{info.model}")
        hint("`/model NAME` changes this thread's model, and Tab completes these names.")


@_command("permissions", "[MODE]", "Choose what the agent may do without asking.")
async def _permissions(chat: "Chat", rest: str) -> None:
    if not can_ask():  # a piped file must not lift the sandbox
        raise Failure("/permissions needs a terminal; pass -s instead")
    if not rest:
        await chat.introduce()
    chosen = await permissions.choose(chat.client, chat.thread, rest)
    await chat.change(config=chosen)
    chat.sandbox = chosen
    screen().edits_allowed.clear()
    mode, info = chosen.get("sandbox_mode"), chat.thread.info
    if mode in ("read-only", "workspace-write") and not (
        info.workspace_fork or info.shared_workspace
    ):
        await permissions.remember(chat.client, info.cwd, mode == "workspace-write")
    await chat.introduce()


@_command("status", "", "Show the model, the sandbox, the folder and the context's size.")
async def _status(chat: "Chat", _: str) -> None:
    await chat.introduce()


@_command("help", "", "Show this.")
async def _help(chat: "Chat", _: str) -> None:
    rows = {f"/{name} {each.usage}": each.summary for name, each in COMMANDS.items()} | _KEYS
    for usage, summary in rows.items():
        gap = "\n" + " " * _USAGE_CELLS if len(usage) > _USAGE_CELLS else ""
        note(f"{paint(usage.ljust(_USAGE_CELLS), 'cyan')}{gap}  {summary}")


@_command("quit", "", "Leave, as Ctrl-D does.")
async def _quit(chat: "Chat", _: str) -> None:
    chat.over = True
