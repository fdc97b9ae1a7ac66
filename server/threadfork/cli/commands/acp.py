"""`threadfork acp`."""

import click

from threadfork.cli import process
from threadfork.cli.options import agent_flags, config_source, flag, home_options


@click.command()
@home_options
@click.option("--setup", is_flag=True, help="Run `threadfork init` instead. Editors use this.")
@agent_flags
def acp(setup: bool) -> None:
    """Serve the Agent Client Protocol, for Zed, JetBrains IDEs and Neovim."""
    if flag("cd") or flag("add_dir"):
        raise click.UsageError(
            "leave out -C and --add-dir: the editor names each session's folders"
        )
    if setup:
        from threadfork.cli.commands.init import init

        click.get_current_context().invoke(init)
        return
    process.begin()
    process.check(config := config_source())
    process.serve_acp(config)
