"""Begins a turn: gathers its history, tells the model what is new, and hands it to the agent."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from anyio.abc import TaskGroup

from threadfork.agent import project_docs
from threadfork.agent.instructions import Topics, news, topics_of
from threadfork.agent.loop import Brief, run_turn
from threadfork.config.schema import Config
from threadfork.config.source import ConfigSource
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
    settings: Settings
    opening: Sequence[Body]
    before: Sequence[Body] = ()
    topics: Topics = field(default_factory=dict)
    output_schema: JsonObject | None = None
    # Done in place of asking the model, which is then asked only if input has come meanwhile.
    errand: Callable[[RunningTurn, Prepare], Awaitable[None]] | None = None
    closing: Callable[[Turn], Sequence[Body]] = lambda _: ()  # its last records, however it ends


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
        config, settings = task.config, task.settings
        history, docs = await blocking(self._gather, live.id, task)
        topics = {**topics_of(settings), project_docs.TOPIC: docs.message}
        told = news(history, {**topics, **task.topics})
        running = RunningTurn(
            self._stage, live, caller.client, history, config.model_context_window
        )
        turn = await running.begin([*task.before, *told, *task.opening])
        unheard = [text for text in docs.warnings if text not in live.warned]
        live.warned.update(unheard)

        async def prepare() -> tuple[Model, Brief]:
            model = await self._providers.model(config, settings.provider)
            equipment = live.equipment
            toolbox, warnings = await equipment.toolbox(config, settings, running.select_tools)
            for warning in (*unheard, *warnings):
                running.emit(Warned(warning))
            brief = Brief(settings, live.family_id, toolbox, equipment.approved, task.output_schema)
            return model, brief

        async def work() -> None:
            if task.errand:
                await task.errand(running, prepare)
                if not await running.take_input(or_end=True):
                    return
            await run_turn(*await prepare(), running)

        self._tasks.start_soon(running.run, work, task.closing)
        return turn

    def _gather(self, thread_id: str, task: Task) -> tuple[list[Record], project_docs.ProjectDocs]:
        history, gaps = self._stage.store.history(thread_id)
        if gaps:
            causes = "; ".join(gap.message for gap in gaps)
            advice = "Put the file back as it was, or fork from a turn before the gap"
            raise Refusal("history-damaged", f"the history is not whole: {causes}. {advice}")
        most_bytes = task.config.project_doc_max_bytes
        return history, project_docs.read_docs(task.settings.cwd, self._source.path, most_bytes)
