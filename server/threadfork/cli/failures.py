"""How a command ends when it does not succeed."""

import click

FAILED = 1
CONFLICT = 3
INTERRUPTED = 130
PIPE_CLOSED = 141


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.exit_code = exit_code
