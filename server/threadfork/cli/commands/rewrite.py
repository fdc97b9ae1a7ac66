"""`threadfork rewrite`: its options, and the list of turns that it opens in an editor."""

import getpass
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import click

from threadfork import limits
from threadfork.cli import lookup
from threadfork.cli.client import served
from threadfork.cli.errors import Conflict, Failure
from threadfork.cli.lookup import thread_argument
from threadfork.cli.options import F, json_option
from threadfork.cli.text import one_line
from threadfork.cli.ui import transcript
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    can_ask,
    clip,
    count,
    ctrl_c_raises,
    hint,
    note,
    path_for_people,
    print_json,
    say,
    short_id,
    shown_id,
    yes_or_no,
)
from threadfork_client import Client, Refused, RewriteConflict, ThreadHandle
from threadfork_protocol.rewriting import SecretRemains, ThreadRewriteResponse
from threadfork_protocol.turns import Turn

_HELP = """
# Each line is a turn, oldest first, with the tokens that it used and the files that it changed.
#
#   pick TURN            keep the turn
#   drop TURN            leave it out, as deleting its line does
#   squash TURN          replace it and the turn above by a summary
#   pick THREAD:TURN     add a turn of another thread
#
# Lines can be moved. The result is a new thread, and this one does not change.
# To give up, delete every line.
"""
_VERBS = {word: verb for verb in ("pick", "drop", "squash") for word in (verb, verb[0])}


@dataclass
class Edits:
    """The turns to drop, the ranges to squash, and the threads and turns to pick, by their ids."""

    drop: list[str] = field(default_factory=list)
    squash: list[tuple[str, str]] = field(default_factory=list)
    pick: list[tuple[str, str]] = field(default_factory=list)


def rewrite_options(command: F) -> F:
    for option in (
        click.option("-n", "--dry-run", is_flag=True, help="Only show what would change."),
        click.option("--name", help="The new thread's name [default: the old one, with a number]."),
        click.option("--files", is_flag=True, help="Give it a workspace whose files match."),
        click.option("--redact", is_flag=True, help="Hide the secrets on standard input's lines."),
        click.option("--pick", metavar="THREAD:TURNS", multiple=True, help="Add these at the end."),
        click.option("--summary", metavar="TEXT", help="For one --squash [default: the model's]."),
        click.option("--squash", metavar="TURNS", multiple=True, help="Replace them by a summary."),
        click.option("--drop", metavar="TURNS", multiple=True, help="Leave these turns out."),
    ):
        command = option(command)
    return command


@click.command()
@thread_argument
@rewrite_options
@json_option("the outcome")
@served
async def rewrite(client: Client, /, given: str, as_json: bool, **how: Any) -> None:
    """Edit a thread's history into a new thread, and print its id.

    Without --drop, --squash, --pick or --redact, it opens the turns as a list in $EDITOR. TURNS is
    a turn's number or id, a range such as 3..5, or several with commas. -1 is the last. On a
    conflict nothing is made, and the exit code is 3.

    \b
    threadfork rewrite build --drop 3..5 --files
    threadfork rewrite build --squash 2..9 --pick plan-b:4
    threadfork rewrite build --redact < key.txt
    """
    thread = await _find_thread(client, given, is_discreet=how["redact"])
    made = await rewrite_thread(client, thread, as_json=as_json, **how)
    if made and not as_json:
        say(made.id)
        hint(f"To continue in it: threadfork chat -t {short_id(made.id)}")


