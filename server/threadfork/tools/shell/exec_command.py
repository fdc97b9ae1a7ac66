"""`exec_command`: runs a command line in a shell."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from threadfork.history.actions import CommandRun
from threadfork.history.parts import Part, Text
from threadfork.tools import specs
from threadfork.tools.bounds import UNCONFINED, Bounds
from threadfork.tools.clipping import clip
from threadfork.tools.shell.descriptors import Size
from threadfork.tools.shell.environment import UNATTENDED, default_shell, inherited_variables
from threadfork.tools.shell.following import Count, Patience, follow
from threadfork.tools.shell.permission import permit_command
from threadfork.tools.shell.process import CannotStart, Launch
from threadfork.tools.shell.terminals import Terminals
from threadfork.tools.tool import Invocation, ToolError


class _Request(Patience):
    cmd: str
    workdir: str = ""
    shell: str = ""
    login: bool = False
    tty: bool = False
    timeout_ms: Count = 0
    sandbox_permissions: Literal["use_default", "require_escalated"] = "use_default"
    justification: str = ""

    @property
    def escalation(self) -> str | None:
        if self.sandbox_permissions != "require_escalated":
            return None
        return self.justification.strip() or "Run this outside the sandbox."


class ExecCommand:
    spec = specs.EXEC_COMMAND

    def __init__(
        self, terminals: Terminals, bounds: Bounds, hidden_variables: Collection[str]
    ) -> None:
        self._terminals = terminals
        self._bounds = bounds
        self._hidden_variables = hidden_variables

    async def run(self, call: Invocation) -> Sequence[Part]:
        given = call.parse(_Request)
        argv = (given.shell or default_shell(), "-lc" if given.login else "-c", given.cmd)
        cwd = _folder(call.settings.cwd, given.workdir)
        # The model chooses the shell too, so whoever approves must see it.
        item = CommandRun(call.id, shlex.join(argv), cwd)
        call.track(item)
        confiner = await permit_command(call, item, self._bounds, given.escalation)
        env = inherited_variables(self._hidden_variables) | UNATTENDED | {"PWD": cwd}
        size = Size() if given.tty else None
        launch = Launch(argv, cwd, env, confiner, given.timeout_ms or None, size)
        try:
            bounds = self._bounds if confiner else UNCONFINED
            terminal = await self._terminals.start(item, launch, bounds)
        except CannotStart as error:
            message = clip(f"The command could not start: {error}")
            call.track(replace(item, status="failed", output=Text(message)))
            raise ToolError(message) from None
        item = replace(item, process_id=terminal.info.process_id)
        return await follow(call, item, self._terminals, terminal, given)


def _folder(cwd: str, workdir: str) -> str:
    folder = os.path.normpath(os.path.join(cwd, workdir))
    if not os.path.isdir(folder):
        raise ToolError(f"There is no folder {folder!r} to run the command in.")
    return folder
