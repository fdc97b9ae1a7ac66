"""`write_stdin`: types into a running command, or waits for more of its output."""

from collections.abc import Sequence

from threadfork.config.rules import Rules
from threadfork.history.actions import CommandRun
from threadfork.history.parts import Part
from threadfork.tools import specs
from threadfork.tools.bounds import Bounds
from threadfork.tools.events import TerminalInput
from threadfork.tools.shell.following import Patience, follow
from threadfork.tools.shell.permission import permit_input
from threadfork.tools.shell.terminals import CTRL_C, Terminals
from threadfork.tools.tool import Invocation, ToolError


class _Input(Patience):
    session_id: int
    chars: str = ""


class WriteStdin:
    spec = specs.WRITE_STDIN

    def __init__(self, terminals: Terminals, bounds: Bounds, rules: Rules) -> None:
        self._rules = rules
        self._terminals = terminals
        self._bounds = bounds

    async def run(self, call: Invocation) -> Sequence[Part]:
        given = call.parse(_Input)
        terminal = self._terminals.find(str(given.session_id))
        if terminal is None:
            raise ToolError(f"There is no session {given.session_id}. Its process has ended.")
        info, typed = terminal.info, given.chars.encode(errors="replace")
        running = not terminal.ended.is_set()
        if running and not terminal.tty and typed not in (b"", CTRL_C):
            raise ToolError("That command takes no input. Run it again with `tty` set to true.")
        item = CommandRun(
            call.id, info.command, info.cwd, process_id=info.process_id, is_follow_up=True
        )
        call.track(item)
        if typed and running:
            await permit_input(call, item, self._bounds, self._rules, terminal, given.chars)
            call.host.emit(TerminalInput(call.id, info.process_id, given.chars))
        return await follow(call, item, self._terminals, terminal, given, typed)
