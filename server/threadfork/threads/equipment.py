"""What a loaded thread's tools keep between turns. None of it is stored or passes to a fork."""

from collections.abc import Awaitable, Callable, Hashable

from anyio.abc import TaskGroup

from threadfork.config.schema import Config
from threadfork.config.source import ConfigSource
from threadfork.history.settings import Settings
from threadfork.tools.bounds import bounds_for
from threadfork.tools.mcp import McpPool
from threadfork.tools.patch import patch_tool
from threadfork.tools.plan import UpdatePlan
from threadfork.tools.shell import Terminals, shell_tools
from threadfork.tools.toolbox import Toolbox
from threadfork.tools.view_image import ViewImage


class Equipment:
    def __init__(self, source: ConfigSource, tasks: TaskGroup, pool: McpPool) -> None:
        self.terminals = Terminals(tasks)
        self.mcp = pool.lease()
        self.approved: set[Hashable] = set()
        self._source = source

    async def toolbox(
        self,
        config: Config,
        settings: Settings,
        store_selection: Callable[[list[str]], Awaitable[None]],
    ) -> tuple[Toolbox, list[str]]:
        """One turn's tools, and warnings about those that are missing."""
        source = self._source
        bounds = bounds_for(
            settings.sandbox, settings.cwd, source.private_paths, source.shared_folders
        )
        built_in = [
            *shell_tools(self.terminals, bounds, source.hidden_variables(config)),
            patch_tool(bounds),
            UpdatePlan(),
            ViewImage(bounds),
        ]
        disabled = {*config.disabled_tools, *(settings.disabled_tools or ())}
        built_in = [tool for tool in built_in if tool.spec.name not in disabled]
        self.mcp.connect(config.mcp_servers, settings.cwd)
        from_mcp, warnings = await self.mcp.tools()
        return Toolbox(settings, built_in, from_mcp, store_selection), warnings

    async def close(self) -> None:
        self.mcp.close()
        await self.terminals.close()
