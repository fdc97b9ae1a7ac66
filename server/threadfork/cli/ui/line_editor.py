"""The chat's prompt, which stays at the bottom of the terminal while a turn runs.

Import it late: prompt-toolkit is slow to load.
"""

import os
import re
import signal
import sys
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from threadfork import limits
from threadfork.cli.client import task_group
from threadfork.cli.text import plain
from threadfork.cli.ui.history import History
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import clip, paint, width

FindFiles = Callable[[str], Awaitable[Sequence[str]]]

_MENTION = re.compile(r"(?:^|(?<=\s))@(\S*)\Z")
_WITH_ALT = ("b", "f", "d", "c-h", "c-m")  # what a terminal sends after Esc for these Alt keys
_STYLE = Style.from_dict(
    {
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:ansicyan reverse",
        "completion-menu.meta.completion": "bg:default fg:ansibrightblack",
    }
)


class LineEditor:
    """Edits messages, and keeps those that were entered until the chat or a turn takes them."""

    def __init__(
        self, history: Path | None, find_files: FindFiles, captions: Callable[[], tuple[str, str]]
    ) -> None:
        """`captions` gives the label of the prompt, and the line below it."""
        # The cursor's position is only needed for toolbars, and some terminals never report it.
        os.environ["PROMPT_TOOLKIT_NO_CPR"] = "1"
        self._captions = captions
        self.completer = _Completer(find_files)
        self._entered = deque[str | None]()  # None is Ctrl-D
        self._steering: list[str] = []  # sent to the turn, which has yet to read them
        self._question: str | None = None
        self._answer: str | None = None
        self._is_busy = self._is_stopping = False
        self._changed = anyio.Event()
        self._last_key = 0.0
        self._output = create_output(sys.stdout if sys.stdout.isatty() else sys.stderr)
        with create_app_session(output=self._output):
            session = PromptSession[str](
                self._prompt,
                history=History(history) if history else None,
                completer=self.completer,
                complete_while_typing=Condition(self._offers_menu),
                key_bindings=self._keys(),
                prompt_continuation="… ",
                reserve_space_for_menu=limits.CLI_MENU_ROWS + 1,
                style=_STYLE,
                enable_suspend=True,
                erase_when_done=True,
            )
        self._app, self._buffer = session.app, session.default_buffer
        footer = FormattedTextControl(lambda: ANSI(paint(clip(captions()[1], width() - 1), "dim")))
        both = HSplit([session.layout.container, Window(footer, height=1)])
        self._app.layout = Layout(both, self._buffer)
        self._app.ttimeoutlen = 0.05  # after which a lone Esc is known to be one
        self._app.key_processor.after_key_press += self._note_key

    @property
    def is_shown(self) -> bool:
        return self._app.is_running

    def redraw(self, *, erase: bool = False) -> None:
        """Draw the prompt again soon. With `erase`, clear it now, so that text can go above it."""
        if erase:
            self._app.renderer.erase()
        self._app.invalidate()

    async def read(self) -> str | None:
        """Take the next message, or None after Ctrl-D."""
        if not self._entered:
            async with self.shown():
                await self._until(lambda: bool(self._entered))
        if line := self._entered.popleft():
            self._echo(line)
        return line

    @asynccontextmanager
    async def shown(self, *, is_busy: bool = False) -> AsyncIterator[None]:
        """Take keys for a while. If `is_busy`, Esc and Ctrl-C raise SIGINT. A draft is kept."""
        began = anyio.Event()

        async def run() -> None:
            with anyio.CancelScope(shield=True), create_app_session(output=self._output):
                try:
                    await self._app.run_async(began.set, False, handle_sigint=not is_busy)
                except EOFError:  # the terminal has gone
                    self._entered.append(None)
                    self._stop()
                finally:
                    began.set()
                    self._changed.set()

        self._is_busy, self._is_stopping = is_busy, False
        async with task_group() as tasks:
            tasks.start_soon(run)
            try:
                with anyio.CancelScope(shield=True):
                    await began.wait()
                yield
            finally:
                self._is_busy = False
                while self._steering:  # the thread has them all the same
                    self._echo(self._steering.pop(0))
                if self._app.is_running and not self._app.is_done:
                    self._app.exit()

    async def steer(self, send: Callable[[str], Awaitable[bool]]) -> None:
        """Offer each entered line to a running turn. One that is refused waits for the turn's end.

        So do all after it, and those that are entered after Esc.
        """
        while True:
            await self._until(lambda: bool(self._entered))
            if (line := self._entered[0]) is None or self._is_stopping:
                return
            with anyio.CancelScope(shield=True):
                if not await send(line):
                    return
            self._entered.popleft()
            self._steering.append(line)
            self.redraw()

    def note_delivery(self, text: str) -> None:
        """Move a steering message into the transcript, now that the turn has read it."""
        if text in self._steering:
            self._steering.remove(text)
            self._echo(text)

    async def pause_in_typing(self) -> None:
        """Wait until the user rests, so that the end of a message is not taken for an answer."""
        while self._buffer.text:
            rest = self._last_key + limits.CLI_TYPING_PAUSE_SECONDS - anyio.current_time()
            if rest <= 0:
                return
            await anyio.sleep(rest)

    async def answer_to(self, question: str) -> str:
        """Ask in place of the prompt, and then bring the draft back."""
        draft, self._question, self._answer = self._buffer.document, question, None
        self._buffer.reset()
        self.redraw()
        try:
            await self._until(lambda: self._answer is not None)
            screen().lines(question + plain(self._answer or ""))
            return self._answer or ""
        finally:
            after = self._buffer.text if self._answer is not None or self._is_stopping else ""
            self._question = None
            self._buffer.reset(Document(draft.text + after) if after else draft)
            self.redraw()

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            if self._changed.is_set():
                self._changed = anyio.Event()
            await self._changed.wait()

    def _prompt(self) -> ANSI:
        if self._question:
            return ANSI(self._question)
        waiting = [f"↳ {line}" for line in self._steering]
        waiting += [f"↳ next: {line}" for line in self._entered if line]
        above = [*screen().live, *(paint(clip(line, width() - 1), "dim") for line in waiting)]
        return ANSI("\n".join([*above, "", paint(f"{self._captions()[0]}> ", "cyan")]))

    def _echo(self, line: str) -> None:
        shown = f"{self._captions()[0]}> {plain(line)}".split("\n")
        screen().lines("", *(paint(each, "cyan") for each in shown), then_gap=True)

    def _note_key(self, _: object) -> None:
        self._last_key = anyio.current_time()

    def _offers_menu(self) -> bool:
        typed = self._buffer.document.text_before_cursor
        return not self._question and bool(typed.startswith("/") or _MENTION.search(typed))

    def _enter(self, line: str | None) -> None:
        if self._question and self._answer is None and not self._is_stopping:
            self._answer = line or ""
        elif line is None or line.strip():
            self._entered.append(line and line.strip())
            self._buffer.append_to_history()
        self._buffer.reset()
        self._changed.set()

    def _stop(self) -> None:
        if self._is_busy:
            self._is_stopping = True
            signal.raise_signal(signal.SIGINT)

    def _is_esc(self) -> bool:
        """Whether an Esc is that key, and not the Alt of a key that edits the draft."""
        following = self._app.key_processor.input_queue
        if not (following and self._buffer.text):
            return True
        return self._is_busy and following[0].key not in _WITH_ALT

    def _keys(self) -> KeyBindings:
        keys, in_draft = KeyBindings(), has_focus("DEFAULT_BUFFER")
        is_empty = Condition(lambda: not self._buffer.text)

        @keys.add("enter", filter=in_draft)
        def send(event: KeyPressEvent) -> None:
            buffer, menu = self._buffer, self._buffer.complete_state
            if menu and menu.current_completion and not buffer.text.startswith("/"):
                buffer.complete_state = None
            elif buffer.document.text_before_cursor.endswith("\\"):
                buffer.delete_before_cursor()
                buffer.newline(copy_margin=False)
            elif re.search("[\ud800-\udfff]", buffer.text):  # bytes that are not text
                buffer.reset()
                screen().lines("That was not UTF-8.")
            else:
                self._enter(buffer.text)

        @keys.add("escape", "enter", filter=in_draft)
        def break_line(event: KeyPressEvent) -> None:
            self._buffer.newline(copy_margin=False)

        @keys.add("escape", filter=in_draft, eager=Condition(self._is_esc))
        def escape(event: KeyPressEvent) -> None:
            if self._buffer.complete_state:
                self._buffer.cancel_completion()
            elif not self._is_stopping:
                self._stop()

        @keys.add("c-c", filter=in_draft)
        @keys.add("<sigint>")
        def cancel(event: KeyPressEvent) -> None:
            if self._is_busy:
                self._stop()
            else:
                self._buffer.reset()
                screen().lines(paint("Ctrl-D or /quit leaves.", "dim"))

        @keys.add("c-d", filter=in_draft & is_empty)
        def leave(event: KeyPressEvent) -> None:
            self._enter(None)

        @keys.add("tab", filter=in_draft)
        def complete(event: KeyPressEvent) -> None:
            menu, typed = self._buffer.complete_state, self._buffer.document
            found = menu.completions if menu else list(self.completer.get_completions(typed))
            if found:
                self._buffer.apply_completion((menu and menu.current_completion) or found[0])
            else:
                self._app.create_background_task(self._complete_file())

        return keys

    async def _complete_file(self) -> None:
        """Take the file that fits best, for a Tab that came before the menu."""
        typed = self._buffer.document
        found = [each async for each in self.completer.get_completions_async(typed)]
        if found and self._buffer.document == typed:
            self._buffer.apply_completion(found[0])


class _Completer(Completer):
    """Completes a slash command and then its argument, and a file's path after `@`."""

    def __init__(self, find_files: FindFiles) -> None:
        self.lines: dict[str, str] = {}  # each whole line, and what it does
        self._find_files = find_files

    def get_completions(
        self, document: Document, complete_event: CompleteEvent | None = None
    ) -> Iterator[Completion]:
        command, space, start = (typed := document.text_before_cursor).partition(" ")
        for line, about in self.lines.items() if typed else ():
            name, _, argument = line.partition(" ")
            if not space and not argument and name.startswith(command):
                yield Completion(line, -len(typed), display_meta=about)
            elif space and argument and name == command and start in argument:
                yield Completion(argument, -len(start), display_meta=about)

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent | None = None
    ) -> AsyncGenerator[Completion, None]:
        if mention := _MENTION.search(document.text_before_cursor):
            for path in map(plain, await self._find_files(mention[1])):
                word = f'"{path}"' if " " in path else path
                yield Completion(f"{word} ", -len(mention[0]), path)
        for each in self.get_completions(document):
            yield each
