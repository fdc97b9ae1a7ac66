"""How a command ends when it does not succeed."""

import click

FAILED = 1
INTERRUPTED = 130
PIPE_CLOSED = 141


class Failure(click.ClickException):
    exit_code = FAILED


class Conflict(Failure):
    exit_code = 3
