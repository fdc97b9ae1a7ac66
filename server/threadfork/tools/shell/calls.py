"""The tools `exec_command` and `write_stdin`, and how a call of either waits for output."""

import os
import shlex
import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import anyio
from pydantic import Field

from threadfork import limits
from threadfork.config.rules import Rule, Rules
from threadfork.config.schema import Config
from threadfork.history.items import CommandRun, Part, Text
from threadfork.tools import specs
from threadfork.tools.bounds import Bounds
from threadfork.tools.events import TerminalInput, Warned
from threadfork.tools.file_access import file_access
from threadfork.tools.lookalikes import as_on_disk
from threadfork.tools.results import clip
from threadfork.tools.sandbox import NoSandbox
from threadfork.tools.shell.always_allow import prefix_to_offer, save_rule
from threadfork.tools.shell.descriptors import Size
from threadfork.tools.shell.environment import (
    Standing,
    default_shell,
    shell_command,
)
from threadfork.tools.shell.patch_command import patch_in
from threadfork.tools.shell.permission import permit_command, permit_input, sandbox_note
from threadfork.tools.shell.process import CannotStart, Launch
from threadfork.tools.shell.rules import programs_in
from threadfork.tools.shell.terminals import CTRL_C, Terminal, Terminals
from threadfork.tools.tool import Arguments, Invocation, ToolError
from threadfork.workspaces.workspace import Workspace

Count = Annotated[int, Field(ge=0, lt=2**53)]
ApplyPatch = Callable[[Invocation, str, str], Awaitable[Sequence[Part]]]  # a patch, and its folder


class Patience(Arguments):
    yield_time_ms: Count | None = None
    max_output_tokens: Count | None = None

    def seconds(self, default_ms: int) -> float:
        wanted = default_ms if self.yield_time_ms is None else self.yield_time_ms
        return min(wanted, limits.COMMAND_YIELD_MAX_MS) / 1000

    @property
    def output_bytes(self) -> int:
        return limits.BYTES_PER_TOKEN * (self.max_output_tokens or limits.TOOL_OUTPUT_BYTES)


class _Request(Patience):
    cmd: str
    workdir: str = ""
    shell: str = ""
    login: bool = False
    tty: bool = False
    timeout_ms: Count = 0
    sandbox_permissions: Literal["use_default", "require_escalated"] = "use_default"
    justification: str = ""
    prefix_rule: list[str] | str = ""

    @property
    def escalation(self) -> str | None:
        if self.sandbox_permissions != "require_escalated":
            return None
        return self.justification.strip() or "The agent gives no reason."


