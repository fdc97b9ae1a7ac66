"""Begins a turn: gathers its history, tells the model what is new, and hands it to the agent."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from anyio.abc import TaskGroup

from threadfork.agent import project_docs
from threadfork.agent.brief import Brief
from threadfork.agent.instructions import Topics, news, topics_of
from threadfork.agent.loop import run_turn
from threadfork.agent.skills import skill_catalogue
from threadfork.config.schema import Config
from threadfork.config.source import ConfigSource
from threadfork.config.windows import compact_at, window_of
from threadfork.history.records import Body, Record
from threadfork.history.settings import Settings
from threadfork.history.turns import Turn
from threadfork.jsontext import JsonObject
from threadfork.providers.model import Model
from threadfork.providers.registry import Providers
from threadfork.refusal import Refusal
from threadfork.threads.audience import Caller
from threadfork.threads.blocking import blocking
from threadfork.threads.live import LiveThread
from threadfork.threads.running import RunningTurn, Stage
from threadfork.tools.events import Warned

Prepare = Callable[[], Awaitable[tuple[Model, Brief]]]


@dataclass(frozen=True, slots=True)
class Task:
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


class Launcher:
    def __init__(
        self, stage: Stage, source: ConfigSource, providers: Providers, tasks: TaskGroup
    ) -> None:
        self._stage = stage
        self._source = source
        self._providers = providers
        self._tasks = tasks

    async def launch(self, caller: Caller, live: LiveThread, task: Task) -> Turn:
        caller.hold(live.id)
        settings = replace(task.settings, **task.passing)
        history, topics, warnings = await blocking(self._gather, live.id, task.config, settings)
        running = RunningTurn(self._stage, live, caller.client, history)
        running.output_schema = task.output_schema
        told = news(history, {**topics, **task.topics})
        turn = await running.begin([*task.before, *told, *task.opening])
        live.settings = task.settings
        for warning in warnings:
            if warning not in live.warned:
                live.warned.add(warning)
                running.emit(Warned(warning))
        self._tasks.start_soon(running.run, partial(self._work, live, running, task))
        return turn

    async def _work(self, live: LiveThread, running: RunningTurn, task: Task) -> None:
        """Input that joins the turn is answered under the settings that hold by then."""
        prepare = partial(self._prepare, live, running, task.config)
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
                if told := news(running.history, topics_of(settings)):
                    await running.record(*told)
            model, brief = prepared
            done = await run_turn(
                model, replace(brief, output_schema=running.output_schema), running
            )

    async def _prepare(
        self, live: LiveThread, running: RunningTurn, config: Config, settings: Settings
    ) -> tuple[Model, Brief]:
        model = await self._providers.model(config, settings.provider)
        toolbox, warnings = await live.equipment.toolbox(config, settings, running.select_tools)
        for warning in warnings:
            running.emit(Warned(warning))
        window = running.window = window_of(settings.model, config, live.config)
        return model, Brief(
            settings,
            live.family_id,
            toolbox,
            live.equipment.approved,
            running.output_schema,
            window,
            compact_at(window, config),
        )

    def _gather(
        self, thread_id: str, config: Config, settings: Settings
    ) -> tuple[list[Record], Topics, Sequence[str]]:
        """The history, what the model should know besides, and warnings about that."""
        history, gaps = self._stage.store.history(thread_id)
        if gaps:
            causes = "; ".join(gap.message for gap in gaps)
            advice = "Put the file back as it was, or accept the loss with `thread/repair`"
            raise Refusal("history-damaged", f"the history is not whole: {causes}. {advice}")
        docs = project_docs.read_docs(settings.cwd, self._source.path, config.project_doc_max_bytes)
        topics = {
            **topics_of(settings),
            project_docs.TOPIC: docs.message,
            "list of skills": skill_catalogue(settings.cwd, config),
        }
        return history, topics, docs.warnings


def _as_asked(settings: Settings) -> Settings:
    """Without what a turn changes by itself."""
    return replace(settings, selected_tools=None, compact_first=None)
