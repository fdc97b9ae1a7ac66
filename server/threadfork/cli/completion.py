"""`threadfork completion`, and the threads that a shell is offered."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.shell_completion import CompletionItem, get_completion_class

from threadfork import limits
from threadfork.cli import naming
from threadfork.cli.serving import with_server
from threadfork.cli.text import plain
from threadfork_client import Client

F = TypeVar("F", bound=Callable[..., Any])

# Bash puts a completion on the command line as it is, after expanding any pattern in it.
_ONE_WORD = re.compile(r"\w[\w.+/-]*")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that completes commands, ids and names.

    \b
    bash: eval "$(threadfork completion bash)"    in ~/.bashrc
    zsh:  eval "$(threadfork completion zsh)"     in ~/.zshrc, after compinit
    fish: threadfork completion fish | source     in ~/.config/fish/config.fish
    """
    kind = get_completion_class(shell)
    assert kind
    root = click.get_current_context().find_root().command
    click.echo(kind(root, {}, "threadfork", "_THREADFORK_COMPLETE").source())


def thread_argument(command: F) -> F:
    return click.argument("given", metavar="THREAD", shell_complete=complete_thread)(command)


def complete_thread(context: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    async def candidates(client: Client) -> list[naming.Candidate]:
        if context.command.name == "unarchive":
            return naming.candidates_of(await client.threads(archived=True))
        return await naming.stored_threads(client)

    try:
        with context.scope(cleanup=False):
            found = with_server(candidates)
    except click.ClickException:
        return []
    offered = [
        CompletionItem(word, help=plain(each.about) or None)
        for each in found
        for word in words_for(each, start)
    ]
    return list({item.value: item for item in offered}.values())[: limits.CLI_COMPLETIONS]


def words_for(thread: naming.Candidate, start: str) -> list[str]:
    words = [naming.short(thread.id), naming.own_name(thread.name) or ""]
    fitting = [word for word in words if word.startswith(start) and _ONE_WORD.fullmatch(word)]
    return fitting or [thread.id] * thread.id.startswith(start)
