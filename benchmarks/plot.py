"""Draws cost against history length as an SVG, in colours that suit light and dark pages."""

import math
from collections.abc import Iterator, Sequence

from benchmarks.suites import CODEX, LENGTHS, OURS
from benchmarks.tables import Row, number

PANELS = {"fork": "Fork", "turn-long": "A turn", "read-warm": "Read with all turns"}

_COLOURS = {CODEX: "#d1701f", OURS: "#2f81f7"}
_INK = "#7d8590"
_LEFT, _TOP, _WIDTH, _HEIGHT, _GAP = 76, 58, 180, 180, 76


def history_plot(rows: Sequence[Row]) -> str:
    """Both axes are logarithmic, and the panels share them."""
    figures = [row.figure(side) for row in rows for side in _COLOURS]
    decades = range(math.floor(math.log10(min(figures))), math.ceil(math.log10(max(figures))) + 1)
    width, height = _LEFT + len(PANELS) * (_WIDTH + _GAP), _TOP + _HEIGHT + 46
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" font-size="12" '
        f'fill="{_INK}" role="img">',
        "<title>Time against the length of a thread, for threadfork and Codex</title>",
    ]
    for place, (side, colour) in enumerate(_COLOURS.items()):
        lines.append(_text(_LEFT + place * 72, 16, f"&#9679; {side}", _bold(colour)))
    for decade in decades:
        label, y = f"{10**decade:,g} ms", _y(10**decade, decades) + 4
        lines.append(_text(_LEFT - 8, y, label, 'text-anchor="end"'))
    for place, (name, title) in enumerate(PANELS.items()):
        left = _LEFT + place * (_WIDTH + _GAP)
        lines += _panel(left, title, [row for row in rows if row.name == name], decades)
    return "\n".join([*lines, "</svg>\n"])


def _panel(left: int, title: str, rows: Sequence[Row], decades: range) -> Iterator[str]:
    centred, bottom = 'text-anchor="middle"', _TOP + _HEIGHT
    xs = [left + _WIDTH * math.log(n / LENGTHS[0], LENGTHS[-1] / LENGTHS[0]) for n in LENGTHS]
    yield _text(left, _TOP - 12, title, 'font-size="14" font-weight="600"')
    grid = "".join(f"M{left} {_y(10**decade, decades):.1f}h{_WIDTH}" for decade in decades)
    yield f'<path d="{grid}" stroke="{_INK}" stroke-opacity="0.3"/>'
    for x, turns in zip(xs, LENGTHS, strict=True):
        yield _text(x, bottom + 18, f"{turns:,}", centred)
    yield _text(left + _WIDTH / 2, bottom + 38, "turns in the thread", centred)
    for side, colour in _COLOURS.items():
        points = [(x, _y(row.figure(side), decades)) for x, row in zip(xs, rows, strict=True)]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        yield f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
        for x, y in points:
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" fill="{colour}"/>'
        x, y = points[-1]
        yield _text(x + 7, y + 4, f"{number(rows[-1].figure(side))} ms", _bold(colour))


def _y(ms: float, decades: range) -> float:
    return _TOP + _HEIGHT * (decades[-1] - math.log10(ms)) / (len(decades) - 1)


def _bold(colour: str) -> str:
    return f'fill="{colour}" font-weight="600"'


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{text}</text>'
