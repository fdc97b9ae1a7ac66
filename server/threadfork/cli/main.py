"""The command's entry point. A subcommand is imported only when it is needed."""

from importlib import import_module

import click

from threadfork import __version__
from threadfork.cli import codex_flags
from threadfork.cli.options import home_options

# A command's name, and its module and object in this package.
_COMMANDS = {
    "app-server": ("app_server", "app_server"),
    "doctor": ("doctor", "doctor"),
    "export": ("exporting", "export"),
    "import": ("importing", "import_"),
    "search": ("searching", "search"),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in sorted(_COMMANDS) if self.get_command(ctx, name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, name = _COMMANDS[cmd_name]
        command: click.Command | None = getattr(
            import_module(f"threadfork.cli.{module}"), name, None
        )
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="threadfork %(version)s")
@home_options
@codex_flags.before_subcommand
@codex_flags.on_either_side
def main() -> None:
    """Git for agent conversations: a Codex-compatible app server with instant forks."""
