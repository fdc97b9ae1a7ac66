"""`threadfork chat`: its loop, its state and its slash commands."""

import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Unpack

import click
from pydantic.alias_generators import to_snake

from threadfork import limits
from threadfork.cli import lookup
from threadfork.cli.client import failure_of, served, settings
from threadfork.cli.commands.diff import show_diff
from threadfork.cli.commands.fork import fork_options, list_checkpoints, make_fork, restore_thread
from threadfork.cli.commands.merge import find_workspace, merge_back, review, update_workspace
from threadfork.cli.commands.run import (
    model_settings,
    open_thread,
    picked_folder,
    thread_options,
    with_images,
)
from threadfork.cli.commands.show import show_turns
from threadfork.cli.commands.undo import (
    going_back_options,
    list_operations,
    rewind_thread,
    scope_options,
    undo_in,
)
from threadfork.cli.errors import FAILED, Failure
from threadfork.cli.options import agent_flags
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.progress import TurnView, follow
from threadfork.cli.ui.prompts import Approver, echoing, piped_lines
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    can_ask,
    clip,
    ctrl_c_raises,
    hint,
    mention,
    note,
    own_name,
    paint,
    path_for_people,
    say,
    short_id,
)
from threadfork_client import (
    Client,
    RequestError,
    ServerClosed,
    Settings,
    ThreadforkError,
    ThreadHandle,
    TurnFailed,
    TurnHandle,
    WorkspaceChanged,
)

_COMMAND = re.compile(r"/([a-z?]+)(?:\s+(.*))?", re.DOTALL)  # not a path, such as /etc/hosts
_SHELL = re.compile(r"!(?!\[).+")  # one line, and not an image in Markdown
_LABEL_CELLS = 24


class Chat:
    """The state of a chat: the thread that it is in."""

    def __init__(self, client: Client, thread: ThreadHandle) -> None:
        self.client = client
        self.thread = thread
        self.over = False
        self.reviewed: dict[str, str | None] = {}  # by thread: the token of what was last shown
        self._has_turns = False
        self._first = True

    @property
    def label(self) -> str:
        info = self.thread.info
        unnamed = short_id(info.id) if info.forked_from_id else ""
        return clip(own_name(info.name) or unnamed, _LABEL_CELLS)

    @property
    def stored(self) -> bool:
        """Whether the thread has a file. A new one has none until it has a turn or a name."""
        info = self.thread.info
        return self._has_turns or bool(info.preview or info.name or info.forked_from_id)

    @property
    def context(self) -> str | None:
        if not (usage := screen().usage.get(self.thread.id)):
            return None
        window = usage.model_context_window
        tokens = f"{usage.last.total_tokens:,}{f' of {window:,}' if window else ''} tokens"
        return ", ".join(filter(None, (tokens, screen().cost(self.thread.id))))

    async def relatives(self) -> list[str]:
        """The names and short ids of this family's threads, for Tab to complete."""
        try:
            family = [node for node in await self.thread.tree() if not node.deleted]
        except RequestError:
            return []
        names = (one_line(own_name(node.name) or "") for node in family)
        return sorted({*filter(None, names), *(short_id(node.id) for node in family)})

    async def introduce(self, *, recap: bool = False) -> None:
        info, opened = self.thread.info, self.thread.opened
        if recap:
            await show_turns(self.client, self.thread, limits.CLI_RECAP_TURNS)
            note("")
        facts = [one_line(info.model or "no model")]
        facts += [to_snake(opened.sandbox.type).replace("_", "-")] if opened else []
        facts += [paint("unconfined", "red")] if info.unconfined else []
        facts += [path_for_people(info.cwd), *([self.context] if self.context else [])]
        note(f"{mention(info)} · {' · '.join(facts)}")

    async def move_to(self, thread: ThreadHandle) -> None:
        """Continue in another thread. The old one is released, so that an editor can open it."""
        if thread.id != self.thread.id:
            await self.thread.release()
            self._has_turns = False
        self.thread = thread

    async def change(self, **settings: Unpack[Settings]) -> None:
        if self.stored:
            await self.thread.resume(**settings)
        else:  # which cannot be resumed, and has nothing to lose
            await self.move_to(await open_thread(self.client, None, **settings))

    async def send(self, text: str) -> None:
        prompt, self._first = with_images(text) if self._first else text, False
        await self._take_turn(partial(self.thread.send, prompt))

    async def shell(self, command: str) -> None:
        await self._take_turn(partial(self.thread.shell, command))

    async def compact(self) -> None:
        await self._take_turn(self.thread.compact)
        if taken := await self.thread.checkpoints():
            note(f"Compacted from {taken[0].tokens_before:,} to {taken[0].tokens_after:,} tokens.")
            hint(f"`/fork --checkpoint {len(taken)}` branches from just before this.")

    async def _take_turn(self, begin: Callable[[], Awaitable[TurnHandle]]) -> None:
        view = TurnView(self.thread.info.cwd)
        with echoing(False) if can_ask() else nullcontext():  # keys wait for the next prompt
            turn = await follow(self.thread, begin, view)
        self._has_turns = True
        if turn.status == "failed":
            raise TurnFailed(turn)
        if turn.status == "interrupted":
            note(paint("Interrupted.", "yellow"))
            raise click.Abort


