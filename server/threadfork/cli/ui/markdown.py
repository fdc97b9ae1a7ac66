"""Renders Markdown for a terminal, whole or as it streams. Import it late: it is slow to load.

Nothing that the model wrote is dropped: HTML, entities and link definitions stay text.
"""

import io
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from threadfork.cli.text import plain
from threadfork.cli.ui.terminal import wants_colour, width

_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["table", "strikethrough"])
    .disable(["autolink", "entity", "image", "reference"])
)
_THEME = Theme({"markdown.code": "cyan", "markdown.item.bullet": "dim"})
_CODE = ("fence", "code_block")
_MOST_HIGHLIGHTED = 100_000  # characters of one block; some lexers are very slow


def rendered(text: str) -> list[str]:
    """Text as lines that are safe on a terminal."""
    return _lines(_blocks(plain(text)))


class Stream:
    """An answer that is still coming. A block is settled once the next one has begun."""

    def __init__(self) -> None:
        self._open = ""  # the text that is not settled
        self._preview: list[str] | None = None

    def add(self, text: str) -> None:
        self._open += text
        self._preview = None

    def take_settled(self, *, is_whole: bool = False) -> list[str]:
        if is_whole:
            text, self._open = self._open, ""
            return rendered(text)
        if self._preview is not None:
            return []
        # Half a line cannot be judged: "1" may become an item of the list above it.
        blocks = _blocks(self._open[: self._open.rfind("\n") + 1])
        if len(blocks) < 2 or not (span := blocks[-1][0].map):
            return []
        self._open = self._open.split("\n", span[0])[-1]
        return _lines(blocks[:-1])

    def preview(self, rows: int) -> list[str]:
        """The end of what is not settled, as it looks so far."""
        if self._preview is None:
            blocks = _blocks(self._open)
            for first, *_ in blocks:
                if first.type in _CODE:
                    first.content = "\n".join(first.content.split("\n")[-2 * rows :])
            self._preview = _lines(blocks)
        return self._preview[-rows:]


def _blocks(text: str) -> list[list[Token]]:
    blocks: list[list[Token]] = []
    for token in _PARSER.parse(text):
        if token.level == 0 and token.nesting >= 0:
            blocks.append([])
        blocks[-1].append(token)
        for child in token.children or ():
            if child.type == "softbreak":  # in a chat, a line break is meant
                child.type = "hardbreak"
    return blocks


def _lines(blocks: Sequence[list[Token]]) -> list[str]:
    return [line for block in blocks for line in ("", *_block_lines(block))][1:]


def _block_lines(block: list[Token]) -> list[str]:
    console = Console(file=io.StringIO(), width=width() - 1, theme=_THEME)
    shown: RenderableType
    if block[0].type in _CODE:  # the terminal wraps it, so that a copy has no added line breaks
        shown = _highlighted(block[0].content, block[0].info.strip().partition(" ")[0])
        shown.no_wrap, shown.overflow = True, "ignore"
    else:
        shown = _Markdown("", hyperlinks=False)
        shown.parsed = block
    lines = ["".join(_painted(line)) for line in Segment.split_lines(console.render(shown))]
    text = "\n".join(lines).strip("\n")
    return text.split("\n")


def _painted(line: list[Segment]) -> Iterator[str]:
    colours = ColorSystem.STANDARD if wants_colour() else None
    length = len("".join(each.text for each in line).rstrip(" "))  # rich pads each line
    for text, style, _ in line:
        text, length = plain(text[:length]), max(0, length - len(text))
        yield style.render(text, color_system=colours) if style else text


def _highlighted(code: str, language: str) -> Text:
    language = language if len(code) < _MOST_HIGHLIGHTED else "text"
    text = Syntax("", language or "text", theme="ansi_dark").highlight(code)
    text.rstrip()
    return text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        text = _highlighted(self.text.plain, self.lexer_name)
        text.no_wrap, text.overflow = False, "fold"
        yield text


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(f"{'#' * int(self.tag[1:])} {self.text.plain}", "bold")


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"  # rich would cut a long word short
            yield table


class _Markdown(markdown.Markdown):
    elements = markdown.Markdown.elements | {
        **dict.fromkeys(_CODE, _Code),
        "heading_open": _Heading,
        "table_open": _Table,
    }