async def rewrite_thread(
    client: Client,
    thread: ThreadHandle,
    *,
    drop: Sequence[str],
    squash: Sequence[str],
    summary: str | None,
    pick: Sequence[str],
    redact: bool,
    as_json: bool = False,
    **how: Any,
) -> ThreadHandle | None:
    """Rewrite a thread and say what came of it. Returns the new one, unless it is a dry run."""
    if summary is not None and len(squash) != 1:
        raise click.UsageError("--summary goes with exactly one --squash")
    if drop or squash or pick or redact:
        edits = await _from_options(client, thread, drop, squash, pick, is_discreet=redact)
    else:
        edits = await _from_editor(client, thread)
    try:
        result = await thread.rewrite(
            drop=edits.drop,
            squash=[(first, last, summary) for first, last in edits.squash],
            pick=edits.pick,
            redact=_read_secrets() if redact else (),
            **how,
        )
    except RewriteConflict as conflict:
        note(*transcript.conflict_lines(conflict.conflicts, conflict.result.conflict_details))
        if as_json:
            print_json(conflict.result)
        raise Conflict(f"{conflict} (drop what builds on it too, or leave out --files)") from None
    made = await client.thread(result.thread.id) if result.thread else None
    if made and not how["name"]:
        await lookup.rename_copy(client, made)
        result.thread = made.info
    _show(thread.id, result)
    if as_json:
        print_json(result)
    return made


async def _find_thread(client: Client, given: str, *, is_discreet: bool) -> ThreadHandle:
    """With `is_discreet`, no error quotes a thread's name or first prompt, which may be secret."""
    try:
        return await lookup.find_thread(client, given)
    except Failure:
        if is_discreet:
            raise Failure("that is not the name or id of exactly one thread") from None
        raise


