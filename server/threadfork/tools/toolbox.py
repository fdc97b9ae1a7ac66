"""The tools of one turn, the client's own among them.

When there are many, the model is offered only those that it has looked up with `tool_search`.
"""

import math
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Protocol

from threadfork import jsontext, limits
from threadfork.history.images import image_from_url
from threadfork.history.items import ExternalCall, Part, Text
from threadfork.history.settings import Settings
from threadfork.jsontext import JsonObject
from threadfork.models.model import ToolSpec
from threadfork.refusal import Refusal
from threadfork.tools.events import ClientToolCall
from threadfork.tools.results import clip_parts
from threadfork.tools.specs import EDITING, SEARCH, editing_tools
from threadfork.tools.tool import Arguments, Invocation, Tool, ToolError


class ClientTool:
    def __init__(self, declared: JsonObject) -> None:
        """`declared` is one of a thread's `dynamic_tools`."""
        self._namespace: str | None = declared["namespace"]
        self._name: str = declared["name"]
        self.deferred: bool = declared["deferred"]
        parameters = {"type": "object", "properties": {}} | declared["parameters"]
        self.spec = ToolSpec(
            full_name(self._namespace, self._name), declared["description"], parameters
        )

    async def run(self, call: Invocation) -> Sequence[Part]:
        item = ExternalCall(call.id, "client", self._namespace, self._name, call.arguments)
        call.track(item)
        question = ClientToolCall(call.id, self._namespace, self._name, call.arguments)
        succeeded, parts = _outcome(await call.host.ask(question))
        parts = clip_parts(parts)
        call.track(replace(item, status="completed" if succeeded else "failed", parts=parts))
        return parts if succeeded else (Text("The tool failed."), *parts)


def full_name(namespace: str | None, name: str) -> str:
    return f"{namespace}__{name}" if namespace else name


def _outcome(answer: JsonObject | str) -> tuple[bool, Sequence[Part]]:
    match answer:
        case str(message) | {"errorMessage": str(message)}:
            return False, [Text(message)]
        case {"success": bool(succeeded), "contentItems": list(items)}:
            return succeeded, [_part(item) for item in items]
        case {"success": bool(succeeded), "structuredContent": content}:
            return succeeded, [Text(jsontext.dumps(content).decode())]
    return False, [Text("The client's reply lacks `success` or `contentItems`.")]


def _part(item: object) -> Part:
    match item:
        case {"type": "inputText", "text": str(text)}:
            return Text(text)
        case {"type": "inputImage", "imageUrl": str(url)}:
            try:
                return image_from_url(url, None)
            except Refusal as refusal:
                return Text(f"[left out: {refusal.message}]")
    return Text("[left out: content that is neither text nor an image]")


_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\x00-\x7f]+")
_NAME_WEIGHT = 3
_BLURB_CHARS = 200

Select = Callable[[Sequence[str]], Awaitable[JsonObject]]


class ServerTool(Tool, Protocol):
    @property
    def guide(self) -> str:
        """What its server tells models about all of its tools, if anything."""


class Toolbox:
    """The tools that the model may call in one turn."""

    def __init__(
        self,
        settings: Settings,
        built_in: Sequence[Tool],
        from_mcp: Sequence[ServerTool],
        store_selection: Callable[[list[str]], Awaitable[None]],
        output_tokens: int | None = None,
    ) -> None:
        asked = (
            limits.TOOL_OUTPUT_BYTES
            if output_tokens is None
            else output_tokens * limits.BYTES_PER_TOKEN
        )
        self.output_bytes = min(asked, limits.TOOL_OUTPUT_BYTES)  # of one result
        allowed = settings.tool_allowlist
        from_client = [ClientTool(declared) for declared in settings.dynamic_tools or ()]
        # A client's tool replaces one of ours with the same name.
        self._tools = {
            tool.spec.name: tool
            for tool in (*built_in, *from_mcp, *from_client)
            if allowed is None or tool.spec.name in allowed
        }
        # These are not offered, but they run: a fork's model may follow the calls that it inherits.
        unsuited = EDITING - editing_tools(settings.model) if allowed is None else frozenset()
        self._unlisted = unsuited - {tool.spec.name for tool in from_client}
        self._guides = {tool.spec.name: tool.guide for tool in from_mcp if tool.guide}
        self._selected = list(settings.selected_tools or ())
        self._store_selection = store_selection
        self._deferred: dict[str, Tool] = {}
        if SEARCH not in self._tools and (allowed is None or SEARCH in allowed):
            usable = [tool for tool in from_mcp if tool.spec.name in self._tools]
            hidden: list[Tool] = [tool for tool in from_client if tool.deferred]
            hidden += usable if len(usable) > limits.MCP_TOOLS_OFFERED else []
            self._defer([tool.spec.name for tool in hidden])

    def specs(self) -> list[ToolSpec]:
        """The tools to offer. A server's guide goes with the first that leads to that server."""
        specs, told = [], set[str]()
        for spec in (tool.spec for tool in self._offered().values()):
            guides = dict.fromkeys(self._guides.get(each.name) for each in (spec, *spec.finds))
            new = [guide for guide in guides if guide and guide not in told]
            told.update(new)
            specs.append(replace(spec, description="\n\n".join([spec.description, *new])))
        return specs

    def find(self, name: str) -> Tool:
        offered = self._offered()
        if tool := offered.get(name) or self._tools.get(name):
            return tool
        if name in self._deferred:
            raise ToolError(f"Find {name} with {SEARCH} before you call it.")
        raise ToolError(f"There is no tool {name}. The tools are: {', '.join(offered) or 'none'}.")

    def _offered(self) -> dict[str, Tool]:
        listed = {name: tool for name, tool in self._tools.items() if name not in self._unlisted}
        return listed | {n: self._deferred[n] for n in self._selected if n in self._deferred}

    def _defer(self, names: Sequence[str]) -> None:
        self._deferred = {name: self._tools.pop(name) for name in names if name in self._tools}
        if self._deferred:
            specs = [tool.spec for tool in self._deferred.values()]
            self._tools[SEARCH] = ToolSearch(specs, self._select)

    async def _select(self, names: Sequence[str]) -> JsonObject:
        """Add tools to the selection. Returns what the model is told of it."""
        if new := [name for name in names if name not in self._selected]:
            self._selected = [*self._selected, *new][-limits.TOOLS_SELECTED :]
            await self._store_selection(self._selected)
        return {"newly_selected_tools": new, "active_selected_tools": self._selected}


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
            searchable,
        )

    async def run(self, call: Invocation) -> Sequence[Part]:
        given = call.parse(_Query)
        limit = max(1, min(given.limit, limits.TOOL_SEARCH_MAX))
        found = ranked(self._searchable, given.query)[:limit]
        result = {
            "tools": [{"name": s.name, "description": s.description[:_BLURB_CHARS]} for s in found],
            **await self._select([spec.name for spec in found]),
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
