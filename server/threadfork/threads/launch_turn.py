"""Begins a turn: gathers its history, tells the model what is new, and hands it to the agent."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from threadfork import limits
from threadfork.agent.budget import Budget, TurnLimits
from threadfork.agent.channel import TurnConfig
from threadfork.agent.instructions import Topics, news, topics_of
from threadfork.agent.loop import run_turn
from threadfork.config.models import fallbacks
from threadfork.config.schema import Config
from threadfork.config.web_search import web_search_for
from threadfork.history.context import standing_context
from threadfork.history.items import Message, Text
from threadfork.history.outline import counted_in
from threadfork.history.records import Body, Context
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.jsontext import JsonObject
from threadfork.models.model import Model, ModelError
from threadfork.refusal import Refusal
from threadfork.threads import size_guard
from threadfork.threads.authority import check_can_run
from threadfork.threads.blocking import blocking
from threadfork.threads.events import Changed
from threadfork.threads.live import LiveThread
from threadfork.threads.running_turn import RunningTurn
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Caller
from threadfork.threads.turn_inputs import load_turn_inputs
from threadfork.tools.events import Warned
from threadfork.tools.recall import Recall

if TYPE_CHECKING:
    from threadfork.tools.agents import Agents

T = TypeVar("T")

_DOWN = ("quota", "rate_limit", "overloaded", "server", "connection", "disconnected")
_MISCONFIGURED = ("unauthorized", "not_found")


class TurnModel:
    """The model of a turn. If it is out of quota or down, the next of `fallback_models` goes on."""

    def __init__(
        self,
        services: Services,
        live: LiveThread,
        running: RunningTurn,
        config: Config,
        settings: Settings,
    ) -> None:
        self._prepare = partial(_prepare, services, live, running, config)
        self._running = running
        self._choices = [settings, *_fallbacks(settings, config, running)]
        self._prepared: tuple[Model, TurnConfig] | None = None
        self._moves_on_after: tuple[str, ...] = _DOWN

    async def run(self, job: Callable[[Model, TurnConfig, RunningTurn], Awaitable[T]]) -> T:
        running = self._running
        while True:
            settings, *others = self._choices
            try:
                model, base = self._prepared = self._prepared or await self._prepare(settings)
                now = replace(base, output_schema=running.output_schema, has_fallback=bool(others))
                return await job(model, now, running)
            except ModelError as error:
                if not others or error.failure.kind not in self._moves_on_after:
                    raise
                said = f"`{settings.model}` failed, so the turn goes on with `{others[0].model}`"
                running.emit(Warned(f"{said}: {error.failure.message}"))
                self._choices, self._prepared = others, None
                self._moves_on_after = _DOWN + _MISCONFIGURED


@dataclass(frozen=True, slots=True)
class TurnRequest:
    """What a turn is to do. The model's news goes between `before` and `opening`."""

    config: Config
    settings: Settings  # the thread's own, from now on
    opening: Sequence[Body]
    before: Sequence[Body] = ()
    topics: Topics = field(default_factory=dict)
    output_schema: JsonObject | None = None
    passing: Mapping[str, Any] = field(default_factory=dict)  # settings for this task alone
    # Done in place of answering. Input that comes meanwhile is answered after it.
    errand: Callable[[RunningTurn, TurnModel], Awaitable[None]] | None = None
    limits: TurnLimits = field(default_factory=TurnLimits)
    payer: Budget | None = None  # for a sub-agent: that of the turn which gave it this task


async def launch(services: Services, caller: Caller, live: LiveThread, task: TurnRequest) -> Turn:
    caller.hold(live.id)
    is_due = bool(services.store.operations.waiting(live.id))
    added = await blocking(services.store.add_summaries, live.id) if is_due else []
    if added:  # not told as turns, which the caller would take for the one that it asked for
        services.subscriptions.broadcast(live.id, Changed("reverted"))
    settings = replace(task.settings, **task.passing)
    found = await blocking(load_turn_inputs, services, live, task.config, settings)
    allowed = replace(task.limits, steps=task.limits.steps or task.config.max_turn_steps)
    running = RunningTurn(services, live, caller.client, found, allowed, task.payer)
    running.output_schema = task.output_schema
    told = news(found.model_context.standing, {**found.topics, **task.topics})
    told += (Context(Message("developer", (Text(text),))) for text in found.letters.values())
    opening = task.opening
    if task.config.context.hooks.runnable:
        from threadfork.threads.turn_hooks import attach_hooks

        opening, waiting = attach_hooks(services, live, running, task.config, opening)
        task = replace(task, opening=waiting)
    try:
        turn = await running.begin([*task.before, *told, *opening])
    except BaseException:
        found.held.close()
        raise
    live.settings = task.settings
    for warning in found.warnings:
        running.warn_once(warning)
    if found.takes_snapshots and not live.ephemeral:
        running.watch_files(settings, task.config.workspaces.root, services.tasks)
    services.tasks.start_soon(_run, services, live, running, task)
    if found.letters:
        with suppress(Refusal):  # at worst they are told again
            await blocking(services.store.pending_context.discard, live.id, found.letters)
    if task.opening and running.hooks:  # a reply should mean that the prompt is on disk
        with anyio.move_on_after(limits.HOOK_REPLY_SECONDS):
            await running.admitted.wait()
    return turn


