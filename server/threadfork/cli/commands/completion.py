"""`threadfork completion`."""

import click
from click.shell_completion import get_completion_class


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
