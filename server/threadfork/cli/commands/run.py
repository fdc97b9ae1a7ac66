"""`threadfork run`, and how the commands that take turns open their thread."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Unpack

import click

from threadfork.cli.client import fresh_settings, served, settings
from threadfork.cli.lookup import chosen_thread, complete_thread
from threadfork.cli.options import F, agent_flags, flag, json_option
from threadfork.cli.ui.progress import TurnView, follow
from threadfork.cli.ui.prompts import Approver, read_stdin
from threadfork.cli.ui.screen import screen
from threadfork.cli.ui.terminal import hint, note, print_json, short_id
from threadfork_client import Client, Prompt, RequestError, Settings, ThreadHandle, TurnFailed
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


def read_prompt(_: click.Context, __: click.Parameter, prompt: str | None) -> str | None:
    if prompt == "-" and not click.get_current_context().resilient_parsing:
        prompt = read_stdin()
    if prompt is not None and not prompt.strip():
        raise click.BadParameter("it is empty")
    return prompt


@click.command()
@click.argument("prompt", callback=read_prompt)
@thread_options
@click.option("--name", help="Give the thread this name.")
@click.option("-q", "--quiet", is_flag=True, help="Do not show commands and patches.")
@json_option("the thread's id and the ended turn")
@agent_flags
@served
async def run(
    client: Client,
    prompt: str,
    given: str | None,
    last: bool,
    name: str | None,
    quiet: bool,
    as_json: bool,
) -> None:
    """Run one turn, and print the answer.

    PROMPT may be - for standard input, which is not read otherwise. The answer goes to stdout,
    and the agent's steps to stderr. Without a terminal, whatever needs approval is declined.

    \b
    threadfork run "Why does the build fail?" --name build
    threadfork run -t build -s workspace-write "Fix it"
    git diff | threadfork run -
    """
    thread = await open_thread(client, await chosen_thread(client, given, last), name)
    view = TurnView(thread.info.cwd, answers=not as_json, steps=not quiet)
    turn = await follow(thread, partial(thread.send, with_images(prompt)), view)
    if as_json:
        print_json({"threadId": thread.id, "turn": turn})
    if turn.status == "failed":
        raise TurnFailed(turn)
    if turn.status == "interrupted":
        note("Interrupted.")
    if not (quiet or as_json):
        if cost := screen().cost(thread.id):
            hint(f"The thread has cost {cost}.")
        hint(f"To continue: threadfork run -t {short_id(thread.id)} PROMPT")
    if turn.status == "interrupted":
        raise click.Abort


async def open_thread(
    client: Client, stored: ThreadHandle | None, name: str | None = None, **more: Unpack[Settings]
) -> ThreadHandle:
    """Load a thread, or start one, under the flags and with approvals going to the terminal."""
    if stored:
        thread = await client.thread(stored.id, on_approval=Approver().ask)
        if flag("model") and "model_provider" not in (given := settings()["config"] or {}):
            more = await model_settings(client, thread.info, str(given["model"])) | more
        await thread.resume(**picked_folder(thread) | settings() | more)
    else:
        thread = await client.start(on_approval=Approver().ask, **fresh_settings() | more)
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
