"""Reads what the user types or pipes: prompts, and answers to approvals."""

import io
import json
import os
import re
import shlex
import sys
import termios
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import cast

import anyio
import click
import webencodings

from threadfork import limits
from threadfork.cli.client import current_client
from threadfork.cli.errors import Failure
from threadfork.cli.permissions import are_in_folder
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    can_ask,
    clip,
    ctrl_c_raises,
    paint,
    path_for_people,
    short_id,
)
from threadfork_client import Approval, Decision, McpCall, RequestError
from threadfork_protocol import methods
from threadfork_protocol.items import TextInput
from threadfork_protocol.turns import TurnSteerParams

_CHUNK_BYTES = 65536


def read_stdin() -> str:
    """All of standard input as one prompt, with LF line endings."""
    try:
        with ctrl_c_raises():
            data = sys.stdin.buffer.read(limits.CLI_PROMPT_BYTES + 1)
    except OSError as error:
        problem = f"standard input cannot be read: {error.strerror}"
        raise Failure(f"{problem}. `</dev/null` leaves it out") from None
    if len(data) > limits.CLI_PROMPT_BYTES:
        raise click.BadParameter(f"standard input is over {limits.CLI_PROMPT_BYTES >> 20} MiB")
    try:
        text = "".join(_decode([data]))
    except Failure as failure:
        raise click.BadParameter(failure.message) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").strip("\n")


