"""`tool_search`: with many tools, the model is offered only those that it has looked up."""

import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence

from threadfork import jsontext, limits
from threadfork.history.parts import Part, Text
from threadfork.models.model import ToolSpec
from threadfork.tools.specs import SEARCH
from threadfork.tools.tool import Arguments, Invocation

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\x00-\x7f]+")
_NAME_WEIGHT = 3
_BLURB_CHARS = 200

Select = Callable[[Sequence[str]], Awaitable[Sequence[str]]]
"""Adds tools to the selection, and returns all that are selected."""


class _Query(Arguments):
    query: str
    limit: int = limits.TOOL_SEARCH_DEFAULT


class ToolSearch:
    def __init__(self, searchable: Sequence[ToolSpec], select: Select) -> None:
        self._searchable = searchable
        self._select = select
        owners = sorted(
            {spec.name.rpartition("__")[0].removeprefix("mcp__") for spec in searchable}
        )
        sources = f" They come from: {', '.join(filter(None, owners))}." if any(owners) else ""
        self.spec = ToolSpec(
            SEARCH,
            f"Find more tools by keyword or name; those found can then be called.{sources}",
            {
                "type": "object",
                "properties": {"query": {"type": "string"}, "limit": {"type": "integer"}},
                "required": ["query"],
            },
        )

    async def run(self, call: Invocation) -> Sequence[Part]:
        given = call.parse(_Query)
        limit = max(1, min(given.limit, limits.TOOL_SEARCH_MAX))
        found = ranked(self._searchable, given.query)[:limit]
        result = {
            "tools": [{"name": s.name, "description": s.description[:_BLURB_CHARS]} for s in found],
            "active_selected_tools": await self._select([spec.name for spec in found]),
        }
        return [Text(jsontext.dumps(result).decode())]


def ranked(specs: Sequence[ToolSpec], query: str) -> list[ToolSpec]:
    """The tools that match, best first. A rare word counts most; an exact name, alone."""
    named = set(re.split(r"[\s,]+", query))
    if exact := [
        s for s in specs if s.name in named or s.name.rpartition("__")[2] == query.strip()
    ]:
        return exact
    wanted = _words(query)
    hits = [(_words(spec.name) & wanted, _words(spec.description) & wanted) for spec in specs]
    spread = Counter(word for in_name, in_text in hits for word in in_name | in_text)
    rarity = {word: math.log(1 + len(specs) / count) for word, count in spread.items()}
    scores = [
        _NAME_WEIGHT * sum(map(rarity.__getitem__, in_name)) + sum(map(rarity.__getitem__, in_text))
        for in_name, in_text in hits
    ]
    order = sorted(range(len(specs)), key=lambda position: -round(scores[position], 6))
    return [specs[position] for position in order if scores[position]]


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORDS.findall(text)}
