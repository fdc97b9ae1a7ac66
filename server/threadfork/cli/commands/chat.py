"""`threadfork chat`: its loop and its state. `slash.py` has its commands."""

import re
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Unpack

import click
from pydantic.alias_generators import to_snake

from threadfork import limits
from threadfork.cli import lookup, permissions
from threadfork.cli.client import failure_of, fresh_settings, served, settings
from threadfork.cli.commands.init import set_up
from threadfork.cli.commands.plan import offer_to_carry_out, pause_goal
from threadfork.cli.commands.removal import offer_to_leave
from threadfork.cli.commands.run import (
    open_thread,
    thread_options,
    with_images,
)
from threadfork.cli.commands.show import show_turns
from threadfork.cli.commands.slash import COMMANDS, run_slash_command
from threadfork.cli.errors import FAILED
from threadfork.cli.options import agent_flags, given_home
from threadfork.cli.text import one_line
from threadfork.cli.ui.progress import TurnView, follow
from threadfork.cli.ui.prompts import piped_lines
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    ask,
    can_ask,
    can_draw,
    clip,
    ctrl_c_raises,
    hint,
    mention,
    note,
    own_name,
    paint,
    path_for_people,
    short_id,
    yes_or_no,
)
from threadfork.config.home import find_home
from threadfork.history.commands import SLASH_COMMAND
from threadfork.jsontext import JsonObject
from threadfork.store.layout import CHAT_HISTORY
from threadfork_client import (
    Client,
    EndedTurn,
    Refused,
    RequestError,
    ServerClosed,
    Settings,
    ThreadforkError,
    ThreadHandle,
    TurnFailed,
    TurnHandle,
)
from threadfork_protocol import methods
from threadfork_protocol.config import ConfigReadParams, ConfigReadResponse
from threadfork_protocol.files import FuzzyFileSearchParams
from threadfork_protocol.opening import ThreadForkResponse

_SHELL = re.compile(r"!(?!\[).+")  # one line, and not an image in Markdown
_LABEL_CELLS = 24


