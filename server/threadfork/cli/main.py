"""The command's entry point. A subcommand is imported only when it is needed."""

import fcntl
import io
import os
import sys
from contextlib import suppress
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from threadfork import __version__
from threadfork.cli import errors
from threadfork.cli.options import agent_flags, feature_flags, home_options
from threadfork.cli.path_completion import offering_paths
from threadfork.cli.text import one_line
from threadfork_protocol import PROTOCOL_VERSION

# Under each heading of --help: the files of `commands/`, and the commands in each.
_SECTIONS = {
    "Talk": {"chat": ["chat"], "run": ["run"], "exec": ["exec"], "try_": ["try", "compare"]},
    "Look": {
        "show": ["list", "show", "tree"],
        "diff": ["diff"],
        "search": ["search"],
        "blame": ["blame", "why"],
    },
    "Branch and merge": {
        "fork": ["fork", "checkpoints", "restore"],
        "merge": ["merge", "workspace"],
    },
    "Go back": {"undo": ["rewind", "undo", "redo", "operations"], "rewrite": ["rewrite"]},
    "Share": {"push": ["push", "pull"]},
    "Keep": {
        "archive": ["rename", "archive", "unarchive", "delete", "repair"],
        "import_": ["import"],
        "export": ["export"],
    },
    "Set up": {
        "init": ["init", "models"],
        "login": ["login", "logout"],
        "mcp": ["mcp"],
        "hooks": ["hooks"],
        "app_server": ["app-server"],
        "acp": ["acp"],
        "link": ["link"],
        "doctor": ["doctor"],
        "completion": ["completion"],
    },
}
_COMMANDS = {n: file for part in _SECTIONS.values() for file, names in part.items() for n in names}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f".{_COMMANDS[cmd_name]}", "threadfork.cli.commands")
        found = (each for each in vars(module).values() if isinstance(each, click.Command))
        return offering_paths(next(command for command in found if command.name == cmd_name))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            hint = "".join(
                f" Did you mean {n!r}?" for n in get_close_matches(args[0], _COMMANDS, 1)
            )
            ctx.fail(f"No such command {args[0]!r}.{hint}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, files in _SECTIONS.items():
            found = [(n, self.get_command(ctx, n)) for names in files.values() for n in names]
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), c.get_short_help_str(200)) for name, c in found if c]
                )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if isinstance(error, click.NoSuchOption) and error.option_name == "--json":
                error = click.UsageError("--json goes after the command's name", ctx)
            raise errors.brief(error) from None

    def invoke(self, ctx: click.Context) -> Any:
        _mend_streams()
        try:
            return super().invoke(ctx)
        except click.exceptions.Exit:
            raise
        except click.ClickException as error:
            raise errors.brief(error) from None
        except (KeyboardInterrupt, click.Abort):
            ctx.exit(errors.INTERRUPTED)
        except BrokenPipeError:
            nowhere = os.open(os.devnull, os.O_WRONLY)
            for descriptor in (1, 2):  # or Python complains as it flushes them on exit
                os.dup2(nowhere, descriptor)
            ctx.exit(errors.PIPE_CLOSED)
        except Exception as error:
            if ctx.invoked_subcommand in ("app-server", "acp") or os.environ.get(
                "THREADFORK_DEBUG"
            ):
                raise
            bug = f"unexpected {type(error).__name__}: {error} (THREADFORK_DEBUG=1 shows where)"
            raise errors.Failure(
                one_line(str(error) if isinstance(error, OSError) else bug)
            ) from None


def _mend_streams() -> None:
    """Make the standard streams usable. One that is closed becomes the null device."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, open(os.devnull, "w", errors="replace"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="replace")
    if not sys.stdin:
        sys.stdin = open(os.devnull)  # noqa: SIM115
    with suppress(io.UnsupportedOperation):  # a stream in memory
        if fcntl.fcntl(sys.stdin, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY:  # as under `nohup`
            sys.stdin = open(os.devnull)  # noqa: SIM115
        elif not sys.stdin.isatty():  # or a read would end at the writer's first pause
            os.set_blocking(sys.stdin.fileno(), True)


def _version_line() -> str:
    """What `--version` prints. Clients that run us as `codex` read the first version in it."""
    if os.path.basename(sys.argv[0]) == "codex":
        return f"codex-cli {PROTOCOL_VERSION} (threadfork {__version__})"
    return f"threadfork {__version__}"


@offering_paths
@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Name a THREAD by its name, by its id, or by the start or the short form of its id.",
)
@click.version_option(__version__, "-V", "--version", message=_version_line())
@home_options
@agent_flags
@feature_flags
@click.pass_context
def main(context: click.Context) -> None:
    """Git for agent conversations: a Codex-compatible app server with instant forks.

    On a terminal, `threadfork` alone opens the chat.
    """
    if context.invoked_subcommand is None:
        if not sys.stdin.isatty():
            raise click.exceptions.NoArgsIsHelpError(context)
        context.invoke(import_module("threadfork.cli.commands.chat").chat_)
