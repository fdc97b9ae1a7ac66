"""Does one thing to each of several threads."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from threadfork.cli.client import failure_of
from threadfork.cli.errors import Failure
from threadfork.cli.text import one_line
from threadfork.cli.ui.terminal import confirm, count, note
from threadfork_client import RequestError

T = TypeVar("T")


def confirm_all(question: str, names: Sequence[str], noun: str, yes: bool) -> None:
    """Ask once about all of them. `question` has `{}` where they are named."""
    if len(names) == 1:
        confirm(question.format(names[0]), yes)
    else:
        listed = "".join(f"  {name}\n" for name in names)
        confirm(listed + question.format(f"these {count(len(names), noun)}"), yes)


async def for_each(
    things: Sequence[T], act: Callable[[T], Awaitable[None]], name: Callable[[T], str]
) -> None:
    """Act on each. One that the server refuses does not stop the others, but fails the command."""
    failed = 0
    for thing in things:
        try:
            await act(thing)
        except RequestError as error:
            if len(things) == 1:
                raise
            failed += 1
            note(f"Error: {name(thing)}: {one_line(failure_of(error).message)}")
    if failed:
        raise Failure(f"{failed:,} of {len(things):,} failed")
