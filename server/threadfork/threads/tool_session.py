"""What a loaded thread's tools keep between turns. None of it is stored or passes to a fork."""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from anyio.abc import TaskGroup

from threadfork.config.schema import Config
from threadfork.history.items import Part
from threadfork.history.settings import Settings
from threadfork.models.model import ToolSpec
from threadfork.threads.workspace_paths import chain_of
from threadfork.tools import specs
from threadfork.tools.mcp import McpPool
from threadfork.tools.tool import Invocation, Tool
from threadfork.tools.toolbox import Toolbox
from threadfork.workspaces import background
from threadfork.workspaces.service import Workspaces

if TYPE_CHECKING:
    from threadfork.tools.agents import Agents
    from threadfork.tools.patch.diffs import TurnDiff
    from threadfork.tools.shell import TerminalInfo, Terminals

_NEED_ENVIRONMENT = (
    "exec_command",
    "write_stdin",
    "view_image",
    *specs.EDITING,
    *(spec.name for spec in specs.FOR_AGENTS),
)


@dataclass(frozen=True, slots=True)
class _Offer:
    """A built-in tool. Many turns call none, so they are not made before the first call."""

    spec: ToolSpec
    tools: Callable[[], dict[str, Tool]]

    async def run(self, call: Invocation) -> Sequence[Part]:
        return await self.tools()[self.spec.name].run(call)


class ToolSession:
    def __init__(self, workspaces: Workspaces, tasks: TaskGroup, pool: McpPool) -> None:
        self.mcp = pool.lease()
        self.approved: set[Hashable] = set()
        self.last_toolbox: Toolbox | None = None
        self._workspaces = workspaces
        self._tasks = tasks
        self._cwd = "/"  # of the last turn that had tools
        self._terminals: Terminals | None = None
        self._diff: TurnDiff | None = None  # of the running turn

    @property
    def terminals(self) -> "Terminals":
        from threadfork.tools.shell import Terminals

        if self._terminals is None:
            self._terminals = Terminals(self._tasks, self._note_command)
        return self._terminals

    @property
    def has_commands(self) -> bool:
        return bool(self._terminals and self._terminals.list())

    async def toolbox(
        self,
        config: Config,
        settings: Settings,
        store_selection: Callable[[list[str]], Awaitable[None]],
        agents: "Callable[[], Agents]",
        recall: Tool,
    ) -> tuple[Toolbox, list[str]]:
        """One turn's tools, and warnings about those that are missing."""
        tools = cache(partial(self._built_in, config, settings, agents))
        disabled = {*config.disabled_tools, *(settings.disabled_tools or ())}
        disabled.update(_NEED_ENVIRONMENT if settings.no_environment else ())
        offered = (*(_Offer(spec, tools) for spec in (*specs.BUILT_IN, *specs.FOR_AGENTS)), recall)
        built_in = [tool for tool in offered if tool.spec.name not in disabled]
        self.mcp.connect(config.mcp_servers, settings.cwd)
        await self.mcp.start_required()
        from_mcp, warnings = await self.mcp.tools()
        self.last_toolbox = Toolbox(
            settings,
            [*built_in, *self.mcp.resource_tools()],
            from_mcp,
            store_selection,
            config.tool_output_token_limit,
        )
        return self.last_toolbox, warnings

    def end_turn(self) -> str | None:
        """Forget the turn's diff, and return it if the clients lack its last state."""
        diff, self._diff = self._diff, None
        return diff.take() if diff else None

    async def close(self) -> None:
        self.mcp.close()
        if self._terminals is not None:
            await self._terminals.close()
            self._terminals.sandbox.close()

    def _built_in(
        self, config: Config, settings: Settings, agents: "Callable[[], Agents]"
    ) -> dict[str, Tool]:
        from threadfork.tools.bounds import bounds_for
        from threadfork.tools.built_in import built_in_tools
        from threadfork.tools.patch.diffs import TurnDiff

        chain = chain_of(settings, self._workspaces)
        bounds = bounds_for(settings.sandbox_in_effect, settings.cwd, config, chain)
        self._cwd = settings.cwd
        apply = partial(
            self._workspaces.change_files, settings.cwd, chain[-1].id if chain else None
        )
        self._diff = self._diff or TurnDiff()
        return built_in_tools(self.terminals, bounds, config, apply, self._diff, chain, agents())

    def _note_command(self, command: "TerminalInfo") -> AbstractContextManager[None]:
        return background.running(self._workspaces.home, command.os_pid, (command.cwd, self._cwd))
