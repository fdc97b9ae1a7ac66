"""Begins a turn: gathers its history, tells the model what is new, and hands it to the agent."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from threadfork.agent.channel import TurnConfig
from threadfork.agent.instructions import Topics, news, topics_of
from threadfork.agent.loop import run_turn
from threadfork.config.models import compact_at, window_of
from threadfork.config.schema import Config
from threadfork.history.context import standing_context
from threadfork.history.items import Message, Text
from threadfork.history.records import Body, Context
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.jsontext import JsonObject
from threadfork.models.model import Model
from threadfork.refusal import Refusal
from threadfork.threads.blocking import blocking
from threadfork.threads.live import LiveThread
from threadfork.threads.running_turn import RunningTurn
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Caller
from threadfork.threads.turn_inputs import load_turn_inputs
from threadfork.tools.events import Warned

Prepare = Callable[[], Awaitable[tuple[Model, TurnConfig]]]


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
    errand: Callable[[RunningTurn, Prepare], Awaitable[None]] | None = None


async def launch(services: Services, caller: Caller, live: LiveThread, task: TurnRequest) -> Turn:
    caller.hold(live.id)
    settings = replace(task.settings, **task.passing)
    found = await blocking(load_turn_inputs, services, live, task.config, settings)
    running = RunningTurn(services, live, caller.client, found)
    running.output_schema = task.output_schema
    told = news(found.model_context.standing, {**found.topics, **task.topics})
    told += (Context(Message("developer", (Text(text),))) for text in found.letters.values())
    try:
        turn = await running.begin([*task.before, *told, *task.opening])
    except BaseException:
        found.held.close()
        raise
    live.settings = task.settings
    for warning in found.warnings:
        running.warn_once(warning)
    if found.takes_snapshots and not live.ephemeral:
        running.watch_files(settings, task.config.workspaces.root, services.tasks)
    services.tasks.start_soon(running.run, partial(_work, services, live, running, task))
    if found.letters:
        with suppress(Refusal):  # at worst they are told again
            await blocking(services.store.pending_context.discard, live.id, found.letters)
    return turn


async def _work(
    services: Services, live: LiveThread, running: RunningTurn, task: TurnRequest
) -> None:
    """Input that joins the turn is answered under the settings that hold by then."""
    prepare = partial(_prepare, services, live, running, task.config)
    first = partial(prepare, replace(task.settings, **task.passing))
    prepared, basis = None, task.settings
    if task.errand:
        await task.errand(running, first)
        done = True
    else:
        prepared = await first()
        done = await run_turn(*prepared, running)
    while await running.take_input(or_end=done):
        settings = live.settings
        if not prepared or _as_asked(basis) != _as_asked(settings):
            prepared, basis = await prepare(settings), settings
            if told := news(standing_context(running.history), topics_of(settings, task.config)):
                await running.record(*told)
        model, turn_config = prepared
        done = await run_turn(
            model, replace(turn_config, output_schema=running.output_schema), running
        )


async def _prepare(
    services: Services, live: LiveThread, running: RunningTurn, config: Config, settings: Settings
) -> tuple[Model, TurnConfig]:
    model = await services.providers.model(config, settings.provider)
    toolbox, warnings = await live.tool_session.toolbox(config, settings, running.select_tools)
    for warning in warnings:
        running.emit(Warned(warning))
    window = running.window = window_of(settings.model, config, live.config)
    return model, TurnConfig(
        settings,
        live.family_id,
        toolbox,
        live.tool_session.approved,
        running.output_schema,
        window,
        compact_at(window, config),
    )


def _as_asked(settings: Settings) -> Settings:
    """The settings without what a turn changes by itself."""
    return replace(settings, selected_tools=None, compact_first=None)
