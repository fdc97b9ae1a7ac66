"""Says whether the running slash command has an editor in place of a terminal."""

from contextvars import ContextVar
from typing import Any, Protocol

import click


class Host(Protocol):
    """An editor, as one slash command sees it. Several commands may run at once."""

    state: dict[str, Any]

    def take_output(self, data: bytes) -> None: ...

    async def confirm(self, question: str) -> bool: ...


HOST: ContextVar[Host | None] = ContextVar("host", default=None)


def run_state() -> dict[str, Any]:
    """What the parts of one run of a command share, such as its screen."""
    host = HOST.get()
    return host.state if host else click.get_current_context().meta
