"""`threadfork run`, and how the commands that take turns open their thread."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Unpack

import click

from threadfork.cli.client import fresh_settings, served, settings, task_group
from threadfork.cli.commands.removal import offer_to_leave
from threadfork.cli.errors import Failure
from threadfork.cli.lookup import chosen_thread, complete_thread
from threadfork.cli.options import F, agent_flags, flag, json_option
from threadfork.cli.turn_options import (
    check_answer,
    limit_options,
    prompt_argument,
    schema_option,
    turn_limits,
)
from threadfork.cli.ui.progress import TurnView, follow
from threadfork.cli.ui.prompts import Approver
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.sub_agents import sub_agents, summed
from threadfork.cli.ui.terminal import hint, note, print_json, say, short_id, usage_facts
from threadfork.jsontext import JsonObject
from threadfork_client import (
    Approval,
    Client,
    Decision,
    EndedTurn,
    Notice,
    Prompt,
    RequestError,
    Settings,
    ThreadHandle,
    TurnFailed,
)
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.inputs import LocalImageInput
from threadfork_protocol.threads import Thread


def thread_options(command: F) -> F:
    thread = click.option(
        "-t",
        "--thread",
        "given",
        metavar="THREAD",
        shell_complete=complete_thread,
        help="Continue this thread.",
    )
    last = click.option("--last", is_flag=True, help="Continue this folder's latest thread.")
    return thread(last(command))


def ephemeral_option(command: F) -> F:
    about = "Store nothing. A given thread stays as it is."
    return click.option("--ephemeral", is_flag=True, help=about)(command)


@click.command()
@prompt_argument
@thread_options
@click.option("--name", help="Give the thread this name.")
@ephemeral_option
@click.option("-q", "--quiet", is_flag=True, help="Do not show commands and patches.")
@schema_option("Ask for JSON that fits this JSON Schema, and fail unless it does.")
@click.option("--fail-on-decline", is_flag=True, help="Fail if any approval was declined.")
@limit_options
@json_option("the thread's id and the ended turn")
@click.option(
    "--jsonl", is_flag=True, help="Print each of the protocol's notifications as it comes."
)
@agent_flags
@served
async def run(
    client: Client,
    prompt: str,
    given: str | None,
    last: bool,
    name: str | None,
    ephemeral: bool,
    quiet: bool,
    schema: JsonObject | None,
    fail_on_decline: bool,
    max_tokens: int | None,
    max_cost: float | None,
    max_seconds: float | None,
    as_json: bool,
    jsonl: bool,
) -> None:
    """Run one turn, and print the answer.

    What is piped in goes with PROMPT. A pipe that stays silent is passed over, unless - follows.
    The answer goes to stdout, and the agent's steps to stderr. Without a terminal, whatever needs
    approval is declined.

    \b
    threadfork run "Why does the build fail?" --name build
    threadfork run -t build -s workspace-write "Fix it"
    git diff | threadfork run "Review this"
    """
    if as_json and jsonl:
        raise click.UsageError("--json cannot be combined with --jsonl")
    if ephemeral and name is not None:
        raise click.UsageError("--name cannot be combined with --ephemeral, which stores nothing")
    is_for_people, declined = not (as_json or jsonl), list[Approval]()
    async with _printing_events(client) if jsonl else nullcontext():
        stored = await chosen_thread(client, given, last)
        thread = await open_thread(client, stored, name, ephemeral=ephemeral)
        if fail_on_decline:
            await client.thread(thread.id, on_approval=partial(_noting, Approver(), declined))
        view = TurnView(thread.info.cwd, answers=is_for_people and schema is None, steps=not quiet)
        allowed = turn_limits(max_tokens, max_cost, max_seconds)
        send = partial(thread.send, with_images(prompt), output_schema=schema, limits=allowed)
        turn = await follow(thread, send, view)
    if as_json:
        more = {"subAgentUsage": used} if (used := summed(sub_agents().used)) else {}
        print_json({"threadId": thread.id, "turn": turn, **more})
    if turn.status == "interrupted":
        note("Interrupted.")
    if is_for_people and not quiet:
        used = summed([*filter(None, [turn.usage]), *sub_agents().used])
        if used and used.cost_usd is not None:
            hint(" · ".join(usage_facts(used)) + ", with sub-agents" * bool(sub_agents().used))
        if not ephemeral:
            hint(f"To continue: threadfork run -t {short_id(thread.id)} PROMPT")
    check_ending(turn)
    if schema is not None:
        check_answer(turn.text, schema)
        if is_for_people:
            say(json.dumps(json.loads(turn.text)))  # ASCII: safe on a terminal
    was_declined = declined or sub_agents().was_declined or any(map(_is_declined, turn.items))
    if fail_on_decline and was_declined:
        raise Failure("the agent was refused something that it asked to do")


def check_ending(turn: EndedTurn) -> None:
    """End the command with the exit code of a turn that failed or was interrupted."""
    if turn.status == "failed":
        raise TurnFailed(turn)
    if turn.status == "interrupted":
        raise click.Abort


def _is_declined(item: object) -> bool:
    """Whether an action was declined, as the policy `never` does without asking anyone."""
    return getattr(item, "status", None) == "declined"


async def _noting(approver: Approver, declined: list[Approval], asked: Approval) -> Decision:
    decision = await approver.ask(asked)
    if decision not in ("accept", "acceptForSession"):
        declined.append(asked)
    return decision


@asynccontextmanager
async def _printing_events(client: Client) -> AsyncIterator[None]:
    """Print each notification as a line of JSON, up to the end of a turn and its sub-agents."""

    async def relay(notices: AsyncIterator[Notice]) -> None:
        running = 0
        async for notice in notices:
            screen().status("")
            say(json.dumps({"method": notice.method, "params": notice.params}))
            running += notice.method == methods.TURN_STARTED.name
            if ended := notice.read(methods.TURN_COMPLETED):
                running -= 1
                is_own = ended.thread_id == sub_agents().parent_id
                if running <= 0 or (is_own and ended.turn.status != "completed"):
                    return

    with client.notifications() as notices:
        async with task_group() as tasks:
            tasks.start_soon(relay, notices)
            yield


async def open_thread(
    client: Client,
    stored: ThreadHandle | None,
    name: str | None = None,
    *,
    ephemeral: bool = False,
    source: str | None = None,
    **more: Unpack[Settings],
) -> ThreadHandle:
    """Load a thread, or start one, under the flags and with approvals going to the terminal."""
    if stored and ephemeral:
        stored = await stored.fork(ephemeral=True, on_too_large="compact")
    if stored:
        thread = await client.thread(stored.id, on_approval=Approver().ask)
        if flag("model") and "model_provider" not in (given := settings()["config"] or {}):
            more = await model_settings(client, thread.info, str(given["model"])) | more
        await offer_to_leave(thread)
        await thread.resume(**picked_folder(thread) | settings() | more)
    else:
        thread = await client.start(
            on_approval=Approver().ask,
            ephemeral=ephemeral,
            source=source,
            **fresh_settings() | more,
        )
    if name is not None:
        await thread.rename(name)
    screen().warn_of_config()
    warn_if_unconfined(thread)
    return thread


def picked_folder(thread: ThreadHandle) -> Settings:
    """Confirm a thread's folder if the user stands in it, which an imported thread needs to write.

    `~` and the folders above it do not count, because a shell merely starts there.
    """
    folder = Path(thread.info.cwd)
    with suppress(OSError):
        if folder.samefile(".") and not Path.home().resolve().is_relative_to(folder.resolve()):
            return {"cwd": folder}
    return {}


def warn_if_unconfined(thread: ThreadHandle) -> None:
    """Warn that a thread has full access, unless a flag of this run asked for it."""
    if thread.info.unconfined and "sandbox_mode" not in (settings()["config"] or {}):
        screen().warn(
            f"Thread {short_id(thread.id)} is unconfined: its commands have full access to "
            "your files and the network. `-s workspace-write` confines it."
        )


def with_images(prompt: str) -> Prompt:
    return [prompt, *(LocalImageInput(path=os.path.abspath(path)) for path in flag("image"))]


async def model_settings(client: Client, thread: Thread, given: str) -> Settings:
    """The settings that move a thread to `PROVIDER:MODEL`, or to a model, whose name may hold `:`.

    A thread keeps its provider, unless that is only what the config suggests for its model.
    """
    from threadfork.config.providers import split_model  # slow to load

    known = (await client.request(methods.MODEL_PROVIDER_LIST, Empty())).data
    provider, model = split_model(given, [each.id for each in known])
    if provider:
        return {"model": model, "model_provider": provider}
    if thread.model and await _suggested(client, thread.model) == thread.model_provider:
        return {"model": given, "model_provider": await _suggested(client, given)}
    return {"model": given}


async def _suggested(client: Client, model: str) -> str | None:
    """Ask which provider the config picks for a model, by starting a new thread with it."""
    try:
        probe = await client.start(ephemeral=True, config={"model": model})
    except RequestError:
        return None
    await probe.release()
    return probe.info.model_provider
