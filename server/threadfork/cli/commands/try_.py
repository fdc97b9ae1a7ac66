"""`threadfork try`: one prompt in several forks at once, and their comparison side by side."""

import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import anyio
import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from threadfork import limits
from threadfork.cli import lookup
from threadfork.cli.client import fresh_settings, served, settings, task_group
from threadfork.cli.commands.merge import review
from threadfork.cli.commands.run import (
    model_settings,
    thread_options,
    warn_if_unconfined,
    with_images,
)
from threadfork.cli.errors import Failure
from threadfork.cli.options import agent_flags, json_option
from threadfork.cli.text import one_line
from threadfork.cli.turn_options import limit_options, prompt_argument, turn_limits
from threadfork.cli.ui import transcript
from threadfork.cli.ui.progress import show_progress
from threadfork.cli.ui.prompts import Approver
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import (
    clip,
    count,
    note,
    print_json,
    shown_id,
    usage_facts,
    wants_colour,
)
from threadfork_client import (
    Client,
    EndedTurn,
    NotAGitRepository,
    Prompt,
    RequestError,
    Settings,
    ThreadHandle,
    TurnLimits,
)
from threadfork_protocol.workspaces import ThreadWorkspaceDiffResponse

_USUAL_FORKS = 3
_NO_TIME = 0.001  # seconds
_PIPE_CELLS = 160
_BORDER_CELLS = 3


@dataclass
class Attempt:
    """One fork of a `try`, and how its turn went."""

    label: str
    fork: ThreadHandle
    turn: EndedTurn | None = None
    changes: ThreadWorkspaceDiffResponse | None = None
    token: str | None = None  # merges `changes` and nothing else
    refusal: str | None = None

    @property
    def status(self) -> str:
        return "failed" if self.refusal else self.turn.status if self.turn else "running"

    @property
    def problem(self) -> str | None:
        return self.turn.error.message if self.turn and self.turn.error else self.refusal


@click.command("try")
@prompt_argument
@thread_options
@click.option(
    "-n",
    "--forks",
    metavar="N",
    type=click.IntRange(1, limits.CLI_TRY_FORKS),
    help=f"How many [default: one for each of several models, else {_USUAL_FORKS}].",
)
@click.option(
    "-m",
    "--model",
    "models",
    metavar="[PROVIDER:]NAME",
    multiple=True,
    help="Repeat it to compare models. The forks take them in turn.",
)
@click.option("--name", default="try", help="The forks are NAME-1, NAME-2… [default: try].")
@click.option("--copy", is_flag=True, help="Plain copies, as outside git, in place of worktrees.")
@limit_options
@json_option("each fork, its turn, its diff and its token for `merge --expected`")
@agent_flags
@served
async def try_(
    client: Client,
    prompt: str,
    given: str | None,
    last: bool,
    forks: int | None,
    models: tuple[str, ...],
    name: str,
    copy: bool,
    max_tokens: int | None,
    max_cost: float | None,
    max_seconds: float | None,
    as_json: bool,
) -> None:
    """Run one prompt in several forks at once, and compare them side by side.

    Each fork has its own workspace, and the workspace-write sandbox unless -s says otherwise.
    Your files are not touched until you `threadfork merge` one. Without a thread, the forks start
    afresh in this folder. They have equal shares of --max-tokens and --max-cost.

    \b
    threadfork try "Make the parser faster" -t parser -n 3
    threadfork try "Add a --verbose flag" -m openai:gpt-5 -m ollama:qwen3
    """
    forks = how_many(forks, models)
    parent = await lookup.chosen_thread(client, given, last)
    if parent is None:
        parent = await client.start(clip(prompt, limits.CLI_TITLE_CELLS), **fresh_settings())
        screen().hushed = parent.id  # its forks are meant to start empty
    with anyio.move_on_after(max_seconds) as timer:  # `workspaces.setup` can take minutes
        attempts = await make_attempts(client, parent, forks, models, settings(), name, copy)
    if timer.cancelled_caught:
        screen().status("")
        raise Failure(
            "the try was stopped: its time was up before the forks were ready, so none was given "
            "the prompt. `threadfork workspace list` shows those that were made"
        )
    left = max_seconds and max(timer.deadline - anyio.current_time(), _NO_TIME)
    await run_all(attempts, with_images(prompt), turn_limits(max_tokens, max_cost, left, forks))
    if as_json:
        print_json(
            [
                {"thread": a.fork.info, "turn": a.turn, "diff": a.changes, "token": a.token}
                for a in attempts
            ]
        )
    else:
        compare(attempts)
        _next_steps(attempts)
    ends = Counter(attempt.status for attempt in attempts)
    if ends["interrupted"]:
        raise click.Abort
    if not ends["completed"]:
        raise Failure(f"every fork failed; the first with: {attempts[0].problem}")


