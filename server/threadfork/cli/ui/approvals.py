"""Puts approvals to the person at the terminal. Without one, they are declined."""

import json
import os
import termios
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import anyio
import click

from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.labels import path_for_people
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import can_ask, clip, paint
from threadfork_client import Approval, McpCall
from threadfork_protocol.tools import ApprovalDecision

_QUESTION = "Allow? [y]es, [a]lways in this session, [N]o: "
_ANSWERS: dict[str, ApprovalDecision] = {
    **dict.fromkeys(("y", "yes"), "accept"),
    **dict.fromkeys(("a", "always"), "acceptForSession"),
    **dict.fromkeys(("", "n", "no"), "decline"),
}
_ONCE_QUESTION = "Allow? [y]es, [N]o: "
_ONCE_ANSWERS = {typed: each for typed, each in _ANSWERS.items() if each != "acceptForSession"}
_LINE_BYTES = 4096


class Approver:
    """Asks one question at a time. `askers` names the threads, where several run at once."""

    def __init__(self, askers: Mapping[str, str] | None = None) -> None:
        self._askers = {} if askers is None else askers
        self._one_at_a_time = anyio.Lock()

    async def ask(self, approval: Approval) -> ApprovalDecision:
        who = self._askers.get(approval.thread_id, "The agent")
        if not can_ask():
            screen().warn(_declined(who, approval))
            return "decline"
        async with self._one_at_a_time:
            screen().lines(*_request_lines(who, approval))
            screen().asked.add(approval.item_id)
            screen().asking = True
            try:
                if approval.mcp_call and not approval.mcp_call.offers_session:
                    return await _decision(_ONCE_QUESTION, _ONCE_ANSWERS)
                return await _decision(_QUESTION, _ANSWERS)
            finally:
                screen().asking = False


@contextmanager
def echoing(on: bool) -> Iterator[None]:
    """Turn the terminal's echo of typed keys on or off for a while."""
    before = termios.tcgetattr(0)
    now = list(before)
    now[3] = before[3] | termios.ECHO if on else before[3] & ~termios.ECHO
    termios.tcsetattr(0, termios.TCSANOW, now)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(0, termios.TCSANOW, before)


def _declined(who: str, approval: Approval) -> str:
    remedy = "-s and -a set"
    if call := approval.mcp_call:
        what = f"call {_tool_of(call)}"
        remedy = "The server's `default_tools_approval_mode` in config.toml sets"
    elif approval.command:
        what = f"run `{approval.command}`"
    else:
        what = f"change {', '.join(change.path for change in approval.changes)}"
    return (
        f"{who} asked to {clip(what, 300)}, which was declined: there is no terminal to ask on. "
        f"{remedy} what needs no approval."
    )


def _tool_of(call: McpCall) -> str:
    return one_line(f"`{call.tool}` of the MCP server `{call.server}`")


def _request_lines(who: str, approval: Approval) -> list[str]:
    if call := approval.mcp_call:
        heading = f"{who} asks to call {_tool_of(call)}:"
        arguments = json.dumps(call.arguments, ensure_ascii=False, indent=2)
        body = [paint(line, "bold") for line in transcript.lines_of(arguments)]
    elif approval.command is None:
        heading = f"{who} asks to change files:"
        body = transcript.change_lines(approval.changes, approval.cwd or os.getcwd(), full=True)
    else:
        heading = f"{who} asks to run, in {path_for_people(approval.cwd or '')}:"
        body = [paint(line, "bold") for line in transcript.lines_of(approval.command)]
    why = [f"Reason: {one_line(approval.reason)}"] if approval.reason else []
    bar = paint("┃", "yellow")
    return [f"{bar} {line}" for line in (paint(heading, "yellow"), *body, *why)]


async def _decision(question: str, answers: Mapping[str, ApprovalDecision]) -> ApprovalDecision:
    termios.tcflush(0, termios.TCIFLUSH)  # what was typed before the question is no answer to it
    with echoing(True):
        while True:
            click.echo(f"{paint('┃', 'yellow')} {question}", nl=False, err=True)
            typed = b""
            try:
                await anyio.wait_readable(0)
                typed = os.read(0, _LINE_BYTES)
            finally:
                if not typed.endswith(b"\n"):  # Ctrl-D, or the question was withdrawn
                    click.echo(err=True)
            if decision := answers.get(typed.decode(errors="replace").strip().lower()):
                return decision
