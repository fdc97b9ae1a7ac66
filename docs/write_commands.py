"""Writes `docs/commands.md` from the command line's own help. Run it after changing a command."""

import inspect
import textwrap
from collections.abc import Iterator
from pathlib import Path

import click

from threadfork.cli.main import main

PAGE = Path(__file__).with_name("commands.md")
HEAD = """\
<!-- Written by docs/write_commands.py from the commands' help. Do not edit. -->

# Commands

Every command and option of `threadfork`. [Work in the terminal](cli.md) shows how to use them.

## Shared options

These may stand before any command. `--home` and `-c` may also stand after it, and so may the others
where a command says so. [Flags](configuration.md#flags) has those that the help leaves out.
"""


def page() -> str:
    root = click.Context(main, info_name="threadfork")
    shared = options_of(main)
    sections = (section(context, shared) for context in commands_under(root))
    return "\n\n".join([HEAD.rstrip(), table(shared), *sections]) + "\n"


def commands_under(parent: click.Context) -> Iterator[click.Context]:
    if isinstance(group := parent.command, click.Group):
        for name in group.list_commands(parent):
            yield (context := click.Context(group.get_command(parent, name), parent, name))
            yield from commands_under(context)


def options_of(command: click.Command) -> list[click.Option]:
    return [each for each in command.params if isinstance(each, click.Option) and not each.hidden]


def section(context: click.Context, shared: list[click.Option]) -> str:
    """One command: its usage, its help, its own options, and the shared ones that it takes."""
    command, shared_rows = context.command, set(map(row, shared))
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    usage = [*context.command_path.split()[1:], *(each.make_metavar(context) for each in arguments)]
    own = [each for each in options_of(command) if row(each) not in shared_rows]
    also = [
        f"`{each.opts[0]}`"
        for each in options_of(command)
        if each not in own and each.name not in ("home", "config")
    ]
    parts = [f"## `{' '.join(usage)}`", *paragraphs(command.help or "")]
    if own:
        parts.append(table(own))
    if also:
        parts.append(f"It also takes {', '.join(also)}.")
    return "\n\n".join(parts)


def paragraphs(help_text: str) -> Iterator[str]:
    """Click marks a paragraph that must not be wrapped with a backspace. It becomes code."""
    for text in inspect.cleandoc(help_text).strip().split("\n\n"):
        if text.startswith("\b"):
            yield f"```{text[1:]}\n```"
        else:
            yield textwrap.fill(text, 100, break_on_hyphens=False)


def table(options: list[click.Option]) -> str:
    return "\n".join(["| Option | Meaning |", "|---|---|", *map(row, options)])


def row(option: click.Option) -> str:
    names = ", ".join(sorted(option.opts, key=len))
    if isinstance(option.type, click.Choice):
        names += f" {'|'.join(option.type.choices)}"
    elif not option.is_flag:
        names += f" {option.metavar or option.type.name.upper()}"
    meaning = f"{option.help or ''}{' Required.' if option.required else ''}"
    cells = (text.replace("|", "\\|") for text in (f"`{names}`", meaning))
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    PAGE.write_bytes(page().encode())
