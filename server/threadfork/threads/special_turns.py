"""Turns that begin with something other than a prompt: a review, a compaction, a command."""

from dataclasses import replace

import anyio

from threadfork.agent import review
from threadfork.agent.channel import ItemStarted
from threadfork.agent.compaction import compact
from threadfork.agent.loop import run_turn
from threadfork.agent.user_command import run_user_command
from threadfork.config.schema import Config
from threadfork.history.items import AgentMessage, Message, ReviewMark, Text, UserMessage
from threadfork.history.records import Body, Context, ItemDone
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.ids import new_id, now_ms
from threadfork.refusal import Refusal
from threadfork.threads.launch_turn import Prepare, TurnRequest, launch
from threadfork.threads.live import LiveThread
from threadfork.threads.running_turn import RunningTurn
from threadfork.threads.services import Services
from threadfork.threads.settings import Overrides
from threadfork.threads.subscriptions import Caller

_LIMITS = ("sandbox", "approval_policy", "after_run")


async def start_review(
    services: Services, caller: Caller, live: LiveThread, asked: review.Review
) -> Turn:
    opening: list[Body] = [
        ItemDone(ReviewMark(new_id(), "entered", asked.label), now_ms()),
        Context(Message("developer", (Text(review.INSTRUCTIONS),))),
        ItemDone(UserMessage(new_id(), (Text(asked.prompt),)), now_ms()),
    ]

    async def work(running: RunningTurn, prepare: Prepare) -> None:
        try:
            await run_turn(*await prepare(), running, pausing=False)
        finally:
            verdict = ReviewMark(new_id(), "exited", _last_answer(running.so_far()))
            running.emit(ItemStarted(verdict, began := now_ms()))
            with anyio.CancelScope(shield=True):
                await running.record(ItemDone(verdict, began))

    config, settings = _configure(services, live)
    passing = {"sandbox": review.sandbox(settings)}
    task = TurnRequest(config, settings, opening, passing=passing, errand=work)
    return await launch(services, caller, live, task)


async def start_compaction(services: Services, caller: Caller, live: LiveThread) -> None:
    config, settings = _configure(services, live)

    async def work(running: RunningTurn, prepare: Prepare) -> None:
        await compact(*await prepare(), running, "manual")

    await launch(services, caller, live, TurnRequest(config, settings, (), errand=work))


async def start_command(
    services: Services, caller: Caller, live: LiveThread, command: str, timeout_ms: int
) -> None:
    config, settings = _configure(services, live)
    if settings.no_environment:
        raise Refusal("no-environment", "the thread has no shell: its `environments` is empty")

    async def work(running: RunningTurn, _: Prepare) -> None:
        await running.ready_for_changes()
        await run_user_command(command, timeout_ms, settings.cwd, config, running)

    await launch(services, caller, live, TurnRequest(config, settings, (), errand=work))


def _configure(services: Services, live: LiveThread) -> tuple[Config, Settings]:
    """An errand stores no settings, so of those in force it takes only the limits."""
    found = services.threads.configure(live, Overrides())
    limits = {name: getattr(found.settings, name) for name in _LIMITS}
    return found.config, replace(live.settings, **limits)


def _last_answer(turn: Turn) -> str:
    answers = [timed.item.text for timed in turn.items if isinstance(timed.item, AgentMessage)]
    return answers[-1] if answers else "The review ended without a result."