class ExecCommand:
    spec = specs.EXEC_COMMAND

    def __init__(
        self,
        terminals: Terminals,
        bounds: Bounds,
        config: Config,
        patch: ApplyPatch | None,
        workspaces: Sequence[Workspace],
    ) -> None:
        self._workspaces = workspaces
        self._patch = patch
        self._terminals = terminals
        self._bounds = bounds
        self._config = config
        self._rules = config.context.rules  # and those that are saved during this turn

    async def run(self, call: Invocation) -> Sequence[Part]:
        given, config = call.parse(_Request), self._config
        cwd = await anyio.to_thread.run_sync(_folder, call.settings.cwd, given.workdir)
        allowed = call.settings.tool_allowlist
        may_edit = allowed is None or specs.EDITING.intersection(allowed)
        if (
            self._patch
            and may_edit
            and (found := await anyio.to_thread.run_sync(patch_in, given.cmd))
        ):
            cwd = await anyio.to_thread.run_sync(_folder, cwd, found.folder)
            return await self._patch(call, found.patch, cwd)
        if given.login and not config.allow_login_shell:
            raise ToolError("The config allows no login shell. Leave `login` out.")
        if given.tty and config.features.get("unified_exec_tty") is False:
            raise ToolError("The config allows no terminal. Leave `tty` out.")
        argv = (given.shell or default_shell(), "-lc" if given.login else "-c", given.cmd)
        # The model chooses the shell too, so whoever approves must see it.
        item = CommandRun(call.id, shlex.join(argv), cwd)
        call.track(item)
        if not await anyio.to_thread.run_sync(os.path.isdir, cwd):
            raise _failure(call, item, f"There is no folder {cwd!r} to run the command in.")
        bounds = await self._permit(call, item, argv, given)
        standing: Standing = "unconfined"
        if self._bounds.protective:
            standing = "confined" if bounds.protective else "approved"
        words, env = shell_command(argv, config, standing, cwd, self._workspaces)
        size = Size() if given.tty else None
        try:
            confiner, files = await self._terminals.sandbox.confiner(bounds)
            launch = Launch(words, cwd, env, confiner, given.timeout_ms or None, size)
            terminal = await self._terminals.start(item, launch, bounds)
        except (CannotStart, NoSandbox) as error:
            raise _failure(call, item, f"The command could not start: {error}") from None
        try:
            async with terminal.streaming(call.host.emit, call.host.room):
                output = await _wait(self._terminals, terminal, given)
                call.track(terminal.as_item())
        except BaseException:
            await self._terminals.close([item.id])
            call.track(replace(terminal.as_item(), status="running", exit_code=None))
            raise
        return [*output, *(sandbox_note(call, files) if bounds.protective else ())]

    async def _permit(
        self, call: Invocation, item: CommandRun, argv: tuple[str, str, str], given: _Request
    ) -> Bounds:
        config, stays = self._config, self._bounds.protective and not given.escalation
        rules = self._rules.only(lambda rule: stays or not rule.keeps_sandbox)
        prefix: tuple[str, ...] = ()
        if given.escalation or call.policy == "untrusted":
            hint = given.prefix_rule
            words = hint.split() if isinstance(hint, str) else hint
            prefix = prefix_to_offer(rules, argv, words, keeps_sandbox=stays)
        may_leave = (prefix and not stays) or any(map(_lifts_sandbox, rules.commands))
        if may_leave and await anyio.to_thread.run_sync(
            self._runs_own_program, argv, config, item.cwd
        ):
            rules, prefix = rules.only(lambda r: not _lifts_sandbox(r)), prefix if stays else ()
        bounds = await permit_command(
            call, item, argv, self._bounds, rules, given.escalation, prefix
        )
        if call.allowed_prefix:
            rule = Rule(tuple((word,) for word in prefix), "allow", keeps_sandbox=stays)
            try:
                await anyio.to_thread.run_sync(save_rule, config.context.user_folders[0], rule)
                self._rules += Rules((rule,))
            except OSError as error:
                call.host.emit(Warned(f"This runs once, because the rule was not saved: {error}"))
        return bounds

    def _runs_own_program(self, argv: tuple[str, str, str], config: Config, cwd: str) -> bool:
        """Whether the PATH leads a name in the line to a program that the agent can write."""
        if not self._bounds.protective:
            return False
        env = shell_command(argv, config, "approved", cwd, self._workspaces)[1]
        search = os.pathsep.join(os.path.join(cwd, each) for each in os.get_exec_path(env))
        files, own = file_access(self._bounds), [each.path for each in self._workspaces]
        names = (
            name for name in programs_in(argv[2]) if "/" not in name
        )  # a rule names a path whole
        for found in filter(None, (shutil.which(name, path=search) for name in names)):
            for place in (Path(found).parent.resolve() / Path(found).name, Path(found).resolve()):
                if files.may_write(place) or any(map(place.is_relative_to, own)):
                    return True
        return False


def _lifts_sandbox(rule: Rule) -> bool:
    return rule.decision == "allow" and not rule.keeps_sandbox


def _folder(cwd: str, workdir: str) -> str:
    workdir = os.path.expanduser(workdir) if workdir.partition("/")[0] == "~" else workdir
    return str(as_on_disk(Path(os.path.normpath(os.path.join(cwd, workdir)))))


def _failure(call: Invocation, item: CommandRun, message: str) -> ToolError:
    call.track(replace(item, status="failed", output=Text(clip(message))))
    return ToolError(message)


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
        if typed and running:
            await permit_input(call, self._bounds, self._rules, terminal, given.chars)
        if running:
            call.host.emit(TerminalInput(info.item_id, info.process_id, given.chars))
        terminal.was_polled = True
        return await _wait(self._terminals, terminal, given, typed)


async def _wait(
    terminals: Terminals, terminal: Terminal, patience: Patience, typed: bytes = b""
) -> Sequence[Part]:
    """Wait until a process ends or the yield time is over, and give what the model is told."""
    began = anyio.current_time()
    default_ms = limits.COMMAND_INPUT_YIELD_MS if typed else limits.COMMAND_YIELD_MS
    delivered = not typed

    async def deliver() -> None:
        nonlocal delivered
        delivered = await terminal.type(typed)

    async with anyio.create_task_group() as tasks:
        if typed:
            tasks.start_soon(deliver)
        with anyio.move_on_after(patience.seconds(default_ms)):
            await terminal.ended.wait()
        tasks.cancel_scope.cancel()
    if terminal.ended.is_set():
        await terminal.settled()
        terminals.forget(terminal)
    header = _header(terminal, anyio.current_time() - began, delivered)
    return [Text(header), terminal.take_output(patience.output_bytes)]


def _header(terminal: Terminal, seconds: float, delivered: bool) -> str:
    lines = [f"Wall time: {seconds:.1f} seconds"]
    if not delivered:
        lines.append("The process did not take all of the input.")
    if not terminal.ended.is_set():
        lines.append(f"Process running with session ID {terminal.info.process_id}")
    elif terminal.exit_code is None:
        lines.append("The process was ended, because the server is stopping.")
    else:
        if terminal.process.timed_out:
            lines.append("The command timed out and was ended.")
        lines.append(f"Process exited with code {terminal.exit_code}")
    return "\n".join([*lines, "Output:"])
