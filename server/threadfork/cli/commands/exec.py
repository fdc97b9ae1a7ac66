"""`threadfork exec`: `run` with the arguments and the output of `codex exec`."""

from functools import partial
from pathlib import Path

import anyio
import click

from threadfork.cli.client import fresh_settings, served, settings
from threadfork.cli.commands.run import check_ending, ephemeral_option, open_thread, with_images
from threadfork.cli.errors import Failure
from threadfork.cli.lookup import chosen_thread
from threadfork.cli.options import agent_flags, feature_flags
from threadfork.cli.turn_options import read_prompt, schema_option
from threadfork.cli.ui.exec_events import ExecEvents
from threadfork.cli.ui.progress import TurnView, follow
from threadfork.cli.ui.screen import screen
from threadfork.files.repository import is_marked, up_to_project_root
from threadfork.jsontext import JsonObject
from threadfork_client import Client, ThreadHandle


def _in_a_folder(_: click.Context, __: click.Parameter, file: Path | None) -> Path | None:
    if file and not file.parent.is_dir():  # or it would fail only after the turn
        raise click.BadParameter(f"{file.parent} is not a folder")
    return file


@click.command("exec")
@click.argument("words", metavar="[resume|fork THREAD] [PROMPT]", nargs=-1)
@click.option(
    "--json", "--experimental-json", "as_json", is_flag=True, help="Print Codex's JSON events."
)
@click.option("--last", is_flag=True, help="In place of THREAD: this folder's latest thread.")
@click.option("--all", "anywhere", is_flag=True, help="With --last: the latest of any folder.")
@click.option(
    "-o",
    "--output-last-message",
    "answer_file",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=_in_a_folder,
    help="Write the answer to this file too.",
)
@schema_option("Ask for JSON that fits this JSON Schema.")
@ephemeral_option
@click.option("--skip-git-repo-check", "skips_check", is_flag=True, help="Run outside git too.")
@click.option("--thread-source", hidden=True)
@click.option("--color", hidden=True, expose_value=False)
@agent_flags
@feature_flags
@served
async def exec_(
    client: Client,
    words: tuple[str, ...],
    as_json: bool,
    last: bool,
    anywhere: bool,
    answer_file: Path | None,
    schema: JsonObject | None,
    ephemeral: bool,
    skips_check: bool,
    thread_source: str | None,
) -> None:
    """Run one turn as `codex exec` does, for the programs that call that.

    With no PROMPT, it is read from standard input. Only the last answer goes to stdout.

    \b
    threadfork exec --json "Why does the build fail?"
    threadfork exec resume --last "Fix it"
    """
    verb, given, words = _split(words, last)
    prompt = read_prompt(words or ("-",))
    stored = (
        await _latest(client) if last and anywhere else await chosen_thread(client, given, last)
    )
    if not (stored or skips_check):
        _check_is_in_git()
    if stored and verb == "fork" and not ephemeral:
        stored = await stored.fork()
    thread = await open_thread(client, stored, ephemeral=ephemeral, source=thread_source)
    events = ExecEvents(thread) if as_json else None
    send = partial(thread.send, with_images(prompt), output_schema=schema)
    if events:
        events.begin()
    turn = await follow(thread, send, events or TurnView(thread.info.cwd, answers=False))
    answer = turn.text if turn.status == "completed" else ""
    if answer_file:
        await anyio.Path(answer_file).write_bytes(answer.encode(errors="replace"))
    if events:
        events.end(turn)
    else:
        screen().stream(answer)
        screen().end_answer()
    check_ending(turn)


def _split(words: tuple[str, ...], last: bool) -> tuple[str | None, str | None, tuple[str, ...]]:
    """Split the arguments into `resume` or `fork`, the thread, and the prompt's words."""
    match words:
        case ("review", *_):
            raise click.UsageError("`exec review` is not offered; use /review in the chat")
        case ("resume" | "fork" as verb, *rest) if last:
            return verb, None, tuple(rest)
        case ("resume" | "fork" as verb, given, *rest):
            return verb, given, tuple(rest)
        case ("resume" | "fork" as verb,):
            raise click.UsageError(f"`{verb}` needs a THREAD, or --last")
    if last:
        raise click.UsageError("--last goes with `resume` or `fork`")
    return None, None, words


async def _latest(client: Client) -> ThreadHandle:
    for found in await client.threads(limit=1):
        return await client.thread(found.id)
    raise Failure("there is no thread yet")


def _check_is_in_git() -> None:
    """Refuse a folder outside git, as Codex does unless it is told to bypass all checks."""
    folder, config = str(fresh_settings()["cwd"]), settings()["config"] or {}
    unguarded = {"sandbox_mode": "danger-full-access", "approval_policy": "never"}
    if not (
        is_marked(up_to_project_root(folder)[-1], [".git"]) or unguarded.items() <= config.items()
    ):
        raise Failure(  # programs look for these words
            f"Not inside a trusted directory: {folder} is in no git repository. "
            "Pass --skip-git-repo-check to run there"
        )
