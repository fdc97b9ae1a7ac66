"""Reads a chat's messages on a terminal, with editing, history and completion.

Import it late: prompt-toolkit is slow to load.
"""

import os
import sys
from collections.abc import Iterable, Iterator

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.output import create_output
from prompt_toolkit.patch_stdout import patch_stdout
from prompt_toolkit.shortcuts import CompleteStyle

from threadfork.cli.ui.terminal import hint, note, paint


class LineEditor:
    """The prompt of one chat. The arrow keys bring back its earlier lines."""

    def __init__(self) -> None:
        # The cursor's position is only needed for menus, and some terminals never report it.
        os.environ["PROMPT_TOOLKIT_NO_CPR"] = "1"
        self._output = create_output(sys.stdout if sys.stdout.isatty() else sys.stderr)
        with create_app_session(output=self._output):
            self._session = PromptSession[str](
                complete_style=CompleteStyle.READLINE_LIKE, enable_suspend=True
            )

    async def read(self, label: str, completions: Iterable[str]) -> str | None:
        """Read a message, or None after Ctrl-D. Tab completes a line to one of `completions`.

        A backslash at the end of a line continues it. A message that was abandoned is empty.
        """
        note("")
        self._session.completer = _WholeLines(completions)
        try:
            lines = [await self._line(f"{label}> ")]
            while lines[-1].endswith("\\"):
                lines[-1:] = lines[-1][:-1], await self._line("… ")
            message = "\n".join(lines)
            message.encode()  # bytes that are not text come as lone surrogates
        except EOFError:
            return None
        except KeyboardInterrupt:
            hint("Ctrl-D or /quit leaves.")
            return ""
        except UnicodeError:
            note("That was not UTF-8.")
            return ""
        return message

    async def _line(self, prompt: str) -> str:
        # A warning that comes meanwhile is printed above the prompt.
        with create_app_session(output=self._output), patch_stdout(raw=True):
            return await self._session.prompt_async(ANSI(paint(prompt, "cyan")))


class _WholeLines(Completer):
    """Completes a slash command, and after it its argument."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = list(lines)

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for line in self._lines if typed else ():
            if line.startswith(typed) and (" " in typed) == (" " in line.rstrip()):
                yield Completion(line, -len(typed))
