"""A thread as one HTML page, which runs no script and fetches nothing."""

import re
from collections.abc import Iterable, Iterator
from html import escape

from markdown_it import MarkdownIt

from threadfork.transfer.document import Block

_HEAD = """<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta http-equiv="x-dns-prefetch-control" content="off">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --rule: #8885; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: break-word; }
body > h1 code { font: inherit; background: none; padding: 0; }
body > h2 { font-size: 1rem; border-top: 1px solid var(--rule); margin-top: 2.5rem;
  padding-top: 1rem; }
body > p, body > ul, summary { font-size: .875rem; opacity: .8; }
body > p { margin: 1.25rem 0 .25rem; }
body > p:has(img) { opacity: 1; }
code, pre { font: .85rem/1.45 ui-monospace, monospace; background: #8882; border-radius: 6px; }
code { padding: .1em .3em; }
pre, .prompt { margin: .25rem 0; padding: .6rem .8rem; white-space: pre-wrap; }
pre code { background: none; padding: 0; }
.prompt { background: #38f2; border-radius: 6px; }
.answer { border-left: 3px solid var(--rule); padding-left: 1rem; overflow-x: auto; }
.answer > :first-child { margin-top: .25rem; }
.answer :is(h1, h2, h3) { font-size: 1.1rem; }
blockquote { margin-left: 1rem; font-style: italic; }
ins, del { text-decoration: none; background: #2a43; }
del { background: #e443; }
table { border-collapse: collapse; }
th, td { border: 1px solid var(--rule); padding: .25rem .6rem; }
summary { cursor: pointer; }
img { max-width: 100%; }
</style>
"""
_CHANGED = re.compile(r"^(\+.*)|^(-.*)", re.MULTILINE)
_DEPTH = 50  # of quotes and lists; the parser drops what lies deeper


class _Answers(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return url.lower().startswith(("https://", "http://", "mailto:"))


def page(title: str, blocks: Iterable[Block]) -> Iterator[str]:
    ours = MarkdownIt("js-default")
    answers = _Answers("js-default", {"maxNesting": _DEPTH}).disable(["image", "reference"])
    yield f"{_HEAD}<title>{escape(title)}</title>\n</head>\n<body>\n"
    for block in blocks:
        match block.kind:
            case "line":
                shown = ours.render(block.text)
            case "answer":
                shown = f'<div class="answer">\n{_answer(answers, block.text)}</div>\n'
            case "prompt":
                shown = f'<div class="prompt">{escape(block.text)}</div>\n'
            case "code":
                shown = _code(block.text, block.language)
        if block.fold:
            shown = f"<details><summary>{block.fold}</summary>\n{shown}</details>\n"
        yield shown
    yield "</body>\n</html>\n"


def _answer(answers: MarkdownIt, text: str) -> str:
    tokens = answers.parse(text)
    if any(token.level >= _DEPTH - 1 for token in tokens):
        return _code(text, "markdown")
    return str(answers.renderer.render(tokens, answers.options, {}))


def _code(text: str, language: str) -> str:
    shown = escape(text)
    if language == "diff":
        shown = _CHANGED.sub(
            lambda at: f"<ins>{at[1]}</ins>" if at[1] else f"<del>{at[2]}</del>", shown
        )
    return f"<pre><code>{shown}</code></pre>\n"
