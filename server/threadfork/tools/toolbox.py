"""The tools of one turn. A tool that is not offered does not run."""

from collections.abc import Awaitable, Callable, Sequence

from threadfork import limits
from threadfork.history.settings import Settings
from threadfork.models.model import ToolSpec
from threadfork.tools.client import ClientTool
from threadfork.tools.specs import SEARCH
from threadfork.tools.tool import Tool, ToolError


class Toolbox:
    def __init__(
        self,
        settings: Settings,
        built_in: Sequence[Tool],
        from_mcp: Sequence[Tool],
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
        self._selected = list(settings.selected_tools or ())
        self._store_selection = store_selection
        self._deferred: dict[str, Tool] = {}
        if SEARCH not in self._tools and (allowed is None or SEARCH in allowed):
            usable = [tool for tool in from_mcp if tool.spec.name in self._tools]
            hidden: list[Tool] = [tool for tool in from_client if tool.deferred]
            hidden += usable if len(usable) > limits.MCP_TOOLS_OFFERED else []
            self._defer([tool.spec.name for tool in hidden])

    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self._offered().values()]

    def find(self, name: str) -> Tool:
        offered = self._offered()
        if name in offered:
            return offered[name]
        if name in self._deferred:
            raise ToolError(f"Find {name} with {SEARCH} before you call it.")
        raise ToolError(f"There is no tool {name}. The tools are: {', '.join(offered) or 'none'}.")

    def _offered(self) -> dict[str, Tool]:
        return self._tools | {n: self._deferred[n] for n in self._selected if n in self._deferred}

    def _defer(self, names: Sequence[str]) -> None:
        self._deferred = {name: self._tools.pop(name) for name in names if name in self._tools}
        if self._deferred:
            from threadfork.tools.search import ToolSearch

            specs = [tool.spec for tool in self._deferred.values()]
            self._tools[SEARCH] = ToolSearch(specs, self._select)

    async def _select(self, names: Sequence[str]) -> Sequence[str]:
        if new := [name for name in names if name not in self._selected]:
            self._selected = [*self._selected, *new][-limits.TOOLS_SELECTED :]
            await self._store_selection(self._selected)
        return self._selected
