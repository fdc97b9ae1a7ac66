"""Runs the chat's slash commands for an ACP editor, and turns what they print into its messages."""

import io
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import Any

import click
from anyio.abc import SocketStream

from threadfork.acp.commands import Command
from threadfork.cli.client import failure_of
from threadfork.cli.commands.chat import Chat
from threadfork.cli.commands.slash import run_slash_command
from threadfork.cli.text import one_line
from threadfork.cli.ui.host import HOST
from threadfork.cli.ui.screen import Screen, screen
from threadfork.cli.ui.terminal import clip, hint, mention, note, path_for_people
from threadfork.limits import CLI_PREVIEW_CELLS
from threadfork_client import EndedTurn, Notice, ThreadforkError, ThreadHandle, TurnHandle
from threadfork_client.client import attach
from threadfork_protocol import methods


async def run_command(command: Command) -> None:
    _redirect_output()
    host = _EditorHost(command)
    token = HOST.set(host)
    try:
        stream = await SocketStream.from_socket(command.socket)
        async with stream, attach(stream, None, _on_notice) as client:
            chat = _EditorChat(client, await client.thread(command.session.id), {})
            chat.reviewed = command.session.reviewed
            await run_slash_command(chat, command.name, command.rest)
    except click.Abort:
        note("Stopped.")
    except (ThreadforkError, click.ClickException) as error:
        failure = failure_of(error) if isinstance(error, ThreadforkError) else error
        note(f"Error: {one_line(failure.format_message())}")
    finally:
        HOST.reset(token)
        host.show_output()


class _EditorChat(Chat):
    """A chat that stays in its thread, since an editor's session is that thread."""

    def way_to(self, thread: str, called: str) -> str:
        return f"Opening {called} from the editor's past sessions"

    async def enter_fork(self, fork: ThreadHandle) -> None:
        note(f"Made the fork {mention(fork.info)}.")
        if fork.info.workspace_fork:
            note(f"Its files are in {path_for_people(fork.info.cwd)}")
        note("This session stays in its own thread.")
        hint(f"{self.way_to(fork.id, 'the fork')} goes on there.")

    async def take_turn(
        self, begin: Callable[[], Awaitable[TurnHandle]], *, can_steer: bool = False
    ) -> EndedTurn:
        """Only wait for the turn. The session shows it, as it does any turn of its thread."""
        turn = await (await begin()).wait()
        if turn.status == "interrupted":
            raise click.Abort
        return turn


class _EditorHost(Screen):
    """The screen of one command: answers stream as messages, and the rest is gathered."""

    def __init__(self, command: Command) -> None:
        super().__init__()
        self.state: dict[str, Any] = {"threadfork.screen": self}
        self._command = command
        self._output = bytearray()

    def take_output(self, data: bytes) -> None:
        self._output += data

    def show_output(self) -> str:
        """Send what has been printed since the last call, and return it."""
        text, self._output = self._output.decode(errors="replace"), bytearray()
        self._command.show(text)
        return text

    async def confirm(self, question: str) -> bool:
        return await self._command.confirm(question, self.show_output())

    def stream(self, text: str) -> None:
        self.show_output()
        self._command.answer(text)

    def status(self, text: str, above: Sequence[str] = ()) -> None:
        if above:
            self._command.progress("\n".join(clip(row, CLI_PREVIEW_CELLS) for row in above))


def _on_notice(notice: Notice) -> None:
    if warning := notice.read(methods.WARNING):
        screen().warn(warning.message)


class _Output(io.RawIOBase):
    """Gives what is printed to the command that printed it."""

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if host := HOST.get():
            host.take_output(bytes(data))
        elif sys.__stderr__:
            sys.__stderr__.buffer.write(data)
            sys.__stderr__.flush()
        return len(data)


@cache
def _redirect_output() -> None:
    """Take over both streams for good. The protocol has descriptors of its own."""
    sys.stdout = sys.stderr = io.TextIOWrapper(
        io.BufferedWriter(_Output()), "utf-8", errors="replace", line_buffering=True
    )
