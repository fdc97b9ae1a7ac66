"""`threadfork blame` and `threadfork why`."""

import os
import sys
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import click

from threadfork import __version__, limits
from threadfork.cli.client import served
from threadfork.cli.options import json_option
from threadfork.cli.text import plain
from threadfork.cli.ui.host import HOST
from threadfork.cli.ui.progress import TurnView, follow
from threadfork.cli.ui.terminal import (
    clip,
    hint,
    note,
    paint,
    print_json,
    say,
    short_id,
    shown_id,
    time_for_people,
)
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.snapshots.folder import repository_at
from threadfork_client import Client, ThreadHandle, TurnFailed
from threadfork_protocol.blame import BlameRange, ThreadBlameResponse, ThreadWhyResponse

_TRACE_VERSION = "0.1"  # the specification is 0.1.0, and its schema allows only two numbers


def place_in(given: str) -> tuple[str, int | None]:
    """Split `FILE:LINE`, unless a file has that whole name."""
    name, _, line = given.rpartition(":")
    if not (name and line.isdecimal()) or os.path.lexists(given):
        return given, None
    if not int(line):
        raise click.UsageError("lines are counted from 1")
    return name, int(line)


@click.command()
@click.argument("place", metavar="FILE[:LINE]", type=click.Path(readable=False))
@click.option(
    "--format",
    "shape",
    type=click.Choice(["text", "agent-trace"]),
    default="text",
    help="agent-trace writes one record of the Agent Trace format.",
)
@json_option("the ranges of lines and their turns")
@served
async def blame(client: Client, place: str, shape: str, as_json: bool) -> None:
    """Show which turn wrote each line of a file, with its prompt.

    Lines that people wrote have no turn. `threadfork why` asks the agent about a line.
    """
    if as_json and shape != "text":
        raise click.UsageError("--json cannot be combined with --format agent-trace")
    await show_blame(client, *place_in(place), "json" if as_json else shape)


async def show_blame(client: Client, path: str, line: int | None, shape: str = "text") -> None:
    found = await client.blame(path, line)
    if shape == "text":
        say(*_listing(found, Path(path), line))
        if found.data:
            hint(
                f"To ask about a line: threadfork why {clip(path, 200)}:{found.data[0].start_line}"
            )
        else:
            note("No stored turn wrote that line." if line else "No stored turn wrote these lines.")
    else:
        print_json(found if shape == "json" else _agent_trace(found, path))


def _listing(found: ThreadBlameResponse, file: Path, only: int | None) -> list[str]:
    """The file's lines, each after its turn's short id, and then each of those turns."""
    text = file.read_bytes().decode("utf-8-sig", errors="replace")
    lines = text.removesuffix("\n").split("\n") if text else []
    turns = {n: each for each in found.data for n in range(each.start_line, each.end_line + 1)}
    shown, digits = [], len(str(len(lines)))
    for number, line in enumerate(lines, 1):
        if only in (None, number):
            turn = short_id(turns[number].turn_id) if number in turns else ""
            mark = paint(turn.ljust(limits.CLI_SHORT_ID_CHARS), "yellow")
            shown.append(f"{mark} {paint(f'{number:>{digits}}', 'dim')}  {plain(line.rstrip())}")
    authors = {(each.created_at, each.turn_id): each for each in found.data}
    by_age = [authors[key] for key in sorted(authors)]
    return shown + [line for each in by_age for line in ("", *_about(each))]


def _about(turn: BlameRange) -> list[str]:
    facts = (f"thread {shown_id(turn.thread_id)}", turn.model, time_for_people(turn.created_at))
    heading = f"{paint(short_id(turn.turn_id), 'yellow')} {clip(' · '.join(facts), 200)}"
    return [heading, f"  {clip(turn.prompt, limits.PREVIEW_CHARS)}"]


def _agent_trace(found: ThreadBlameResponse, path: str) -> JsonObject:
    """One record of https://agent-trace.dev, in which each turn is a conversation."""
    by_turn = defaultdict[str, list[BlameRange]](list)
    for each in found.data:
        by_turn[each.turn_id].append(each)
    conversations = [
        {
            "url": f"threadfork://threads/{ranges[0].thread_id}/turns/{turn_id}",
            "contributor": {"type": "ai", "model_id": _model_id(ranges[0])},
            "ranges": [{"start_line": r.start_line, "end_line": r.end_line} for r in ranges],
        }
        for turn_id, ranges in by_turn.items()
    ]
    name = os.path.relpath(os.path.realpath(path), found.root)
    return {
        "version": _TRACE_VERSION,
        "id": new_id(),
        "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
        **_revision(Path(found.root), name),
        "tool": {"name": "threadfork", "version": __version__},
        "files": [{"path": name, "conversations": conversations}],
    }


def _model_id(turn: BlameRange) -> str:
    return (turn.model if "/" in turn.model else f"{turn.model_provider}/{turn.model}")[:250]


def _revision(root: Path, name: str) -> JsonObject:
    """Name the commit that the line numbers hold for, unless the file has changed since."""
    if (repository := repository_at(root)) is None:
        return {}
    git = repository.git.without_filters()
    committed = git.resolve(f"HEAD:{name}")
    if not committed or committed != git.line("hash-object", "--", name):
        return {}
    return {"vcs": {"type": "git", "revision": git.resolve("HEAD")}}


@click.command()
@click.argument("place", metavar="FILE:LINE", type=click.Path(readable=False))
@click.argument("words", metavar="[QUESTION]", nargs=-1)
@json_option("the fork's id, the author and the ended turn")
@served
async def why(client: Client, place: str, words: tuple[str, ...], as_json: bool) -> None:
    """Ask the agent that wrote a line about it, with all that it knew then.

    The question goes to a new, read-only fork of that turn, which has that turn's files.

    \b
    threadfork why src/cache.py:42
    threadfork why src/cache.py:42 "Would a lock do instead?"
    """
    fork = await ask_author(client, place, " ".join(words), as_json=as_json)
    hint(f"To ask more: threadfork run -t {short_id(fork.id)} QUESTION")


async def ask_author(
    client: Client, place: str, question: str, *, as_json: bool = False
) -> ThreadHandle:
    path, line = place_in(place)
    if line is None:
        raise click.UsageError("name a file and a line, as in src/app.py:12")
    fork = await client.fork_author(path, line, question or None)
    assert isinstance(fork.opened, ThreadWhyResponse)
    prompt, author = fork.opened.prompt, fork.opened.author
    if (sys.stderr.isatty() or HOST.get()) and not as_json:
        note(*_about(author), "")
    view = TurnView(fork.info.cwd, answers=not as_json)
    turn = await follow(fork, partial(fork.send, prompt), view)
    if as_json:
        print_json({"threadId": fork.id, "author": author, "turn": turn})
    if turn.status == "failed":
        raise TurnFailed(turn)
    if turn.status == "interrupted":
        raise click.Abort
    return fork
