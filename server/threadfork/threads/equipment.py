"""What a loaded thread's tools keep between turns. None of it is stored or passes to a fork."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING

from anyio.abc import TaskGroup

from threadfork.config.schema import Config
from threadfork.config.source import ConfigSource
from threadfork.history.parts import Part
from threadfork.history.settings import Settings
from threadfork.providers.model import ToolSpec
from threadfork.tools import specs
from threadfork.tools.mcp import McpPool
from threadfork.tools.tool import Invocation, Tool
from threadfork.tools.toolbox import Toolbox
from threadfork.values import frozen

if TYPE_CHECKING:
    from threadfork.tools.shell import Terminals


@frozen
class _Offer:
    """A built-in tool. Many turns call none, so they are not made before the first call."""

    spec: ToolSpec
    tools: Callable[[], dict[str, Tool]]

    async def run(self, call: Invocation) -> Sequence[Part]:
        return await self.tools()[self.spec.name].run(call)


class Equipment:
    def __init__(self, source: ConfigSource, tasks: TaskGroup, pool: McpPool) -> None:
        self.mcp = pool.lease()
        self.approved: set[Hashable] = set()
        self._source = source
        self._tasks = tasks
        self._terminals: Terminals | None = None

    @property
    def terminals(self) -> "Terminals":
        from threadfork.tools.shell import Terminals

        if self._terminals is None:
            self._terminals = Terminals(self._tasks)
        return self._terminals

    async def toolbox(
        self,
        config: Config,
        settings: Settings,
        store_selection: Callable[[list[str]], Awaitable[None]],
    ) -> tuple[Toolbox, list[str]]:
        """One turn's tools, and warnings about those that are missing."""
        tools = cache(partial(self._built_in, config, settings))
        disabled = {*config.disabled_tools, *(settings.disabled_tools or ())}
        built_in = [_Offer(spec, tools) for spec in specs.BUILT_IN if spec.name not in disabled]
        self.mcp.connect(config.mcp_servers, settings.cwd)
        from_mcp, warnings = await self.mcp.tools()
        return Toolbox(settings, built_in, from_mcp, store_selection), warnings

    async def close(self) -> None:
        self.mcp.close()
        if self._terminals is not None:
            await self._terminals.close()

    def _built_in(self, config: Config, settings: Settings) -> dict[str, Tool]:
        from threadfork.tools.bounds import bounds_for
        from threadfork.tools.built_in import built_in_tools

        source = self._source
        bounds = bounds_for(
            settings.sandbox, settings.cwd, source.private_paths, source.shared_folders
        )
        return built_in_tools(self.terminals, bounds, source.hidden_variables(config))
