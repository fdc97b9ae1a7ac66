"""Records the README's animation: the real chat, on a pseudo-terminal, with a scripted model.

Run it with `make recording`. Each frame is the screen at one moment; the pauses are made up.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from html import escape
from itertools import groupby
from pathlib import Path

import pyte

from tests.support.model import MockModel, Seen, closes, completed, delta, opens, says
from tests.support.servers import Site
from tests.support.terminal import Terminal
from tests.support.tooling import call, will_call

PICTURE = Path(__file__).parents[1] / "docs/images/chat.svg"
COLUMNS, ROWS, CELL, LINE, MARGIN = 97, 28, 8.4, 18, 12
COLOURS = {
    "red": "#f47067",
    "green": "#6bc46d",
    "brown": "#daaa3f",
    "blue": "#6cb6ff",
    "magenta": "#dcbdfb",
    "cyan": "#56d4dd",
    "black": "#8b949e",
}
SOURCE = "def mean(values):\n    return sum(values) / (len(values) - 1)\n"
FIXED = "    return sum(values) / len(values)"
CHECK = "python3 -c 'from stats import mean; print(mean([2, 4]))'"
ANSWER = [
    "## The cause\n\n`mean` divides by ",
    "**one less** than the count:\n\n",
    "```python\nreturn sum(values) / (len(values) - 1)\n```\n\n",
    "So the mean of 2 and 4 comes out as 6.",
]

Frame = tuple[list[str], float]  # the rows as SVG, and for how many seconds they stay


class Screen(pyte.Screen):
    def select_graphic_rendition(self, *codes: int, **more: bool) -> None:
        """Show dim text as grey, since pyte has no such attribute."""
        super().select_graphic_rendition(*(90 if c == 2 else c for c in codes), **more)


def edit(old: str, new: str) -> dict[str, str]:
    hunk = f"*** Update File: stats.py\n@@\n-{old}\n+{new}"
    return {"input": f"*** Begin Patch\n{hunk}\n*** End Patch"}


def play(chat: Terminal, model: MockModel) -> Iterator[Frame]:
    def frame(seconds: float) -> Frame:
        return [row_of(chat.screen, y) for y in range(ROWS)], seconds

    def typing(text: str) -> Iterator[Frame]:
        typed = ""
        for word in re.findall(r"\s*\S+", text):
            chat.type(word)
            chat.has(rf"{re.escape(typed := typed + word)}\n[\s\S]* · ")
            yield frame(0.2)

    chat.has("May the agent")
    yield frame(2)
    chat.type("y\r")
    chat.rests()
    yield frame(1)
    yield from typing("Why is the mean wrong in @st")
    chat.has(r"test_stats\.py[\s\S]* · ")
    yield frame(1.2)
    chat.type("\t")
    chat.has(r"in stats\.py\n[\s\S]* · ")
    yield frame(0.7)

    will_call(model, "exec_command", {"cmd": CHECK})
    gates = [model.gate() for _ in ANSWER]
    steps = [
        step for piece, gate in zip(ANSWER, gates, strict=True) for step in (delta(piece), gate)
    ]
    model.script(opens(), *steps, closes("".join(ANSWER)), completed(2100, 60))
    chat.type("\r")
    for seen, gate in zip(("divides by", "the count", r"- 1\)", "as 6"), gates, strict=True):
        chat.has(rf"{seen}[\s\S]*Esc stops[\s\S]* · ")
        yield frame(0.7)
        if gate is not gates[-1]:
            gate.set()
    yield from typing("Then fix it")
    chat.type("\r")
    chat.has(r"↳ Then fix it\n\n>\n+.* · ")
    yield frame(1.2)
    will_call(model, "apply_patch", edit(SOURCE.splitlines()[1], FIXED))
    model.reply("Fixed: it now divides by `len(values)`.")
    gates[-1].set()
    chat.rests("Fixed")
    yield frame(3)

    yield from typing("/try -n 2 Handle an empty list")
    ways = [
        "    return sum(values) / (len(values) or 1)",
        "    return sum(values) / len(values) if values else None",
    ]

    def attempt(seen: Seen) -> list[object]:
        if "role" in seen.body["input"][-1]:
            return [call("apply_patch", edit(FIXED, ways.pop()), ""), completed()]
        return [*says("Done."), completed()]

    model._scripts.extend([attempt] * 4)  # the forks ask in any order
    chat.type("\r")
    chat.rests("goes on in it")
    yield frame(6)


def row_of(screen: pyte.Screen, y: int) -> str:
    cells = enumerate(screen.buffer[y][x] for x in range(COLUMNS))
    spans = []
    for (colour, bold), run in groupby(cells, lambda cell: (cell[1].fg, cell[1].bold)):
        columns, characters = zip(*run, strict=True)
        text = "".join(each.data for each in characters)
        fill = COLOURS.get(colour.removeprefix("bright"))
        style = f' fill="{fill}"' * bool(fill) + ' font-weight="bold"' * bold
        for words in re.finditer(r"\S+( \S+)*", text):
            x, length = (columns[0] + words.start()) * CELL, len(words[0]) * CELL
            spans.append(
                f'<text x="{x:g}" textLength="{length:g}"{style}>{escape(words[0])}</text>'
            )
    return "".join(spans)


def picture(frames: list[Frame]) -> str:
    """The frames side by side on a strip that moves. Without motion, the last one shows."""
    width, height = round(COLUMNS * CELL) + 2 * MARGIN, ROWS * LINE + 2 * MARGIN
    ids = {
        row: n for n, row in enumerate(dict.fromkeys(r for rows, _ in frames for r in rows if r))
    }
    total, elapsed, moves, strip = sum(seconds for _, seconds in frames), 0.0, [], []
    for place, (rows, seconds) in enumerate(frames, 1 - len(frames)):
        moves.append(f"{100 * elapsed / total:.1f}%{{transform:translateX({-place * width}px)}}")
        elapsed += seconds
        used = "".join(f'<use href="#r{ids[r]}" y="{y * LINE}"/>' for y, r in enumerate(rows) if r)
        strip.append(f'<g transform="translate({place * width + MARGIN} {MARGIN + 13})">{used}</g>')
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            'font-family="Menlo,DejaVu Sans Mono,monospace" font-size="14" fill="#d1d7e0">',
            f"<style>@keyframes play{{{''.join(moves)}}}",
            "@media(prefers-reduced-motion:no-preference)"
            f"{{#strip{{animation:play {total:.1f}s step-end infinite}}}}</style>",
            '<rect width="100%" height="100%" rx="8" fill="#1c2128"/><defs>',
            *(f'<g id="r{number}">{row}</g>' for row, number in ids.items()),
            '</defs><g id="strip">',
            *strip,
            "</g></svg>\n",
        ]
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as root, MockModel() as model:
        site = Site(Path(root), model.url, None)
        config = re.sub("(sandbox_mode|model_context_window).*", "", site.config.read_text())
        site.config.write_text(config.replace("mock-model", "scripted"))
        (site.project / "stats.py").write_text(SOURCE)
        (site.project / "test_stats.py").write_text("from stats import mean\n")
        subprocess.run(["git", "init", "-q", site.project], check=True)
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        with Terminal(site, screen=Screen(COLUMNS, ROWS), env=env) as chat:
            PICTURE.write_text(picture(list(play(chat, model))), "utf-8")


if __name__ == "__main__":
    main()
