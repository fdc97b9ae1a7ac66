"""Decides whether a command, or input to one, needs approval, and which bounds it runs in."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import anyio

from threadfork.config.rules import Rules
from threadfork.history.items import CommandRun, Part, Text
from threadfork.tools.bounds import UNCONFINED, Bounds
from threadfork.tools.events import CommandApproval
from threadfork.tools.file_access import FileAccess
from threadfork.tools.sandbox import NoSandbox, working_program
from threadfork.tools.shell.environment import default_shell
from threadfork.tools.shell.rules import Verdict, judge
from threadfork.tools.shell.terminals import Terminal
from threadfork.tools.tool import Invocation, ToolError

_DENIAL = re.compile("Permission denied|not permitted|Read-only file system|EACCES|EROFS")


async def permit_command(
    call: Invocation,
    item: CommandRun,
    argv: Sequence[str],
    bounds: Bounds,
    rules: Rules,
    escalation: str | None,
    prefix: tuple[str, ...],
) -> Bounds:
    """Get any approval that a command needs, and return the bounds that it may run in.

    `escalation` is the model's reason to leave the sandbox. `prefix` may be offered as a rule.
    """
    verdict = await _ruling(call, rules, argv)
    is_allowed = verdict is not None and verdict.decision == "allow"
    reasons = [verdict.reason] if verdict and not is_allowed else []
    is_held = bounds.escalated().confined or bool(rules.restricted_hosts)
    is_let_out = is_allowed and not (is_held or (verdict and verdict.keeps_sandbox))
    stays = bounds.protective and escalation is None
    if bounds.protective and escalation is not None:
        if call.policy == "never":
            _refuse(call, "Leaving the sandbox needs approval", "Do it within the sandbox.")
        bounds = bounds.escalated()
        if not is_let_out:
            reasons.append(f"Outside the sandbox: {escalation}")
    elif is_let_out:
        bounds = UNCONFINED
    try:
        if bounds.confined:
            await working_program(bounds)
    except NoSandbox as lack:
        if bounds.escalated().confined:
            call.decline()
            raise ToolError(
                f"No sandbox works here ({lack}), and without one the paths that the config "
                "denies would be open. Tell the user."
            ) from None
        reasons.append(f"No sandbox works here ({lack}), so this would run unconfined")
        bounds = UNCONFINED
        if call.policy == "never":
            _refuse(call, f"{reasons[-1]}. That needs approval", "Tell the user.")
    if reasons or (call.policy == "untrusted" and not is_allowed):
        key = ("command", item.command, item.cwd, bounds.protective)  # which names the shell too
        # A rule is offered only where it would spare this very question.
        offered = prefix if not verdict and (bounds.protective if stays else not is_held) else ()
        reason = " ".join(reasons) or None
        question = CommandApproval(item.id, item.command, item.cwd, reason, prefix=offered)
        await call.approve(question, key)
    return bounds


async def permit_input(
    call: Invocation, bounds: Bounds, rules: Rules, terminal: Terminal, text: str
) -> None:
    """Get any approval that input to a process needs.

    Input to a shell or an interpreter is a command, and runs in that process's bounds. It
    gets an item of its own only if it is refused or asked about.
    """
    info = terminal.info
    item = CommandRun(
        call.id, info.command, info.cwd, process_id=info.process_id, is_follow_up=True
    )
    try:
        if reason := await _reason_to_ask(call, bounds, rules, terminal, text):
            call.track(item)
            question = CommandApproval(item.id, item.command, item.cwd, reason)
            await call.approve(question, ("input", info.item_id, text))
            call.track(replace(item, status="completed"))
    except ToolError:
        call.track(call.item or item)
        call.decline()
        raise


async def _reason_to_ask(
    call: Invocation, bounds: Bounds, rules: Rules, terminal: Terminal, text: str
) -> str | None:
    verdict = await _ruling(call, rules, (default_shell(), "-c", terminal.unfinished_line + text))
    reason = f"Type into this running command: {text!r}"
    if not terminal.bounds.is_within(bounds):
        where = "in a looser sandbox" if terminal.bounds.protective else "outside the sandbox"
        if call.policy == "never":
            _refuse(call, f"That process runs {where}, so input needs approval", "Start another.")
        reason = f"Type into this command, which runs {where}: {text!r}"
    elif call.policy != "untrusted" and not (verdict and verdict.decision == "prompt"):
        return None
    return reason


def sandbox_note(call: Invocation, files: FileAccess) -> list[Part]:
    """Tells the model that the sandbox may have stood in its command's way, and what it can do."""
    item = call.item
    assert isinstance(item, CommandRun)
    output = item.output.text if item.output else ""
    if hidden := _hidden_path_in(f"{item.command}\n{output}", files):
        cause = f"The sandbox hides {hidden}."
    elif item.status == "failed" and _DENIAL.search(output):
        cause = "The sandbox may have refused this."
    else:
        return []
    if call.policy == "never":
        return [Text(f"\n[{cause} This thread cannot ask for an escalation; tell the user.]")]
    ask = 'run the command again with sandbox_permissions: "require_escalated"'
    return [Text(f"\n[{cause} If the task needs it, you may ask for an escalation: {ask}.]")]


def _hidden_path_in(text: str, files: FileAccess) -> Path | None:
    home = Path.home()
    for path in (*files.entries, *files.links):
        name = str(path.relative_to(home) if home in path.parents else path)
        is_named = name in text and re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text)
        if is_named and os.path.exists(path) and files.at(Path(os.path.realpath(path))) == "deny":
            return path
    return None


async def _ruling(call: Invocation, rules: Rules, argv: Sequence[str]) -> Verdict | None:
    """Return what the user's rules say. Raises ToolError if the command cannot run."""
    verdict = await anyio.to_thread.run_sync(judge, rules, argv)
    if verdict and verdict.decision == "forbidden":
        call.decline()
        raise ToolError(verdict.reason)
    match call.settings.approval_policy:
        case "never" | {"granular": {"rules": False}} if verdict and verdict.decision == "prompt":
            _refuse(call, f"{verdict.reason} That needs approval", "Tell the user.")
    return verdict


def _refuse(call: Invocation, need: str, advice: str) -> NoReturn:
    call.decline()
    raise ToolError(f"{need}, and this thread never asks for it. {advice}")
