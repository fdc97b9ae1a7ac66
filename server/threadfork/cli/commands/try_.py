"""`threadfork try`, which runs one prompt in several forks at once, and `compare`."""

import sys
from collections.abc import Sequence
from typing import Any

import anyio
import click

from threadfork import limits
from threadfork.cli import lookup
from threadfork.cli.client import fresh_settings, served, settings, this_folder
from threadfork.cli.commands.run import model_settings, thread_options, with_images
from threadfork.cli.errors import Conflict, Failure, NoWinner
from threadfork.cli.options import F, agent_flags, json_option
from threadfork.cli.text import one_line
from threadfork.cli.turn_options import as_seconds, limit_options, prompt_argument, turn_limits
from threadfork.cli.ui import comparison as shown
from threadfork.cli.ui.host import HOST
from threadfork.cli.ui.progress import show_progress
from threadfork.cli.ui.prompts import Approver
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    can_draw,
    clip,
    count,
    note,
    print_json,
    shown_id,
    table,
    time_for_people,
)
from threadfork_client import Client, Comparison, Prompt, ThreadHandle, Try, TryModel
from threadfork_protocol import methods
from threadfork_protocol.history import ThreadTurnsListParams
from threadfork_protocol.tries import ComparisonScoped


def try_options(command: F) -> F:
    """The options that `try` and `/try` share."""
    usual = f"one for each of several models, else {limits.TRY_USUAL_FORKS}"
    options = [
        click.option(
            "-n",
            "--forks",
            metavar="N",
            type=click.IntRange(1, limits.TRY_FORKS),
            help=f"How many [default: {usual}].",
        ),
        click.option(
            "-m",
            "--model",
            "models",
            metavar="[PROVIDER:]NAME",
            multiple=True,
            help="Repeat it to compare models. The forks take them in turn.",
        ),
        click.option(
            "--check", metavar="COMMAND", help="Run this in each fork. It passes by exiting with 0."
        ),
        click.option(
            "--check-timeout",
            metavar="TIME",
            type=as_seconds,
            help="Fail a check after this long [default: 10m].",
        ),
        click.option(
            "--rounds",
            metavar="N",
            type=click.IntRange(1, limits.TRY_ROUNDS),
            help="Give a failing fork the check's output and another turn, up to N turns in all.",
        ),
        click.option("--first", is_flag=True, help="Stop the other forks when one passes."),
        click.option("--merge", is_flag=True, help="Merge the winner, and clear the others away."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command("try")
@prompt_argument
@thread_options
@try_options
@click.option("--name", default="try", help="The forks are NAME-1, NAME-2… [default: try].")
@click.option("--copy", is_flag=True, help="Plain copies, as outside git, in place of worktrees.")
@limit_options
@json_option("each fork, its rank, its turn, its diff and its token for `merge --expected`")
@agent_flags
@served
async def try_(
    client: Client,
    /,
    prompt: str,
    given: str | None,
    last: bool,
    copy: bool,
    max_tokens: int | None,
    max_cost: float | None,
    max_seconds: float | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Run one prompt in several forks at once, and compare them side by side.

    Each fork has its own workspace, and the workspace-write sandbox unless -s says otherwise.
    Your files are not touched until one is merged. Without a thread, the forks start afresh in
    this folder. They have equal shares of --max-tokens and --max-cost.

    With --check, the winner is the fork that passes with the fewest changed lines, and edits no
    file that the check runs. If there is none, the exit code is 4.

    \b
    threadfork try "Make the parser faster" -t parser -n 3
    threadfork try "Fix the failing test" -n 5 --check "pytest -q" --rounds 2 --merge
    threadfork try "Add a --verbose flag" -m openai:gpt-5 -m ollama:qwen3
    """
    check_usage(how)
    parent = await lookup.chosen_thread(client, given, last)
    if parent is None:
        parent = await client.start(clip(prompt, limits.CLI_TITLE_CELLS), **fresh_settings())
        screen().hushed = parent.id  # its forks are meant to start empty
    how |= settings() | {"workspace": "copy" if copy else None}
    allowed = turn_limits(max_tokens, max_cost, max_seconds)
    comparison = await run_tries(client, parent, with_images(prompt), limits=allowed, **how)
    if as_json:
        print_json([await _as_json(client, comparison, each) for each in comparison.tries])
    else:
        show(comparison)
        _next_steps(comparison)
    require_success(comparison)


try_.params = [each for each in try_.params if each.name != "model"]  # `models` has its flags


def check_usage(how: dict[str, Any]) -> None:
    if how["forks"] and how["forks"] < len(how["models"]):
        forks = count(how["forks"], "fork")
        raise click.UsageError(f"{forks} cannot try {len(how['models'])} models")
    if how["check"] is not None and not how["check"].strip():
        raise click.UsageError("--check is empty")
    for name in ("rounds", "first", "merge", "check_timeout"):
        if how[name] and how["check"] is None:
            flag = name.replace("_", "-")
            raise click.UsageError(f"--{flag} needs a --check, such as --check 'pytest -q'")


class _Progress:
    """Keeps the latest state of a comparison for its live rows, and stops it on Ctrl-C."""

    def __init__(self, client: Client) -> None:
        self.names: dict[str, str] = {}
        self._client = client
        self._latest: Comparison | None = None
        self._has_begun = anyio.Event()
        self._logged: dict[str, tuple[str, int]] = {}

    def update(self, comparison: Comparison) -> None:
        self._latest = comparison
        self._has_begun.set()
        for each in comparison.tries:
            self.names[each.thread_id] = clip(each.name, limits.CLI_TITLE_CELLS)
            step = shown.result_of(each), each.round
            is_news = self._logged.get(each.thread_id) != step
            self._logged[each.thread_id] = step
            has_live_rows = can_draw(sys.stderr) or HOST.get()
            if is_news and comparison.check and not has_live_rows:  # as in a build's log
                screen().lines(shown.progress_row(comparison, each))

    def rows(self) -> list[str]:
        latest = self._latest
        return [shown.progress_row(latest, each) for each in latest.tries] if latest else []

    def activity(self) -> str:
        return "Merging" if self._latest and self._latest.winner_id else "Trying"

    async def interrupt(self) -> None:
        await self._has_begun.wait()
        assert self._latest
        scope = ComparisonScoped(comparison_id=self._latest.id)
        await self._client.request(methods.TRY_STOP, scope)


async def run_tries(
    client: Client, parent: ThreadHandle, prompt: Prompt, models: Sequence[str], **how: Any
) -> Comparison:
    """Run the tries with a live row for each, and with their approvals going to the terminal."""
    chosen = [await model_settings(client, parent.info, model) for model in models]
    if not models:
        screen().warn_of_config()
    progress = _Progress(client)
    async with show_progress([progress], progress.activity, progress.rows):
        return await parent.try_(
            prompt,
            models=[TryModel.model_validate(each) for each in chosen],
            on_approval=Approver(progress.names, are_tries=True).ask,
            on_update=progress.update,
            **how,
        )


def show(comparison: Comparison) -> None:
    for warning in (w for each in comparison.tries for w in each.warnings):
        screen().warn(warning)
    if comparison.tries:
        shown.show_side_by_side(shown.ranked(comparison))
        shown.show_ranking(comparison)
    for warning in comparison.warnings:
        screen().warn(warning)
    note(*(one_line(f"{each.name}: {each.recovery}") for each in comparison.tries if each.recovery))


def require_success(comparison: Comparison) -> None:
    """Raise the failure that the comparison has ended in, if any."""
    tries, winner = shown.ranked(comparison), _winner(comparison)
    if comparison.status == "stopped":
        raise click.Abort
    if all(each.status != "completed" for each in tries):
        first = comparison.tries[0].error or "its turn was interrupted"
        raise Failure(f"every fork failed; the first with: {first}")
    if comparison.check and not winner:
        why = "only forks that edit the check's own files" if tries[0].passed else "no fork"
        raise NoWinner(f"there is no winner, and nothing was merged: {why} passed the check")
    if winner and comparison.merge in ("conflict", "failed"):
        kind = Conflict if comparison.merge == "conflict" else Failure
        raise kind(f"{winner.name} has won, but was not merged: {comparison.warnings[0]}")


def _winner(comparison: Comparison) -> Try | None:
    return next((each for each in comparison.tries if each.thread_id == comparison.winner_id), None)


def _word(each: Try) -> str:
    """What names a try in a command."""
    return each.name if each.name.replace("-", "").isalnum() else each.thread_id


def _next_steps(comparison: Comparison) -> None:
    if not (tries := shown.ranked(comparison)):
        return
    parent, best = shown_id(comparison.thread_id), _word(tries[0])
    if comparison.merge == "merged":
        steps = {
            f"run -t {parent} PROMPT": "goes on in the project",
            f"undo {parent}": "takes the merge back",
        }
    else:
        changed = [each for each in tries if each.files_changed]
        steps = {f"diff {_word(each)}": "shows all its changes" for each in changed[:1]}
        steps |= {
            f"merge {_word(e)} --expected {e.token}": "takes them" for e in changed if e.token
        }
        steps[f"chat -t {best}"] = "goes on in it"
    steps[f"workspace remove {best}"] = "clears its files away"
    steps[f"compare {best}"] = "shows this again"
    commands = {f"threadfork {one_line(step)}": does for step, does in steps.items()}
    size = max(map(len, commands))
    note("", *(f"{command:{size}}  # {does}" for command, does in commands.items()))


async def _as_json(client: Client, comparison: Comparison, each: Try) -> dict[str, Any]:
    assert each.details
    last = ThreadTurnsListParams(
        thread_id=each.thread_id, limit=1, sort_direction="desc", items_view="full"
    )
    turns = (await client.request(methods.THREAD_TURNS_LIST, last)).data if each.turn_id else []
    diff = {"files": each.details.files, "diff": each.details.diff, "warnings": each.warnings}
    return each.model_dump(mode="json", exclude={"details"}) | {
        "thread": (await client.thread(each.thread_id)).info,
        "turn": turns[0] if turns else None,
        "diff": diff if each.turn_id else None,
        "checkOutput": each.details.check_output,
        "winner": each.thread_id == comparison.winner_id,
    }


@click.command()
@click.argument("given", metavar="[THREAD]", required=False, shell_complete=lookup.complete_thread)
@click.option("--list", "is_listing", is_flag=True, help="List the comparisons, newest first.")
@json_option("the comparison, or an array of them")
@served
async def compare(client: Client, given: str | None, is_listing: bool, as_json: bool) -> None:
    """Show the comparison of an earlier `try` again.

    It is the latest in which THREAD is a fork or the parent, or else the latest of this project.
    """
    thread_id = None if given is None else (await lookup.find_thread(client, given)).id
    cwd = None if thread_id else this_folder()
    if not is_listing:
        comparison = await latest_comparison(client, thread_id, cwd)
        (print_json if as_json else show_again)(comparison)
    elif as_json:
        print_json(await client.comparisons(thread=thread_id, cwd=cwd))
    else:
        rows = list(map(_row, await client.comparisons(thread=thread_id, cwd=cwd)))
        table(("FIRST", "FORKS", "WHEN", "WINNER", "PROMPT"), rows)


async def latest_comparison(client: Client, thread_id: str | None, cwd: str | None) -> Comparison:
    for found in await client.comparisons(thread=thread_id, cwd=cwd, limit=1):
        return await client.comparison(found.id)
    where = f"in {cwd}" if cwd else "in that thread"
    raise Failure(
        f"nothing has been tried {where}, or its forks are deleted (see `threadfork try`)"
    )


def show_again(comparison: Comparison) -> None:
    facts = [time_for_people(comparison.created_at), comparison.status]
    facts += [f"check: {comparison.check}"] * bool(comparison.check)
    note(clip(comparison.prompt, limits.CLI_PREVIEW_CELLS), one_line(" · ".join(facts)))
    show(comparison)


def _row(comparison: Comparison) -> Sequence[str]:
    winner = _winner(comparison)
    return (
        _word(comparison.tries[0]),
        str(len(comparison.tries)),
        time_for_people(comparison.created_at),
        winner.name if winner else "-",
        comparison.prompt,
    )
