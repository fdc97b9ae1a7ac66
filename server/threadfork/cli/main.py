"""The command's entry point. Each subcommand imports what it needs only when it runs."""

import click

from threadfork import __version__
from threadfork.cli import codex_flags
from threadfork.cli.app_server import app_server
from threadfork.cli.options import home_options


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="threadfork %(version)s")
@home_options
@codex_flags.before_subcommand
@codex_flags.on_either_side
def main() -> None:
    """Git for agent conversations: a Codex-compatible app server with instant forks."""


main.add_command(app_server)
