"""The server's own tools, made for one turn."""

from threadfork.config.schema import Config
from threadfork.tools.bounds import Bounds
from threadfork.tools.patch.applying import Patcher
from threadfork.tools.plan import UpdatePlan
from threadfork.tools.shell import Terminals, shell_tools
from threadfork.tools.tool import Tool
from threadfork.tools.view_image import ViewImage


def built_in_tools(terminals: Terminals, bounds: Bounds, config: Config) -> dict[str, Tool]:
    shell = shell_tools(terminals, bounds, config)
    tools: list[Tool] = [*shell, Patcher(bounds), UpdatePlan(), ViewImage(bounds)]
    return {tool.spec.name: tool for tool in tools}
