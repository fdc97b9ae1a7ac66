"""`threadfork try`: one prompt in several forks at once."""

from collections import Counter

import click

from threadfork import limits
from threadfork.cli import codex_flags, naming, running
from threadfork.cli.approving import Approver
from threadfork.cli.attempts import Attempt, compare
from threadfork.cli.failures import Failure
from threadfork.cli.following import attending
from threadfork.cli.models import model_settings
from threadfork.cli.screen import screen
from threadfork.cli.serving import fresh_settings, served, settings, task_group
from threadfork.cli.terminal import clip, count, json_option, note, print_json
from threadfork_client import (
    Client,
    NotAGitRepository,
    Prompt,
    RequestError,
    Settings,
    ThreadHandle,
)

_USUAL_FORKS = 3


@click.command("try")
@click.argument("prompt", callback=running.read_prompt)
@running.thread_options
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
@json_option("each fork, its turn and its diff")
@codex_flags.before_subcommand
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
    as_json: bool,
) -> None:
    """Run one prompt in several forks at once, and compare them side by side.

    Each fork has its own files, and the workspace-write sandbox unless -s says otherwise.
    Yours are not touched until you
    `threadfork merge` one. Without a thread, the forks start afresh in this folder.

    \b
    threadfork try "Make the parser faster" -t parser -n 3
    threadfork try "Add a --verbose flag" -m openai:gpt-5 -m ollama:qwen3
    """
    forks = forks or (len(models) if len(models) > 1 else _USUAL_FORKS)
    if forks < len(models):
        raise click.UsageError(f"{count(forks, 'fork')} cannot try {len(models)} models")
    parent = await running.chosen_thread(client, given, last)
    if parent is None:
        parent = await client.start(clip(prompt, limits.CLI_TITLE_CELLS), **fresh_settings())
        screen().hushed = parent.id  # its forks are meant to start empty
    choices = [await model_settings(client, parent.info, model) for model in models] or [{}]
    labels: dict[str, str] = {}
    parent = await client.thread(parent.id, on_approval=Approver(labels).ask)
    if not models:
        screen().warn_of_config()

    attempts = []
    for place, label in enumerate(await naming.free_names(client, name, forks)):
        chosen = settings() | choices[place % len(choices)]
        screen().status(f"Making {label}")
        attempts.append(Attempt(label, fork := await _fork(parent, label, copy, chosen)))
        labels[fork.id] = clip(label, limits.CLI_TITLE_CELLS)

    await _run_all(attempts, running.with_images(prompt))
    if as_json:
        print_json([{"thread": a.fork.info, "turn": a.turn, "diff": a.changes} for a in attempts])
    else:
        compare(attempts)
        _next_steps(attempts)
    ends = Counter(attempt.status for attempt in attempts)
    if ends["interrupted"]:
        raise click.Abort
    if not ends["completed"]:
        raise Failure(f"every fork failed; the first with: {attempts[0].problem}")


try_.params = [each for each in try_.params if each.name != "model"]  # `models` has its flags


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
    running.warn_if_unconfined(fork)
    return fork


async def _run_all(attempts: list[Attempt], prompt: Prompt) -> None:
    def activity() -> str:
        return ", ".join(f"{attempt.label} {attempt.status}" for attempt in attempts)

    async def run(attempt: Attempt) -> None:
        try:
            attempt.turn = await (await attempt.fork.send(prompt)).wait(check=False)
            attempt.changes = await attempt.fork.diff()
            await attempt.fork.read(turns=False)
        except RequestError as error:
            attempt.refusal = error.message

    async with attending([attempt.fork for attempt in attempts], activity), task_group() as tasks:
        for attempt in attempts:
            tasks.start_soon(run, attempt)
    for attempt in attempts:
        for warning in attempt.changes.warnings if attempt.changes else ():
            screen().warn(warning)


def _next_steps(attempts: list[Attempt]) -> None:
    changed = [attempt for attempt in attempts if attempt.changes and attempt.changes.files]
    example = (changed or attempts)[0]
    word = example.label if example.label.replace("-", "").isalnum() else example.fork.id
    steps = {"diff": "shows all its changes", "merge": "takes them"} if changed else {}
    steps |= {"chat -t": "goes on in it", "workspace remove": "clears its files away"}
    commands = {f"threadfork {verb} {word}": does for verb, does in steps.items()}
    size = max(map(len, commands))
    note("", *(f"{command:{size}}  # {does}" for command, does in commands.items()))
