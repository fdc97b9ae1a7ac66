"""Declares the tools behind a search in Anthropic's way, so that finding one changes no prefix.

Each is declared from the first request on, with `defer_loading`. The result of the search that
first found it becomes a `tool_reference`, which the API expands in that place.
"""

from collections.abc import Iterable, Mapping, Sequence

from threadfork.history.items import Entry, ToolCall, ToolResult, text_of
from threadfork.jsontext import JsonObject
from threadfork.models.fitting import parsed
from threadfork.models.model import ToolSpec

Loads = Mapping[str, Sequence[str]]
"""The names of the tools that each search loaded, by the id of its call."""


def split_deferred(
    tools: Sequence[ToolSpec], context: Sequence[Entry]
) -> tuple[Sequence[ToolSpec], Sequence[ToolSpec], Loads]:
    """Return the tools to declare plainly, those to defer, and the searches that load them.

    A tool whose search has been compacted away is declared plainly.
    """
    search = next((tool for tool in tools if tool.finds), None)
    if search is None:
        return tools, (), {}
    findable = {tool.name for tool in search.finds}
    calls = {e.call_id for e in context if isinstance(e, ToolCall) and e.name == search.name}
    loads = {}
    for entry in context:
        if isinstance(entry, ToolResult) and entry.call_id in calls:
            match parsed(text_of(entry.parts)):
                case {"newly_selected_tools": list(names)}:
                    loads[entry.call_id] = [name for name in map(str, names) if name in findable]
    loaded = {name for names in loads.values() for name in names}
    plain = {tool.name: tool for tool in tools if tool.name not in loaded}
    return list(plain.values()), [t for t in search.finds if t.name not in plain], loads


def refer_to_loaded(contents: Iterable[Sequence[JsonObject]], loads: Loads) -> None:
    """Put references in place of each search's text. The API refuses a result that has both."""
    for block in (block for blocks in contents for block in blocks):
        if names := loads.get(block.get("tool_use_id", "")):
            block["content"] = [{"type": "tool_reference", "tool_name": name} for name in names]
