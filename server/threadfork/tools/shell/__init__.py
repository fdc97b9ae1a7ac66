"""Commands: the tools `exec_command` and `write_stdin`, and the processes behind them."""

from collections.abc import Sequence

from threadfork.config.schema import Config
from threadfork.tools.bounds import Bounds
from threadfork.tools.shell.calls import ApplyPatch, ExecCommand, WriteStdin
from threadfork.tools.shell.terminals import TerminalInfo, Terminals
from threadfork.tools.tool import Tool
from threadfork.workspaces.workspace import Workspace

__all__ = ["TerminalInfo", "Terminals", "shell_tools"]


def shell_tools(
    terminals: Terminals,
    bounds: Bounds,
    config: Config,
    patch: ApplyPatch | None = None,
    workspaces: Sequence[Workspace] = (),
) -> list[Tool]:
    return [
        ExecCommand(terminals, bounds, config, patch, workspaces),
        WriteStdin(terminals, bounds, config.context.rules),
    ]