class Chat:
    """The state of a chat: the thread that it is in."""

    def __init__(self, client: Client, thread: ThreadHandle, sandbox: JsonObject) -> None:
        self.client = client
        self.thread = thread
        self.sandbox = sandbox  # the config that the user has chosen in place of the flags'
        self.models: list[str] = []  # as /model last listed them
        self.over = False
        self.is_planning = _opened_in_plan_mode(thread)
        self.reviewed: dict[str, str | None] = {}  # by thread: the token of what was last shown
        self._unstored: Settings = {}  # what /model has changed in a thread that has no file
        self._has_turns = False
        self._first = True

    @property
    def label(self) -> str:
        info = self.thread.info
        unnamed = short_id(info.id) if info.forked_from_id else ""
        return clip(own_name(info.name) or unnamed, _LABEL_CELLS)

    @property
    def has_turns(self) -> bool:
        return self._has_turns or bool(self.thread.info.preview)

    @property
    def stored(self) -> bool:
        """Whether the thread has a file. A new one has none until it has a turn or a name."""
        return self.has_turns or bool(self.thread.info.name or self.thread.info.forked_from_id)

    @property
    def facts(self) -> str:
        """The model, the sandbox, the folder and the context's size."""
        info, opened = self.thread.info, self.thread.opened
        facts = [one_line(info.model or "no model")]
        facts += [to_snake(opened.sandbox.type).replace("_", "-")] if opened else []
        facts += ["plan mode"] if self.is_planning else []
        facts += ["unconfined"] if info.unconfined else []
        return " · ".join([*facts, path_for_people(info.cwd), *filter(None, [self.context])])

    @property
    def context(self) -> str | None:
        if not (usage := screen().usage.get(self.thread.id)):
            return None
        window = usage.model_context_window
        tokens = f"{usage.last.total_tokens:,}{f' of {window:,}' if window else ''} tokens"
        return ", ".join(filter(None, (tokens, screen().cost(self.thread.id))))

    def way_to(self, thread: str, called: str) -> str:
        """The words in a hint that say how to go to `thread`. An editor's hint uses `called`."""
        return f"`/switch {thread}`"

    async def enter_fork(self, fork: ThreadHandle) -> None:
        parent_id, can_return = self.thread.id, self.stored
        await self.move_to(fork)
        await self.introduce()
        if can_return:
            hint(
                f"You are in the fork. {self.way_to(short_id(parent_id), 'the parent')} goes back."
            )

    async def relatives(self) -> list[str]:
        """The names and short ids of this family's threads, for Tab to complete."""
        try:
            family = [node for node in await self.thread.tree() if not node.deleted]
        except RequestError:
            return []
        names = (one_line(own_name(node.name) or "") for node in family)
        return sorted({*filter(None, names), *(short_id(node.id) for node in family)})

    async def introduce(self, *, recap: bool = False) -> None:
        if recap:
            await show_turns(self.client, self.thread, limits.CLI_RECAP_TURNS)
            note("")
        info = self.thread.info
        note(f"{mention(info)} · {paint(self.facts, 'red' if info.unconfined else '')}")

    async def find_files(self, query: str) -> list[str]:
        """The paths in the thread's folder that fit what was typed after `@`, the best first."""
        params = FuzzyFileSearchParams(query=query, roots=[self.thread.info.cwd])
        try:
            found = (await self.client.request(methods.FUZZY_FILE_SEARCH, params)).files
        except ThreadforkError:
            return []
        return [each.path + "/" * (each.match_type == "directory") for each in found]

    async def move_to(self, thread: ThreadHandle) -> None:
        """Continue in another thread. The old one is released, so that an editor can open it."""
        if thread.id != self.thread.id:
            await self.thread.release()
            self._has_turns, self._unstored = False, {}
        if not isinstance(thread.opened, ThreadForkResponse):  # which has its parent's mode
            self.is_planning = _opened_in_plan_mode(thread)
        self.thread = thread

    async def start_anew(self, name: str | None, **more: Unpack[Settings]) -> None:
        self.sandbox = self.sandbox or await _sandbox_for_new_thread(self.client)
        chosen = more | _over_flags(more.get("config") or self.sandbox)
        await self.move_to(await open_thread(self.client, None, name, **chosen))

    async def change(self, **settings: Unpack[Settings]) -> None:
        if self.stored:
            await self.thread.resume(**settings)
        else:  # which cannot be resumed, and has nothing to lose
            chosen = self._unstored | settings
            await self.start_anew(None, **chosen)
            self._unstored = chosen

    async def send(self, text: str) -> None:
        prompt, self._first = with_images(text) if self._first else text, False
        if self.thread.id in screen().active_goals:  # another client has left it so
            await pause_goal(self)
        if (await self.take_turn(partial(self.thread.send, prompt), can_steer=True)).plan:
            await offer_to_carry_out(self)

    async def shell(self, command: str) -> None:
        await self.take_turn(partial(self.thread.shell, command))

    async def compact(self) -> None:
        await self.take_turn(self.thread.compact)
        if taken := await self.thread.checkpoints():
            note(f"Compacted from {taken[0].tokens_before:,} to {taken[0].tokens_after:,} tokens.")
            hint(f"`/fork --checkpoint {len(taken)}` branches from just before this.")

    async def take_turn(
        self, begin: Callable[[], Awaitable[TurnHandle]], *, can_steer: bool = False
    ) -> EndedTurn:
        async def begun() -> TurnHandle:
            turn = await begin()
            self._has_turns = True  # also if the user gives up on it
            return turn

        view = TurnView(self.thread.info.cwd)
        try:
            turn = await follow(self.thread, begun, view, _steer if can_steer else None)
        except Refused as refusal:
            if refusal.reason not in ("workspace-removed", "workspace-missing"):
                raise
            await self.thread.read(turns=False)
            if not await offer_to_leave(self.thread):
                raise
            return await self.take_turn(begin, can_steer=can_steer)
        if turn.status == "failed":
            raise TurnFailed(turn)
        if turn.status == "interrupted":
            note(paint("Interrupted.", "yellow"))
            raise click.Abort
        return turn


def _opened_in_plan_mode(thread: ThreadHandle) -> bool:
    mode = getattr(thread.opened, "collaboration_mode", None)
    return mode is not None and mode.mode == "plan"


