"""`threadfork chat`."""

import re
import sys

import click

from threadfork.cli import codex_flags, naming, running, slash
from threadfork.cli.conversation import Conversation
from threadfork.cli.failures import FAILED
from threadfork.cli.prompting import Prompter
from threadfork.cli.serving import failure_of, served
from threadfork.cli.terminal import hint, note, paint
from threadfork.cli.text import one_line
from threadfork_client import Client, ServerClosed, ThreadforkError

_COMMAND = re.compile(r"/([a-z?]+)(?:\s+(.*))?", re.DOTALL)  # not a path, such as /etc/hosts
_SHELL = re.compile(r"!(?!\[).+")  # one line, and not an image in Markdown


@click.command()
@click.argument("prompt", required=False)
@running.thread_options
@click.option("--name", help="Give the thread this name.")
@codex_flags.before_subcommand
@served
async def chat(
    client: Client, prompt: str | None, given: str | None, last: bool, name: str | None
) -> None:
    """Talk with the agent, and fork the talk as you go.

    PROMPT is the first message. Ctrl-C stops a turn, and Ctrl-D leaves. /help lists the commands,
    among them /fork, /tree and /compact. Without a terminal, each line of input is a message.
    """
    stored = await running.chosen_thread(client, given, last)
    talk = Conversation(client, await running.open_thread(client, stored, name))
    prompter = Prompter(slash.COMMANDS)
    if prompter.interactive:
        await talk.introduce(recap=bool(stored))
        hint("/help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.")
    failed = False
    while not talk.over:
        if prompter.interactive:
            prompter.threads = await talk.relatives()
        line, prompt = prompt or prompter.read(talk.label), None
        if line is None:
            break
        if line.strip() and not await _obey(talk, line.strip()):
            failed = True
    if talk.stored:
        hint(f"To go on: threadfork chat -t {naming.short(talk.thread.id)}")
    if failed and not prompter.interactive:
        raise click.exceptions.Exit(FAILED)


async def _obey(talk: Conversation, line: str) -> bool:
    """An error ends only this line, unless the server has gone."""
    try:
        if command := _COMMAND.fullmatch(line):
            await slash.obey(talk, command[1], command[2] or "")
        elif _SHELL.fullmatch(line) and sys.stdin.isatty():  # a piped file must run nothing
            await talk.shell(line[1:])
        else:
            await talk.send(line)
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