def _decode(chunks: Iterable[bytes]) -> Iterator[str]:
    """Decode standard input strictly: as UTF-8, or as the UTF-16 that its BOM names."""
    try:
        yield from webencodings.iter_decode(chunks, webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as error:
        problem = f"standard input is not valid {error.encoding.upper()}"
        raise Failure(f"{problem}; convert it, as `iconv -c -t UTF-8` does") from None


def _piped_chunks() -> Iterator[bytes]:
    """Bytes as they arrive. They are cut at lines, so that a bad one spoils none before it."""
    while data := cast(io.BufferedReader, sys.stdin.buffer).read1(_CHUNK_BYTES):
        yield from data.splitlines(keepends=True)


def piped_lines() -> Iterator[str]:
    """The lines of standard input. One that is too long fails before the rest of it is read."""
    line = bytearray()
    for text in _decode(_piped_chunks()):
        for place, part in enumerate(text.split("\n")):
            if place:
                yield line.decode()
                line.clear()
            line += part.encode()
            if len(line) > limits.CLI_PROMPT_BYTES:
                most = limits.CLI_PROMPT_BYTES >> 20
                raise Failure(f"a line of standard input is over {most} MiB")
    yield line.decode()


_CHOICES = {
    "yes": "[y]es",
    "always": "[a]lways in this session",
    "edits": "all [e]dits in this folder",
    "no": "[N]o",
}
_DECISIONS: dict[str, Decision] = {
    "no": "decline",
    "always": "acceptForSession",
    "rule": "acceptAlways",
}
_LINE_BYTES = 4096


class Approver:
    """Asks one question at a time. `askers` names the threads, where several run at once."""

    def __init__(self, askers: Mapping[str, str] | None = None, *, are_tries: bool = False) -> None:
        self._are_tries = are_tries
        self._allows_edits = False  # of all the tries and their sub-agents
        self._askers = {} if askers is None else askers

    async def ask(self, approval: Approval) -> Decision:
        who = self._askers.get(approval.thread_id, "The agent")
        if approval.parent_thread_id:
            name = clip(approval.agent_name or "", limits.CLI_TITLE_CELLS)
            who = f'The sub-agent {short_id(approval.thread_id)} "{name}"'
        if not can_ask():
            screen().warn(_declined(who, approval))
            return "decline"
        choices, cwd = dict(_CHOICES), (await current_client().thread(approval.thread_id)).info.cwd
        if self._are_tries:
            choices["always"] = "[a]lways, for all the tries"
        if approval.mcp_call and not approval.mcp_call.offers_session:
            del choices["always"]
        if not (approval.changes and await are_in_folder(approval.changes, cwd)):
            del choices["edits"]
        if approval.prefix:
            words = one_line(shlex.join(approval.prefix))
            where = " outside the sandbox" if approval.reason else ""
            choices["rule"] = f"save a [r]ule for `{words} …`{where}, in any project"
            choices["no"] = choices.pop("no")
        async with screen().one_question:
            may_edit = self._allows_edits or approval.thread_id in screen().edits_allowed
            if may_edit and "edits" in choices:
                return "accept"
            screen().asked.add(approval.item_id)
            async with asking(*_request_lines(who, approval, cwd)):
                choice, reason = await _choice(choices)
            if choice == "edits":
                screen().edits_allowed.add(approval.thread_id)
                self._allows_edits = self._are_tries
        if reason:
            await _tell(approval, reason)
        return _DECISIONS.get(choice, "accept")


@asynccontextmanager
async def asking(heading: str, lines: Sequence[str]) -> AsyncIterator[None]:
    """Show a question, and keep the terminal for its answers. Hold `one_question` around this."""
    if editor := screen().editor:
        await editor.pause_in_typing()
    else:  # what was typed before the question is no answer to it
        termios.tcflush(0, termios.TCIFLUSH)
    screen().lines(*map(_barred, (paint(heading, "yellow"), *lines)))
    click.echo("\a", nl=False, err=True)
    screen().asking = True
    try:
        yield
    finally:
        screen().asking = False


async def typed_answer(question: str) -> str:
    editor = screen().editor
    return (await (editor.answer_to if editor else _answer_to)(_barred(question))).strip()


def _barred(line: str) -> str:
    return f"{paint('┃', 'yellow')} {line}"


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


def _request_lines(who: str, approval: Approval, cwd: str) -> tuple[str, list[str]]:
    if call := approval.mcp_call:
        heading = f"{who} asks to call {_tool_of(call)}:"
        arguments = json.dumps(call.arguments, ensure_ascii=False, indent=2)
        body = [paint(line, "bold") for line in transcript.lines_of(arguments)]
    elif approval.command is None:
        heading = f"{who} asks to change files:"
        body = transcript.change_lines(approval.changes, cwd, full=True)
    else:
        heading = f"{who} asks to run, in {path_for_people(approval.cwd or '')}:"
        body = [paint(line, "bold") for line in transcript.lines_of(approval.command)]
    why = [f"Reason: {one_line(approval.reason)}"] if approval.reason else []
    return heading, [*body, *why]


async def _choice(choices: Mapping[str, str]) -> tuple[str, str]:
    """Ask until one of the choices is made. Several words are a no, and its reason."""
    screen().lines(_barred(f"Allow? {', '.join(choices.values())}"))
    while True:
        typed = await typed_answer("Answer, or say why not: ") or "n"
        if len(typed.split()) > 1:
            return "no", re.sub(r"^[nN][\s,:]+", "", typed)
        for choice in choices:
            if typed.lower() in (choice, choice[0]):
                return choice, ""


async def _answer_to(question: str) -> str:
    typed = b""
    click.echo(question, nl=False, err=True)
    try:
        await anyio.wait_readable(0)
        typed = os.read(0, _LINE_BYTES)
    finally:
        if not typed.endswith(b"\n"):  # Ctrl-D, or the question was withdrawn
            click.echo(err=True)
    return typed.decode(errors="replace")


async def _tell(approval: Approval, reason: str) -> None:
    """Steer the turn with the reason for a no. The model reads it right after the refusal."""
    params = TurnSteerParams(
        thread_id=approval.thread_id,
        expected_turn_id=approval.turn_id,
        input=[TextInput(text=reason)],
    )
    try:
        await current_client().request(methods.TURN_STEER, params)
    except RequestError as error:
        screen().warn(f"The agent was not told your reason: {error.message}")
