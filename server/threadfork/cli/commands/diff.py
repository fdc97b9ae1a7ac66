"""`threadfork diff`."""

import os
import sys
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from threadfork.cli import lookup
from threadfork.cli.client import served, this_folder
from threadfork.cli.commands.undo import follow_move
from threadfork.cli.errors import Failure
from threadfork.cli.lookup import thread_argument
from threadfork.cli.options import json_option, moved_option
from threadfork.cli.text import plain
from threadfork.cli.ui import transcript
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import hint, paint, print_json, say
from threadfork.snapshots.folder import root_around
from threadfork_client import Client, Refused
from threadfork_protocol import methods
from threadfork_protocol.operations import ThreadDiffParams
from threadfork_protocol.workspaces import DiffResponse, ThreadWorkspaceDiffParams

_PATHS = "threadfork.paths"


class _WithPaths(click.Command):
    """Sets aside what follows `--`, since that is a path even if a thread has such a name."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args[1:] else len(args)
        ctx.meta[_PATHS] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


@click.command(cls=_WithPaths)
@thread_argument
@click.argument("more", metavar="[OTHER] [[--] PATH]...", nargs=-1)
@click.option("--turn", metavar="N", help="Show one turn's changes, by its number or id.")
@click.option("--stat", is_flag=True, help="Only name the files.")
@click.option("--raw", is_flag=True, help="Write the exact patch, for `git apply`.")
@moved_option
@json_option("the files and the diff")
@served
async def diff(
    client: Client,
    given: str,
    more: tuple[str, ...],
    turn: str | None,
    stat: bool,
    raw: bool,
    as_json: bool,
) -> None:
    """Show what a thread changed in the files.

    For a thread in a workspace, that is all that is not merged. For any other thread, it is
    what its own turns changed. With the thread OTHER, it is how that one's files differ.
    """
    if raw and sys.stdout.isatty():
        raise click.UsageError("--raw writes only to a file or a pipe")
    thread_id, owner = await lookup.find_owner(client, given)
    other_id, words = None, [*more, *click.get_current_context().meta[_PATHS]]
    if more:
        try:
            other_id, words = (await lookup.find_thread(client, more[0])).id, words[1:]
        except Failure:
            if not _may_be_a_path(more[0]):
                raise
    if other_id and turn:
        raise click.UsageError("--turn cannot be combined with a second thread")
    turn_id = None if turn is None else await lookup.find_turn(client, thread_id, turn)
    if owner:
        folders = [owner.workspace_fork.path, owner.workspace_fork.source_path]
    else:
        folders = [(await follow_move(await client.thread(thread_id))).info.cwd]
    paths = _from_the_root(words, folders)

    async def ask(patch: bool) -> DiffResponse:
        if owner and owner.workspace_fork.status != "removed" and not (turn_id or other_id):
            own = ThreadWorkspaceDiffParams(thread_id=thread_id, paths=paths, patch=patch)
            return await client.request(methods.THREAD_WORKSPACE_DIFF, own)
        params = ThreadDiffParams(
            thread_id=thread_id, turn_id=turn_id, other_thread_id=other_id, paths=paths, patch=patch
        )
        return await client.request(methods.THREAD_DIFF, params)

    try:
        changes = await ask(raw or not (stat or as_json or sys.stdout.isatty()))
    except Refused as refusal:
        if raw or refusal.reason != "too-large":
            raise
        screen().warn("The whole patch is too large, so this diff is only for reading.")
        changes = await ask(False)
    if as_json:
        print_json(changes)
    else:
        show_diff(changes, stat=stat, raw=raw)


def _may_be_a_path(word: str) -> bool:
    return os.path.lexists(word) or any(mark in word for mark in "./*")


def _from_the_root(paths: Sequence[str], folders: Sequence[str]) -> list[str]:
    """Make paths start at the project's root, if the user is in it. Elsewhere they do already."""
    with suppress(Failure):
        root = root_around(Path(this_folder())) if paths else None
        if root and any(Path(os.path.realpath(each)).is_relative_to(root) for each in folders):
            return [os.path.relpath(path or ".", root) for path in paths]
    return list(paths)


def show_diff(changes: DiffResponse, *, stat: bool = False, raw: bool = False) -> None:
    """Print a diff. A pipe may end at a terminal, so only `raw` lets control characters through."""
    for warning in changes.warnings:
        screen().warn(warning)
    if not changes.files:
        hint("No changes.")
    elif stat:
        say(*map(transcript.file_line, changes.files))
    elif sys.stdout.isatty():
        lines = transcript.lines_of(changes.diff)
        say(*(paint(line, transcript.diff_style(line)) for line in lines))
    else:  # CRLF stays, or the patch would not apply
        patch = b64decode(changes.patch_base64 or "") or changes.diff.encode()
        lines = patch.decode(errors="replace").split("\r\n")
        shown = patch if raw else "\r\n".join(map(plain, lines)).encode()
        click.echo(shown, nl=False)
        if shown != patch:
            screen().warn("Bytes that are not plain text were replaced. --raw keeps them.")