try_.params = [each for each in try_.params if each.name != "model"]  # `models` has its flags


def how_many(forks: int | None, models: Sequence[str]) -> int:
    forks = forks or (len(models) if len(models) > 1 else _USUAL_FORKS)
    if forks < len(models):
        raise click.UsageError(f"{count(forks, 'fork')} cannot try {len(models)} models")
    return forks


async def make_attempts(
    client: Client,
    parent: ThreadHandle,
    forks: int,
    models: Sequence[str],
    flags: Settings,
    name: str = "try",
    copy: bool = False,
) -> list[Attempt]:
    """Make the forks, each with a workspace and one of the models."""
    choices = [await model_settings(client, parent.info, model) for model in models] or [{}]
    labels: dict[str, str] = {}
    parent = await client.thread(parent.id, on_approval=Approver(labels).ask)
    if not models:
        screen().warn_of_config()

    attempts = []
    for place, label in enumerate(await lookup.free_names(client, name, forks)):
        chosen = flags | choices[place % len(choices)]
        screen().status(f"Making {label}")
        attempts.append(Attempt(label, fork := await _fork(parent, label, copy, chosen)))
        labels[fork.id] = clip(label, limits.CLI_TITLE_CELLS)
    return attempts


async def _fork(parent: ThreadHandle, label: str, copy: bool, chosen: Settings) -> ThreadHandle:
    try:
        fork = await parent.fork(label, workspace="copy" if copy else True, **chosen)
    except NotAGitRepository:
        fork = await parent.fork(label, workspace="copy", **chosen)
    for warning in fork.warnings:
        screen().warn(warning)
    is_told = (chosen.get("config") or {}).keys() & {"sandbox_mode", "default_permissions"}
    if fork.opened and not is_told:
        profile = fork.opened.active_permission_profile
        is_users_own = profile and not profile.id.startswith(":")
        if fork.opened.sandbox.type != "workspaceWrite" and not is_users_own:
            await fork.resume(sandbox="workspace-write")
    warn_if_unconfined(fork)
    return fork


async def run_all(attempts: list[Attempt], prompt: Prompt, allowed: TurnLimits) -> None:
    def activity() -> str:
        return ", ".join(f"{attempt.label} {attempt.status}" for attempt in attempts)

    async def run(attempt: Attempt) -> None:
        try:
            attempt.turn = await (await attempt.fork.send(prompt, limits=allowed)).wait(check=False)
            attempt.changes, attempt.token = await review(attempt.fork)
            await attempt.fork.read(turns=False)
        except RequestError as error:
            attempt.refusal = error.message

    async with (
        show_progress([attempt.fork for attempt in attempts], activity),
        task_group() as tasks,
    ):
        for attempt in attempts:
            tasks.start_soon(run, attempt)
    for attempt in attempts:
        for warning in attempt.changes.warnings if attempt.changes else ():
            screen().warn(warning)


def _next_steps(attempts: list[Attempt]) -> None:
    def word(attempt: Attempt) -> str:
        return attempt.label if attempt.label.replace("-", "").isalnum() else attempt.fork.id

    changed = [attempt for attempt in attempts if attempt.changes and attempt.changes.files]
    example = word((changed or attempts)[0])
    steps = {f"diff {example}": "shows all its changes"} if changed else {}
    steps |= {f"merge {word(a)} --expected {a.token}": "takes them" for a in changed if a.token}
    steps[f"chat -t {example}"] = "goes on in it"
    steps[f"workspace remove {example}"] = "clears its files away"
    commands = {f"threadfork {one_line(step)}": does for step, does in steps.items()}
    size = max(map(len, commands))
    note("", *(f"{command:{size}}  # {does}" for command, does in commands.items()))