@click.command("chat")
@click.argument("prompt", required=False)
@thread_options
@click.option("--name", help="Give the thread this name.")
@agent_flags
@served
async def chat_(
    client: Client, prompt: str | None, given: str | None, last: bool, name: str | None
) -> None:
    """Talk with the agent, and fork the talk as you go.

    PROMPT is the first message. Ctrl-C stops a turn, and Ctrl-D leaves. /help lists the commands,
    among them /fork, /tree and /compact. Without a terminal, each line of input is a message.
    """
    stored = await lookup.chosen_thread(client, given, last)
    chat = Chat(client, await open_thread(client, stored, name))
    interactive = bool(sys.stdin) and sys.stdin.isatty()
    if interactive:
        await chat.introduce(recap=bool(stored))
        hint("/help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.")

    read = _read_typed(chat) if interactive else _read_piped()
    failed = False
    while not chat.over:
        line, prompt = prompt or await read(), None
        if line is None:
            break
        if line.strip() and not await _handle_line(chat, line.strip()):
            failed = True

    if chat.stored:
        hint(f"To continue: threadfork chat -t {short_id(chat.thread.id)}")
    if failed and not interactive:
        raise click.exceptions.Exit(FAILED)


def _read_typed(chat: Chat) -> Callable[[], Awaitable[str | None]]:
    from threadfork.cli.ui.line_editor import LineEditor

    editor = LineEditor()

    async def read() -> str | None:
        switches = [f"/switch {word}" for word in await chat.relatives()]
        return await editor.read(chat.label, [*(f"/{name} " for name in COMMANDS), *switches])

    return read


def _read_piped() -> Callable[[], Awaitable[str | None]]:
    lines = piped_lines()

    async def read() -> str | None:
        with ctrl_c_raises():
            return next(lines, None)

    return read


async def _handle_line(chat: Chat, line: str) -> bool:
    """Run one line of input, and say whether it worked. Only the server's end stops the chat."""
    try:
        if command := _COMMAND.fullmatch(line):
            await _run_slash_command(chat, command[1], command[2] or "")
        elif _SHELL.fullmatch(line) and sys.stdin.isatty():  # a piped file must run nothing
            await chat.shell(line[1:])
        else:
            await chat.send(line)
    except ServerClosed:
        raise
    except click.Abort:
        if not sys.stdin.isatty():
            raise
    except (ThreadforkError, click.ClickException) as error:
        failure = failure_of(error) if isinstance(error, ThreadforkError) else error
        note(f"{paint('Error:', 'red')} {one_line(failure.format_message())}")
        return False
    return True


Action = Callable[[Chat, str], Awaitable[None]]


@dataclass(frozen=True)
class _Command:
    usage: str  # in brackets if it may be left out
    summary: str
    action: Action


COMMANDS: dict[str, _Command] = {}
_ALIASES = {"exit": "quit", "q": "quit", "?": "help"}
_A_THREADS_OWN = ("model", "model_provider")
_KEYS = {
    "!COMMAND": "Run a command yourself, unconfined. The agent is told its output.",
    "\\ at a line's end": "Continue on the next line.",
    "Ctrl-C": "Stop the turn, or clear the line.",
}


async def _run_slash_command(chat: Chat, name: str, rest: str) -> None:
    if not (command := COMMANDS.get(_ALIASES.get(name, name))):
        close = get_close_matches(name, COMMANDS, 1)
        advice = f"did you mean /{close[0]}?" if close else "/help lists the commands"
        raise Failure(f"there is no /{name}; {advice}")
    if bool(rest) != bool(command.usage) and not command.usage.startswith("["):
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
async def _fork(chat: Chat, rest: str) -> None:
    how = _fork_line.make_context("/fork", rest.split()).params
    name, parent = " ".join(how.pop("words")) or None, chat.thread
    can_return = chat.stored
    await chat.move_to(await make_fork(chat.client, parent, name, flagged=False, **how))
    await chat.introduce()
    if can_return:
        hint(f"You are in the fork. `/switch {short_id(parent.id)}` goes back.")


@_command("tree", "", "Show this thread's family of forks.")
async def _tree(chat: Chat, _: str) -> None:
    say(*transcript.tree_lines(await chat.thread.tree(), chat.thread.id))


