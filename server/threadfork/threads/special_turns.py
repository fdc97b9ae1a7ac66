"""Turns that begin with something other than a prompt: a review, a compaction, a command."""

import codecs
import shlex
from dataclasses import dataclass, replace
from functools import partial

import anyio

from threadfork import limits
from threadfork.agent.channel import Channel, ItemStarted
from threadfork.agent.compaction import compact
from threadfork.agent.loop import run_turn
from threadfork.config.schema import Config
from threadfork.history.items import (
    AgentMessage,
    CommandRun,
    Message,
    Progress,
    ReviewMark,
    Text,
    UserMessage,
)
from threadfork.history.records import Body, Context, ItemDone
from threadfork.history.settings import Sandbox, Settings
from threadfork.history.turns import Turn
from threadfork.ids import new_id, now_ms
from threadfork.refusal import Refusal
from threadfork.threads.launch_turn import TurnModel, TurnRequest, launch
from threadfork.threads.live import LiveThread
from threadfork.threads.running_turn import RunningTurn
from threadfork.threads.services import Services
from threadfork.threads.settings import Overrides
from threadfork.threads.subscriptions import Caller
from threadfork.threads.workspace_paths import chain_of
from threadfork.tools.events import OutputDelta
from threadfork.tools.results import Transcript
from threadfork.tools.shell.environment import default_shell, shell_command
from threadfork.tools.shell.process import CannotStart, Launch, Stream, spawn
from threadfork.workspaces.workspace import Workspace

_REVIEW_INSTRUCTIONS = (
    "The next request is a code review, and these rules hold for it alone. Change no file. Read "
    "the change and the code around it, and report the faults that its author would want to fix, "
    "most serious first, each with its file and line and when it goes wrong. If you find none, "
    "say so."
)


@dataclass(frozen=True, slots=True)
class Review:
    """What a review is asked. It is an ordinary turn that finds faults, and may write nothing."""

    label: str
    prompt: str


def review_of_uncommitted() -> Review:
    how = "See `git status` and `git diff HEAD`, and read the untracked files."
    return Review("current changes", f"Review the uncommitted changes. {how}")


def review_of_branch(branch: str) -> Review:
    how = f"See `git diff --merge-base --end-of-options {shlex.quote(branch)}`."
    return Review(f"changes against '{branch}'", f"Review the changes against {branch}. {how}")


def review_of_commit(sha: str, title: str | None) -> Review:
    label = f"commit {sha[:7]}" + (f": {title}" if title else "")
    return Review(label, f"Review {label}. See `git show --end-of-options {shlex.quote(sha)}`.")


def _review_sandbox(settings: Settings) -> Sandbox:
    """Read-only. But where the client confines the server itself, ours may not work."""
    return settings.sandbox if settings.sandbox.mode == "external" else settings.sandbox.read_only()


async def _run_user_command(
    command: str,
    timeout_ms: int,
    cwd: str,
    chain: list[Workspace],
    config: Config,
    channel: Channel,
) -> None:
    """Run a command that the user typed, unconfined, and add its output to the model's context."""
    item, began = CommandRun(new_id(), command, cwd, by_user=True), now_ms()
    transcript, decoder = Transcript(), codecs.getincrementaldecoder("utf-8")("replace")

    async def send_event(_: Stream, data: bytes) -> None:
        transcript.add(decoder.decode(data, final=not data))
        for text in transcript.take_deltas():
            channel.emit(OutputDelta(item.id, text))

    argv, env = shell_command((default_shell(), "-c", command), config, "approved", cwd, chain)
    launch = Launch(argv, cwd, env, None, timeout_ms)
    channel.emit(ItemStarted(item, began))
    code = None
    status: Progress = "stopped"
    try:
        async with spawn(launch) as process:
            code = await process.run(send_event)
        await send_event("stdout", b"")
        status = "completed" if code == 0 else "failed"
    except CannotStart as error:
        status = "failed"
        transcript.add(f"The command could not start: {error}")
    finally:
        output = Text(transcript.excerpt.text(limits.TOOL_OUTPUT_BYTES))
        item = replace(item, status=status, output=output, exit_code=code)
        ending = "did not finish" if code is None else f"exited with code {code}"
        report = Message(
            "user", (Text(f"<I ran `{command}`, which {ending}. Its output:>\n"), output)
        )
        with anyio.CancelScope(shield=True):
            await channel.record(Context(report), ItemDone(item, began))


_LIMITS = ("sandbox", "approval_policy", "after_run")


async def start_review(services: Services, caller: Caller, live: LiveThread, asked: Review) -> Turn:
    opening: list[Body] = [
        ItemDone(ReviewMark(new_id(), "entered", asked.label), now_ms()),
        Context(Message("developer", (Text(_REVIEW_INSTRUCTIONS),))),
        ItemDone(UserMessage(new_id(), (Text(asked.prompt),)), now_ms()),
    ]

    async def work(running: RunningTurn, model: TurnModel) -> None:
        try:
            await model.run(partial(run_turn, pausing=False))
        finally:
            verdict = ReviewMark(new_id(), "exited", _last_answer(running.so_far()))
            running.emit(ItemStarted(verdict, began := now_ms()))
            with anyio.CancelScope(shield=True):
                await running.record(ItemDone(verdict, began))

    config, settings = as_in_force(services, live)
    passing = {"sandbox": _review_sandbox(settings)}
    task = TurnRequest(config, settings, opening, passing=passing, errand=work)
    return await launch(services, caller, live, task)


async def start_compaction(services: Services, caller: Caller, live: LiveThread) -> None:
    config, settings = as_in_force(services, live)

    async def work(running: RunningTurn, model: TurnModel) -> None:
        await model.run(partial(compact, reason="manual"))

    await launch(services, caller, live, TurnRequest(config, settings, (), errand=work))


async def start_command(
    services: Services, caller: Caller, live: LiveThread, command: str, timeout_ms: int
) -> None:
    config, settings = as_in_force(services, live)
    if settings.no_environment:
        raise Refusal("no-environment", "the thread has no shell: its `environments` is empty")

    async def work(running: RunningTurn, _: TurnModel) -> None:
        await running.ready_for_changes()
        chain = chain_of(settings, services.workspaces)
        await _run_user_command(command, timeout_ms, settings.cwd, chain, config, running)

    await launch(services, caller, live, TurnRequest(config, settings, (), errand=work))


def as_in_force(services: Services, live: LiveThread) -> tuple[Config, Settings]:
    """An errand stores no settings, so of those in force it takes only the limits."""
    found = services.threads.configure(live, Overrides())
    limits = {name: getattr(found.settings, name) for name in _LIMITS}
    return found.config, replace(live.settings, **limits)


def _last_answer(turn: Turn) -> str:
    answers = [timed.item.text for timed in turn.items if isinstance(timed.item, AgentMessage)]
    return answers[-1] if answers else "The review ended without a result."