def _read_secrets() -> list[str]:
    lines: list[str] = []
    if sys.stdin.isatty():
        with ctrl_c_raises(), suppress(EOFError):
            lines.append(getpass.getpass("The text to redact, on one line (it is not shown): "))
    else:
        data = sys.stdin.buffer.read(4 * limits.REDACT_CHARS + 1)
        try:
            lines = data.decode("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise Failure("the text to redact is not UTF-8") from None
    if not (given := list(dict.fromkeys(filter(None, map(str.strip, lines))))):
        raise Failure("--redact found no text on standard input")
    return [line for line in given if any(map(str.isalnum, line))] or given  # no file's `{`


async def _from_options(
    client: Client,
    thread: ThreadHandle,
    drop: Sequence[str],
    squash: Sequence[str],
    pick: Sequence[str],
    *,
    is_discreet: bool,
) -> Edits:
    ids = await lookup.turn_ids(client, thread.id) if drop or squash else []
    ranges = [each for given in squash for each in _ranges(given, ids)]
    return Edits(
        [turn_id for given in drop for each in _ranges(given, ids) for turn_id in each],
        [(each[0], each[-1]) for each in ranges],
        [each for given in pick for each in await _picks(client, given, is_discreet=is_discreet)],
    )


def _ranges(given: str, ids: Sequence[str]) -> Iterator[Sequence[str]]:
    """Read `3`, `3..5` or `3-5`, or several of those with commas."""
    for part in map(str.strip, given.split(",")):
        ends = part.split("-" if all(map(str.isdecimal, part.split("-"))) else "..", 1)
        first, last = (ids.index(lookup.numbered("turn", x, ids)) for x in (ends[0], ends[-1]))
        if first > last:
            raise click.UsageError(f"the range {part} ends before it begins")
        yield ids[first : last + 1]


async def _picks(client: Client, given: str, *, is_discreet: bool = False) -> list[tuple[str, str]]:
    name, _, turns = given.rpartition(":")
    if not (name and turns):
        raise click.UsageError(f"name a turn to pick as THREAD:TURN, not as {given!r}")
    other = await _find_thread(client, name, is_discreet=is_discreet)
    ids = await lookup.turn_ids(client, other.id)
    return [(other.id, turn_id) for each in _ranges(turns, ids) for turn_id in each]


async def _from_editor(client: Client, thread: ThreadHandle) -> Edits:
    if not (turns := (await thread.read()).turns):
        raise Failure("the thread has no turns to rewrite")
    lines = [
        await _line(thread, number, turn, len(turns) - number < limits.CLI_REWRITE_DIFFS)
        for number, turn in enumerate(turns, 1)
    ]
    text = "\n".join([*lines, _HELP])
    while True:
        text = click.edit(text, require_save=False, extension=".txt") or ""
        try:
            return await _parsed(client, thread.id, text, [turn.id for turn in turns])
        except click.ClickException as error:
            is_fixable = isinstance(error, click.UsageError) and can_ask()
            if not (is_fixable and yes_or_no(f"{one_line(error.message)}. Edit the list again?")):
                raise Failure(f"nothing was made: {error.message}") from None


async def _line(thread: ThreadHandle, number: int, turn: Turn, is_recent: bool) -> str:
    """Describe a turn. For an old one, only the files that it patched are named."""
    patches = (item for item in turn.items if item.type == "fileChange")
    paths = [c.path.removeprefix(f"{thread.info.cwd}/") for item in patches for c in item.changes]
    if is_recent:
        with suppress(Refused):  # it has no snapshot
            paths = [file.path for file in (await thread.changes(turn.id)).files]
    facts = [count(turn.usage.total_tokens if turn.usage else 0, "token"), *dict.fromkeys(paths)]
    prompts = (part for item in turn.items if item.type == "userMessage" for part in item.content)
    commands = (item.command for item in turn.items if item.type == "commandExecution")
    title = next((part.text for part in prompts if part.type == "text"), next(commands, ""))
    about = clip(", ".join(facts), limits.CLI_PREVIEW_CELLS)
    return f"pick {number} {short_id(turn.id)}  {clip(title, limits.CLI_TITLE_CELLS)}  [{about}]"


async def _parsed(client: Client, thread_id: str, text: str, ids: Sequence[str]) -> Edits:
    """Read the edited list. From the first line that is out of order, each turn is picked."""
    edits, kept, is_empty = Edits(), list[str](), True
    places = {turn_id: at for at, turn_id in enumerate(ids)}
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.split()) or words[0].startswith("#"):
            continue
        is_empty, verb = False, _VERBS.get(words[0].lower())
        try:
            if verb is None or len(words) < 2:
                raise Failure("begin with pick, drop or squash, and a turn")
            if verb == "pick" and ":" in words[1]:
                edits.pick += await _picks(client, words[1])
                continue
            turn_id = lookup.numbered("turn", words[1], ids)
            is_moved = bool(edits.pick) or (bool(kept) and places[turn_id] <= places[kept[-1]])
            if verb == "squash" and (is_moved or not kept):
                raise Failure("a squash needs a turn above it, and none above it may have moved")
        except click.ClickException as error:
            raise click.UsageError(f"line {number}: {error.message}") from None
        if verb == "pick" and is_moved:
            edits.pick.append((thread_id, turn_id))
        elif verb != "drop":
            if verb == "squash":
                goes_on = edits.squash and edits.squash[-1][1] == kept[-1]
                edits.squash.append((edits.squash.pop()[0] if goes_on else kept[-1], turn_id))
            kept.append(turn_id)
    edits.drop = sorted(places.keys() - kept, key=places.__getitem__)
    if is_empty or edits == Edits():
        raise Failure(f"the list is {'empty' if is_empty else 'as it was'}")
    return edits


def _show(original_id: str, result: ThreadRewriteResponse) -> None:
    """Say what was made. No name or prompt is shown, since one may hold the secret."""
    note(*map(transcript.file_line, result.files))
    for warning in result.warnings:
        screen().warn(warning)
    note(f"The context goes from {result.tokens_before:,} to about {result.tokens_after:,} tokens.")
    if result.thread and result.thread.workspace_fork:
        note(f"Its files are in {path_for_people(result.thread.cwd)}")
    if result.remains:
        note(*_remains_lines(original_id, result.remains))
    if not result.thread:
        note("Nothing was made.")


def _remains_lines(original_id: str, remains: SecretRemains) -> Iterator[str]:
    yield f"The original still holds the secret: threadfork delete {shown_id(original_id)}"
    for thread_id in remains.thread_ids:
        yield f"So does the thread {shown_id(thread_id)}: redact it too, or delete it."
    for held in remains.snapshots:
        paths = ", ".join(map(one_line, held.paths))
        yield f"So do the snapshots of the thread {shown_id(held.thread_id)}, in {paths}"
    yield from (f"So does the file {path_for_people(path)}" for path in remains.paths)
    yield "If a model's provider was sent a key, replace the key."