def compare(attempts: Sequence[Attempt]) -> None:
    cells = shutil.get_terminal_size((_PIPE_CELLS, 0)).columns
    coloured = sys.stdout.isatty() and wants_colour()
    console = Console(
        width=cells, force_terminal=coloured, color_system="standard" if coloured else None
    )
    most = (cells - 1) // (limits.CLI_COLUMN_CELLS + _BORDER_CELLS)
    rows = -(-len(attempts) // max(1, most))
    abreast = -(-len(attempts) // rows)
    for first in range(0, len(attempts), abreast):
        some = attempts[first : first + abreast]
        grid = Table(
            box=box.ROUNDED, show_lines=True, expand=True, border_style="dim", header_style=""
        )
        for attempt in some:
            grid.add_column(_heading(attempt), ratio=1, overflow="fold")
        for part in (_answer, _files, _patch):
            if any(texts := [part(attempt) for attempt in some]):
                grid.add_row(*texts)
        with console.capture() as drawn:
            console.print(grid)
        click.echo(drawn.get(), nl=False)


def _text(lines: Sequence[tuple[str, str]], most: int | None = None) -> Text:
    """Join pairs of a line and a style into a Text, in which rich reads no markup."""

    if most is not None and len(lines) > most:
        lines = [*lines[:most], (f"… {count(len(lines) - most, 'more line')}", "dim")]
    cut = ((f"{line[:2000]}…" if len(line) > 2000 else line, style) for line, style in lines)
    return Text("\n").join(Text(line.expandtabs(4), style) for line, style in cut)


def _heading(attempt: Attempt) -> Text:
    facts = [one_line(attempt.fork.info.model or ""), attempt.status]
    if attempt.turn and attempt.turn.duration_ms is not None:
        facts.append(f"{attempt.turn.duration_ms / 1000:.1f}s")
        facts += usage_facts(attempt.turn.usage)
    between = "  " if sys.stdout.isatty() else "\n"  # a whole id needs the column's width
    title = f"{one_line(attempt.label)}{between}{shown_id(attempt.fork.id)}"
    style = "dim" if attempt.status == "completed" else "red"
    return _text([(title, "bold yellow"), (" · ".join(facts), style)])


def _answer(attempt: Attempt) -> Text:
    said = [(line, "") for line in transcript.lines_of(attempt.turn.text if attempt.turn else "")]
    problem = [(one_line(attempt.problem), "red")] if attempt.problem else []
    return _text(problem + said, limits.CLI_COMPARED_ANSWER_LINES)


def _files(attempt: Attempt) -> Text:
    if not (attempt.changes and attempt.changes.files):
        return _text([("No changes" if attempt.changes else "", "dim")])
    marks = [line[:1] for line in _hunks(attempt)]
    files = attempt.changes.files
    total = f"{count(len(files), 'file')}, +{marks.count('+')} -{marks.count('-')}"
    named = [(click.unstyle(transcript.file_line(file)), "") for file in files]
    return _text([(total, "bold"), *named], limits.CLI_COMPARED_DIFF_LINES)


def _patch(attempt: Attempt) -> Text:
    lines = [
        (line.rpartition(" b/")[2], "bold")
        if line.startswith("diff ")
        else (line, transcript.diff_style(line))
        for line in _hunks(attempt)
    ]
    return _text(lines, limits.CLI_COMPARED_DIFF_LINES)


def _hunks(attempt: Attempt) -> list[str]:
    """The diff, with one line of each file's header."""
    kept, in_hunk = [], False
    for line in transcript.lines_of(attempt.changes.diff if attempt.changes else ""):
        begins_file = line.startswith("diff --git ")
        in_hunk = not begins_file and (in_hunk or line.startswith("@@"))
        if in_hunk or begins_file:
            kept.append(line)
    return kept
