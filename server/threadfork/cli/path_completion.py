"""Has the shell complete paths, wherever a command's help says FILE, PATH or DIR."""

import re
from typing import TypeVar

import click
from click.shell_completion import CompletionItem

C = TypeVar("C", bound=click.Command)

_METAVAR = re.compile(r"\b(FILE|PATH|DIR)\b")


class _PathText(click.types.StringParamType):
    """Unlike `click.Path`, it checks nothing: the commands have errors of their own."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return [CompletionItem(incomplete, self._kind)]


def offering_paths(command: C) -> C:
    for param in command.params:
        if param.type is click.STRING and (found := _METAVAR.search(param.metavar or "")):
            param.type = _PathText("dir" if found[1] == "DIR" else "file")
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        offering_paths(each)
    return command
