"""`exec_command`: runs a command line in a shell."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from threadfork.config.schema import Config
from threadfork.history.actions import CommandRun
from threadfork.history.parts import Part, Text
from threadfork.tools import specs
from threadfork.tools.bounds import Bounds
from threadfork.tools.clipping import clip
from threadfork.tools.sandbox import NoSandbox
from threadfork.tools.shell.descriptors import Size
from threadfork.tools.shell.environment import (
    UNATTENDED,
    Standing,
    default_shell,
    past_the_profile,
    variables_for,
)
from threadfork.tools.shell.following import Count, Patience, follow
from threadfork.tools.shell.permission import permit_command, sandbox_note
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

    def __init__(self, terminals: Terminals, bounds: Bounds, config: Config) -> None:
        self._terminals = terminals
        self._bounds = bounds
        self._config = config

    async def run(self, call: Invocation) -> Sequence[Part]:
        given, config = call.parse(_Request), self._config
        if given.login and not config.allow_login_shell:
            raise ToolError("The config allows no login shell. Leave `login` out.")
        if given.tty and config.features.get("unified_exec_tty") is False:
            raise ToolError("The config allows no terminal. Leave `tty` out.")
        argv = (given.shell or default_shell(), "-lc" if given.login else "-c", given.cmd)
        cwd = _folder(call.settings.cwd, given.workdir)
        # The model chooses the shell too, so whoever approves must see it.
        item = CommandRun(call.id, shlex.join(argv), cwd)
        call.track(item)
        rules = config.context.rules
        bounds = await permit_command(call, item, argv, self._bounds, rules, given.escalation)
        standing: Standing = "unconfined"
        if self._bounds.protective:
            standing = "confined" if bounds.protective else "approved"
        env = variables_for(config, standing) | UNATTENDED | {"PWD": cwd}
        words, env = past_the_profile(argv, env, config) if bounds.protective else (argv, env)
        size = Size() if given.tty else None
        try:
            confiner, files = await self._terminals.sandbox.confiner(bounds)
            launch = Launch(words, cwd, env, confiner, given.timeout_ms or None, size)
            terminal = await self._terminals.start(item, launch, bounds)
        except (CannotStart, NoSandbox) as error:
            message = clip(f"The command could not start: {error}")
            call.track(replace(item, status="failed", output=Text(message)))
            raise ToolError(message) from None
        item = replace(item, process_id=terminal.info.process_id)
        told = await follow(call, item, self._terminals, terminal, given)
        return [*told, *(sandbox_note(call, files) if bounds.protective else ())]


def _folder(cwd: str, workdir: str) -> str:
    folder = os.path.normpath(os.path.join(cwd, workdir))
    if not os.path.isdir(folder):
        raise ToolError(f"There is no folder {folder!r} to run the command in.")
    return folder