@_command("switch", "THREAD", "Continue in another thread, by name or id.")
async def _switch(chat: Chat, rest: str) -> None:
    found = await lookup.find_thread(chat.client, rest)
    thread = await chat.client.thread(found.id, on_approval=Approver().ask)
    # The flags' limits hold for the whole chat, but each thread keeps its own model and folder.
    flags = settings()["config"] or {}
    flags = {k: v for k, v in flags.items() if k not in _A_THREADS_OWN}
    await thread.resume(**picked_folder(thread) | {"config": flags})
    await chat.move_to(thread)
    await chat.introduce(recap=True)


@_command("new", "[NAME]", "Start a new thread.")
async def _new(chat: Chat, rest: str) -> None:
    await chat.move_to(await open_thread(chat.client, None, rest or None))
    await chat.introduce()


@_command("name", "NAME", "Name this thread.")
async def _name(chat: Chat, rest: str) -> None:
    await chat.thread.rename(rest)


@_command("show", "[N]", "Show the numbered turns, or the last N.")
async def _show(chat: Chat, rest: str) -> None:
    if rest and not (rest.isdecimal() and int(rest)):
        raise Failure("/show takes a number of turns")
    if chat.stored:
        await show_turns(chat.client, chat.thread, int(rest) if rest else None)
    else:
        note("No turns yet.")


@_command("diff", "[N]", "Show what this thread or its workspace changed, or turn N.")
async def _diff(chat: Chat, rest: str) -> None:
    thread = chat.thread
    if rest:
        show_diff(await thread.changes(await lookup.find_turn(chat.client, thread.id, rest)))
    elif thread.info.workspace_fork:
        changes, chat.reviewed[thread.id] = await review(thread)
        show_diff(changes)
    else:
        show_diff(await thread.changes())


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
async def _rewind(chat: Chat, rest: str) -> None:
    if not chat.stored:
        raise Failure("there is no turn to take back yet")
    how = _rewind_line.make_context("/rewind", rest.split()).params
    await rewind_thread(chat.client, chat.thread, **how)


@_command("undo", "[N]", "Undo the last rewind, restore, merge or update, or operation N.")
async def _undo(chat: Chat, rest: str) -> None:
    await undo_in(chat.thread, **_undo_line.make_context("/undo", rest.split()).params)


@_command("redo", "[N]", "Do again what the last undo took back, or undo N.")
async def _redo(chat: Chat, rest: str) -> None:
    await undo_in(
        chat.thread, is_redo=True, **_undo_line.make_context("/redo", rest.split()).params
    )


@_command("operations", "", "List what can be undone.")
async def _operations(chat: Chat, _: str) -> None:
    await list_operations(chat.thread)


@_command("update", "[THREAD]", "Bring the source's present files into this fork, or another.")
async def _update(chat: Chat, rest: str) -> None:
    await update_workspace(chat.client, await find_workspace(chat.client, rest or chat.thread.id))


@_command("merge", "[THREAD]", "Merge this fork's workspace back, or another's.")
async def _merge(chat: Chat, rest: str) -> None:
    owner = await find_workspace(chat.client, rest or chat.thread.id)
    try:
        await merge_back(chat.client, owner, expected=chat.reviewed.get(owner.thread_id))
    except WorkspaceChanged:
        chat.reviewed[owner.thread_id] = await merge_back(chat.client, owner, dry_run=True)
        raise Failure(
            "nothing was merged, because the files changed after you saw them "
            "(repeat the /merge to take those listed above)"
        ) from None
    chat.reviewed.pop(owner.thread_id, None)


@_command("compact", "", "Replace the model's context with a summary.")
async def _compact(chat: Chat, _: str) -> None:
    await chat.compact()


@_command("checkpoints", "", "List the compactions. `/fork --checkpoint N` branches there.")
async def _checkpoints(chat: Chat, _: str) -> None:
    list_checkpoints(await chat.thread.checkpoints() if chat.stored else [])


@_command("restore", "N", "Go back to just before a compaction.")
async def _restore(chat: Chat, rest: str) -> None:
    await restore_thread(chat.thread, rest, yes=False, as_json=False)


@_command("model", "[PROVIDER:]NAME", "Use another model from the next turn on.")
async def _model(chat: Chat, rest: str) -> None:
    if rest:
        await chat.change(**await model_settings(chat.client, chat.thread.info, rest))
    await chat.introduce()


@_command("status", "", "Show the model, the sandbox, the folder and the context's size.")
async def _status(chat: Chat, _: str) -> None:
    await chat.introduce()


@_command("help", "", "Show this.")
async def _help(chat: Chat, _: str) -> None:
    rows = {f"/{name} {each.usage}": each.summary for name, each in COMMANDS.items()} | _KEYS
    size = max(map(len, rows))
    note(*(f"{paint(usage.ljust(size), 'cyan')}  {summary}" for usage, summary in rows.items()))


@_command("quit", "", "Leave, as Ctrl-D does.")
async def _quit(chat: Chat, _: str) -> None:
    chat.over = True
