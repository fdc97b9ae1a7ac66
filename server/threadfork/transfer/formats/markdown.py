"""A thread as Markdown. Answers render, but hold no HTML, image or script, and stay in a quote."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt

from threadfork.transfer.document import Block, backticks_around

# The web, mail, a path, or a file and a line.
_SAFE_LINK = re.compile(r"(?i)https?:|mailto:|(?![a-z][a-z0-9+.-]*:)|[^:]*\.\w+:[0-9:-]+$")
_RISKS = re.compile(
    r"(?P<kept>\\.|(?P<ticks>`++)(?:.|\n(?!>\n))+?(?<!`)(?P=ticks)(?!`)|`+|<https?://[^\s<>]*>)"
    r"|<(?=[A-Za-z/!?])"  # a tag
    r"|!(?=\[)"  # an image
    r"|(?<=\]):"  # a link's definition, which would hold in the other answers too
    r"|(?<=\])\((?!https?://|[^:&)]{0,300}(?::[0-9:-]+)?\))"  # a link that may run something
)


class _Reader(MarkdownIt):
    """Reads as the most trusting viewer would."""

    def validateLink(self, url: str) -> bool:  # noqa: N802
        return True


def page(blocks: Iterable[Block]) -> Iterator[str]:
    reader = _Reader().enable("table")
    for number, block in enumerate(blocks):
        if block.kind == "answer":
            text = _answer(reader, block.text)
        else:
            text = block.text if block.kind == "line" else _fence(block.text, block.language)
        if block.fold:
            text = f"<details>\n<summary>{block.fold}</summary>\n\n{text}\n\n</details>"
        yield "\n" * bool(number) + text + "\n"


def _answer(reader: MarkdownIt, text: str) -> str:
    """Quote an answer, so that nothing left open reaches the next. What is risky is escaped.

    If a parser still finds markup that could do harm, the whole answer is shown as code.
    """
    quoted = "\n".join(f"> {line}" if line else ">" for line in text.strip("\n").split("\n"))
    quoted = _escaped(quoted)
    return quoted if _is_harmless(reader, quoted) else _fence(text, "markdown")


def _escaped(text: str) -> str:
    tokens = MarkdownIt(options_update={"html": False}).parse(text)
    code = {n for t in tokens if t.map and t.type in ("fence", "code_block") for n in range(*t.map)}
    runs = []
    for is_code, lines in groupby(enumerate(text.split("\n")), lambda each: each[0] in code):
        run = "\n".join(line for _, line in lines)
        runs.append(run if is_code else _RISKS.sub(lambda at: at["kept"] or f"\\{at[0]}", run))
    return "\n".join(runs)


def _is_harmless(reader: MarkdownIt, text: str) -> bool:
    found: dict[str, Any] = {}
    for block in reader.parse(text, found):
        if block.level >= reader.options["maxNesting"] - 1:  # the reader skips what lies deeper
            return False
        for token in (block, *(block.children or ())):
            if token.type in ("html_block", "html_inline", "image"):
                return False
            if not _SAFE_LINK.match(str(token.attrs.get("href", ""))):
                return False
    return not found.get("references")


def _fence(text: str, language: str) -> str:
    fence, lines = backticks_around(text, 3), text.removesuffix("\n")
    return f"{fence}{language}\n{lines}\n{fence}"
