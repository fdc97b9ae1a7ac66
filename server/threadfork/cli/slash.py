"""The commands of a chat."""

from collections.abc import Awaitable, Callable
from difflib import get_close_matches

import click

from threadfork.cli import forking, merging, naming, running, transcript
from threadfork.cli.approving import Approver
from threadfork.cli.conversation import Conversation
from threadfork.cli.failures import Failure
from threadfork.cli.models import model_settings
from threadfork.cli.reading import show_turns
from threadfork.cli.serving import settings
from threadfork.cli.terminal import hint, note, paint, say
from threadfork.values import frozen

Action = Callable[[Conversation, str], Awaitable[None]]


@frozen
class _Command:
    usage: str  # in brackets if it may be left out
    summary: str
    action: Action


COMMANDS: dict[str, _Command] = {}
_ALIASES = {"exit": "quit", "q": "quit", "?": "help"}
_A_THREADS_OWN = ("model", "model_provider")
_KEYS = {
    "!COMMAND": "Run a command yourself, unconfined. The agent is told its output.",
    "\\ at a line's end": "Go on in a new line.",
    "Ctrl-C": "Stop the turn, or clear the line.",
}


async def obey(talk: Conversation, name: str, rest: str) -> None:
    if not (command := COMMANDS.get(_ALIASES.get(name, name))):
        close = get_close_matches(name, COMMANDS, 1)
        advice = f"did you mean /{close[0]}?" if close else "/help lists the commands"
        raise Failure(f"there is no /{name}; {advice}")
    if bool(rest) != bool(command.usage) and not command.usage.startswith("["):
        raise Failure(f"/{name} takes {command.usage or 'nothing more'}")
    await command.action(talk, rest)


def _command(name: str, usage: str, summary: str) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        COMMANDS[name] = _Command(usage, summary, action)
        return action

    return register


@click.command(add_help_option=False)
@click.argument("words", nargs=-1)
@forking.fork_options
def _fork_line() -> None:
    """Only parses."""


@_command("fork", "[NAME] [--at N] [-w]", "Go on in a fork; with -w, one that has its own files.")
async def _fork(talk: Conversation, rest: str) -> None:
    how = _fork_line.make_context("/fork", rest.split()).params
    name, parent = " ".join(how.pop("words")) or None, talk.thread
    can_return = talk.stored
    await talk.move_to(await forking.make_fork(talk.client, parent, name, flagged=False, **how))
    await talk.introduce()
    if can_return:
        hint(f"You are in the fork. `/switch {naming.short(parent.id)}` goes back.")


@_command("tree", "", "Show this thread's family of forks.")
async def _tree(talk: Conversation, _: str) -> None:
    say(*transcript.tree_lines(await talk.thread.tree(), talk.thread.id))


@_command("switch", "THREAD", "Go on in another thread, by name or id.")
async def _switch(talk: Conversation, rest: str) -> None:
    found = await naming.find_thread(talk.client, rest)
    thread = await talk.client.thread(found.id, on_approval=Approver().ask)
    # The flags' limits hold for the whole chat, but each thread keeps its own model and folder.
    flags = settings()["config"] or {}
    limits = {k: v for k, v in flags.items() if k not in _A_THREADS_OWN}
    await thread.resume(**running.picked_folder(thread) | {"config": limits})
    await talk.move_to(thread)
    await talk.introduce(recap=True)


@_command("new", "[NAME]", "Start a new thread.")
async def _new(talk: Conversation, rest: str) -> None:
    await talk.move_to(await running.open_thread(talk.client, None, rest or None))
    await talk.introduce()


@_command("name", "NAME", "Name this thread.")
async def _name(talk: Conversation, rest: str) -> None:
    await talk.thread.rename(rest)


@_command("show", "[N]", "Show the numbered turns, or the last N.")
async def _show(talk: Conversation, rest: str) -> None:
    if rest and not (rest.isdecimal() and int(rest)):
        raise Failure("/show takes a number of turns")
    if talk.stored:
        await show_turns(talk.client, talk.thread, int(rest) if rest else None)
    else:
        note("No turns yet.")


@_command("diff", "", "Show what changed in this fork's own files.")
async def _diff(talk: Conversation, _: str) -> None:
    merging.show_diff(await talk.thread.diff())


@_command("merge", "[THREAD]", "Merge this fork's files back, or another's.")
async def _merge(talk: Conversation, rest: str) -> None:
    await merging.merge_back(talk.client, rest or talk.thread.id, dry_run=False, as_json=False)


@_command("compact", "", "Replace the model's context with a summary.")
async def _compact(talk: Conversation, _: str) -> None:
    await talk.compact()


@_command("checkpoints", "", "List the compactions. `/fork --checkpoint N` branches there.")
async def _checkpoints(talk: Conversation, _: str) -> None:
    forking.list_checkpoints(await talk.thread.checkpoints() if talk.stored else [])


@_command("restore", "N", "Go back to just before a compaction.")
async def _restore(talk: Conversation, rest: str) -> None:
    await forking.restore_thread(talk.thread, rest, yes=False, as_json=False)


@_command("model", "[PROVIDER:]NAME", "Use another model from the next turn on.")
async def _model(talk: Conversation, rest: str) -> None:
    if rest:
        await talk.change(**await model_settings(talk.client, talk.thread.info, rest))
    await talk.introduce()


@_command("status", "", "Show the model, the sandbox, the folder and the context's size.")
async def _status(talk: Conversation, _: str) -> None:
    await talk.introduce()


@_command("help", "", "Show this.")
async def _help(talk: Conversation, _: str) -> None:
    rows = {f"/{name} {each.usage}": each.summary for name, each in COMMANDS.items()} | _KEYS
    size = max(map(len, rows))
    note(*(f"{paint(usage.ljust(size), 'cyan')}  {summary}" for usage, summary in rows.items()))


@_command("quit", "", "Leave, as Ctrl-D does.")
async def _quit(talk: Conversation, _: str) -> None:
    talk.over = True