async def _steer(turn: TurnHandle) -> None:
    """Give a turn the messages that are typed while it runs. Commands wait for its end."""

    async def send(line: str) -> bool:
        if SLASH_COMMAND.fullmatch(line) or _SHELL.fullmatch(line):
            return False
        try:
            await turn.steer(line)
        except ThreadforkError:  # it has just ended
            return False
        return True

    if editor := screen().editor:
        await editor.steer(send)


async def _sandbox_for_new_thread(client: Client) -> JsonObject:
    cwd = str(fresh_settings()["cwd"])
    return await permissions.for_new_thread(client, cwd) if can_ask() else {}


def _over_flags(sandbox: JsonObject) -> Settings:
    """The flags' config, with another sandbox if one is given."""
    flags = (settings()["config"] or {}).items()
    kept = {key: value for key, value in flags if key not in permissions.SANDBOX_KEYS}
    return {"config": kept | sandbox} if sandbox else {}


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

    PROMPT is the first message. Typing during a turn steers it, Esc stops it, and Ctrl-D leaves.
    /help lists the commands, among them /fork, /try and /rewind. Without a terminal, each line of
    input is a message.
    """
    stored = await lookup.chosen_thread(client, given, last)
    interactive = sys.stdin.isatty()
    config = await _read_config(client) if interactive else None
    if config and can_ask() and (not stored or stored.info.model_provider == "echo"):
        await _offer_init(config)
    sandbox = {} if stored else await _sandbox_for_new_thread(client)
    chat = Chat(client, await open_thread(client, stored, name, **_over_flags(sandbox)), sandbox)
    if interactive:
        await chat.introduce(recap=bool(stored))
        hint("/help lists the commands, and @ finds a file. Ctrl-D leaves.")

    read = _read_typed(chat, config.config) if config else _read_piped()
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


async def _read_config(client: Client) -> ConfigReadResponse:
    return await client.request(methods.CONFIG_READ, ConfigReadParams())


async def _offer_init(read: ConfigReadResponse) -> None:
    """If the config has no model, offer to choose one. The stand-in answers otherwise."""
    wants_echo = "model_provider" in read.origins and read.config["model_provider"] == "echo"
    if read.config.get("model") or wants_echo:
        return
    warnings = screen().config_warnings
    warnings[:] = [each for each in warnings if not each.startswith("No model")]
    screen().warn_of_config()  # a mistyped key may be the cause
    if yes_or_no("No model is set up yet. Choose one now?"):
        await set_up()
    else:
        screen().warn("The stand-in `echo` answers until `threadfork init` has set up a model.")


def _read_typed(chat: Chat, config: JsonObject) -> Callable[[], Awaitable[str | None]]:
    if not (can_draw(sys.stdout) or can_draw(sys.stderr)):
        return partial(_read_unedited, chat)

    from threadfork.cli.ui.line_editor import LineEditor

    is_kept = config.get("history", {}).get("persistence") != "none"
    history = find_home(given_home()) / CHAT_HISTORY if is_kept else None
    editor = screen().editor = LineEditor(
        history, chat.find_files, lambda: (chat.label, chat.facts)
    )

    async def read() -> str | None:
        arguments = {
            "switch": await chat.relatives(),
            "model": map(one_line, chat.models),
            "permissions": permissions.MODES,
        }
        editor.completer.lines = {f"/{name} ": each.summary for name, each in COMMANDS.items()} | {
            f"/{name} {word}": "" for name, words in arguments.items() for word in words
        }
        return await editor.read()

    return read


async def _read_unedited(chat: Chat) -> str | None:
    """Read a message on a terminal that cannot move its cursor."""
    try:
        line = ask(f"\n{chat.label}>")
        while line and line.endswith("\\"):
            line = f"{line[:-1]}\n{ask('…') or ''}"
    except click.Abort:
        return ""
    return line


def _read_piped() -> Callable[[], Awaitable[str | None]]:
    lines = piped_lines()

    async def read() -> str | None:
        with ctrl_c_raises():
            return next(lines, None)

    return read


async def _handle_line(chat: Chat, line: str) -> bool:
    """Run one line of input, and say whether it worked. Only the server's end stops the chat."""
    try:
        if command := SLASH_COMMAND.fullmatch(line):
            await run_slash_command(chat, command[1], command[2] or "")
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
