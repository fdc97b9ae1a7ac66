"""Commands: the tools `exec_command` and `write_stdin`, and the processes behind them."""

from threadfork.config.schema import Config
from threadfork.tools.bounds import Bounds
from threadfork.tools.shell.calls import ApplyPatch, ExecCommand, WriteStdin
from threadfork.tools.shell.terminals import TerminalInfo, Terminals
from threadfork.tools.tool import Tool

__all__ = ["TerminalInfo", "Terminals", "shell_tools"]


def shell_tools(
    terminals: Terminals, bounds: Bounds, config: Config, patch: ApplyPatch | None = None
) -> list[Tool]:
    return [
        ExecCommand(terminals, bounds, config, patch),
        WriteStdin(terminals, bounds, config.context.rules),
    ]