async def _run(
    services: Services, live: LiveThread, running: RunningTurn, task: TurnRequest
) -> None:
    """Run the turn, and then start the goal's next one.

    None follows a turn that had limits, since the next would not be bound by them.
    """
    try:
        await running.run(partial(_work, services, live, running, task))
    finally:
        running.admitted.set()
    is_plain = task.errand is None and task.limits == TurnLimits()
    turn = running.so_far() if live.goal.is_active and is_plain else None
    is_idle = live.goal.turns_in_a_row and not running.budget.has_called
    live.goal.idle_turns = live.goal.idle_turns + 1 if is_idle else 0
    if turn and turn.status == "completed" and running.hooks and running.hooks.has_stopped:
        with suppress(Refusal):
            await live.goal.set(status="paused")
    elif turn and turn.status == "completed":
        from threadfork.threads.goals import pursue  # which launches turns in its turn

        await pursue(services, live)


async def _work(
    services: Services, live: LiveThread, running: RunningTurn, task: TurnRequest
) -> None:
    """Input that joins the turn is answered under the settings that hold by then."""
    model_for = partial(TurnModel, services, live, running, task.config)
    model = model_for(replace(task.settings, **task.passing))
    basis = None if task.errand else task.settings
    is_admitted = True
    if running.hooks:
        from threadfork.threads.turn_hooks import admit

        is_admitted = await admit(running, task.opening)
    if task.errand and is_admitted:
        await task.errand(running, model)
    done = bool(task.errand) or not is_admitted or await model.run(run_turn)
    while await running.take_input(or_end=done):
        settings = live.settings
        if basis is None or _as_asked(basis) != _as_asked(settings):
            model, basis = model_for(settings), settings
            if told := news(standing_context(running.history), topics_of(settings, task.config)):
                await running.record(*told)
        done = await model.run(run_turn)
    if basis and live.settings.size_rule:
        size = counted_in(running.history) or 0
        if not size_guard.still_holds(live.settings, size, running.window, task.config):
            await running.end_size_guard()


def _fallbacks(settings: Settings, config: Config, running: RunningTurn) -> Iterator[Settings]:
    """The settings for each fallback that the thread is allowed to use."""
    for provider, model in fallbacks(config, settings.provider):
        other = replace(settings, provider=provider, model=model)
        try:
            check_can_run(other, config)
        except Refusal as refusal:
            running.warn_once(f"The fallback `{model}` cannot be used: {refusal.message}")
        else:
            yield from [other] if other != settings else []


async def _prepare(
    services: Services, live: LiveThread, running: RunningTurn, config: Config, settings: Settings
) -> tuple[Model, TurnConfig]:
    model = await services.providers.model(config, settings.provider)
    agents = partial(_sub_agents, services, live, running, config)
    recall = Recall(partial(services.store.stored_history, live.id), running.id)
    toolbox, warnings = await live.tool_session.toolbox(
        config, settings, running.select_tools, agents, recall
    )
    for warning in warnings:
        running.emit(Warned(warning))
    facts = await services.providers.facts(config, settings.provider, settings.model, live.config)
    running.window = facts.window
    if facts.warning:
        running.warn_once(facts.warning)
    return model, TurnConfig(
        settings,
        live.family_id,
        toolbox,
        live.tool_session.approved,
        running.output_schema,
        facts,
        size_guard.threshold(settings, facts.window, config),
        web_search=web_search_for(config, settings, running.warn_once),
    )


def _sub_agents(
    services: Services, live: LiveThread, running: RunningTurn, config: Config
) -> "Agents":
    from threadfork.threads.sub_agents import SubAgents  # which launches turns in its turn

    return SubAgents(services, live, running, config)


def _as_asked(settings: Settings) -> Settings:
    """The settings without what a turn changes by itself."""
    return replace(settings, selected_tools=None, compact_first=None, size_rule=None)
