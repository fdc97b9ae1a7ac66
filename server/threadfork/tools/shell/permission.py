"""Whether a command, or input to one, needs the user's word, and which bounds it then runs in."""

from typing import NoReturn

from threadfork.history.actions import CommandRun
from threadfork.tools.bounds import UNCONFINED, Bounds
from threadfork.tools.events import CommandApproval
from threadfork.tools.sandbox import Confiner, NoSandbox, find_confiner
from threadfork.tools.shell.terminals import Terminal
from threadfork.tools.tool import Invocation, ToolError


async def permit_command(
    call: Invocation, item: CommandRun, bounds: Bounds, escalation: str | None
) -> Confiner | None:
    """None if it may run unconfined. `escalation` is the model's reason to leave the sandbox."""
    confiner, reason = None, None
    if bounds.confined and escalation is not None:
        if call.policy == "never":
            _refuse(call, "Leaving the sandbox needs approval", "Do it within the sandbox.")
        reason = escalation
    else:
        try:
            confiner = await find_confiner(bounds)
        except NoSandbox as lack:
            reason = f"No sandbox works here ({lack}), so this would run unconfined"
            if call.policy == "never":
                _refuse(call, f"{reason}. That needs approval", "Tell the user.")
    if reason is not None or call.policy == "untrusted":
        # The item's command names the shell too.
        key = ("command", item.command, item.cwd, confiner is None)
        await call.approve(CommandApproval(item.id, item.command, item.cwd, reason), key)
    return confiner


async def permit_input(
    call: Invocation, item: CommandRun, bounds: Bounds, terminal: Terminal, text: str
) -> None:
    """Input to a shell or an interpreter is a command, and runs in that process's bounds."""
    reason = f"Type into this running command: {text!r}"
    if not terminal.bounds.is_within(bounds):
        where = "outside the sandbox" if terminal.bounds == UNCONFINED else "in a looser sandbox"
        if call.policy == "never":
            _refuse(call, f"That process runs {where}, so input needs approval", "Start another.")
        reason = f"Type into this command, which runs {where}: {text!r}"
    elif call.policy != "untrusted":
        return
    key = ("input", terminal.info.item_id, text)
    await call.approve(CommandApproval(item.id, item.command, item.cwd, reason), key)


def _refuse(call: Invocation, need: str, advice: str) -> NoReturn:
    call.decline()
    raise ToolError(f"{need}, and this thread never asks for it. {advice}")
