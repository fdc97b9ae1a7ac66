"""A command's errors and exit codes."""

import click

from threadfork.cli.text import one_line

FAILED = 1
INTERRUPTED = 130
PIPE_CLOSED = 141


class Failure(click.ClickException):
    exit_code = FAILED


class Conflict(Failure):
    exit_code = 3


class NoWinner(Failure):
    exit_code = 4


def brief(error: click.ClickException) -> click.ClickException:
    """The same error as one safe line, without click's usage text."""
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        return error
    message = one_line(error.format_message())
    if not isinstance(error, click.UsageError):
        return type(error)(message) if isinstance(error, Failure) else Failure(message)
    if error.ctx:
        stop = "" if message.endswith((".", "?", ")")) else "."
        message += f"{stop} See `{error.ctx.command_path} --help`."
    return click.UsageError(message)
