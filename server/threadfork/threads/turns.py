"""Starting and interrupting turns."""

from anyio.abc import TaskGroup

from threadfork.agent.instructions import news
from threadfork.agent.loop import Brief, run_turn
from threadfork.config.source import ConfigSource
from threadfork.history.items import UserMessage
from threadfork.history.records import Body, ItemDone, SettingsChanged
from threadfork.history.settings import settings_to_json
from threadfork.history.turns import Turn
from threadfork.ids import now_ms
from threadfork.jsontext import JsonObject
from threadfork.providers.registry import Providers
from threadfork.refusal import Refusal
from threadfork.store.store import Store
from threadfork.threads.audience import Audience, Caller
from threadfork.threads.blocking import blocking
from threadfork.threads.live import LiveThreads
from threadfork.threads.overrides import Overrides, resolve
from threadfork.threads.running import RunningTurn


class Turns:
    def __init__(
        self,
        store: Store,
        config: ConfigSource,
        audience: Audience,
        threads: LiveThreads,
        providers: Providers,
        tasks: TaskGroup,
    ) -> None:
        self._store = store
        self._config = config
        self._audience = audience
        self._threads = threads
        self._providers = providers
        self._tasks = tasks

    async def start(
        self,
        caller: Caller,
        thread_id: str,
        message: UserMessage,
        overrides: Overrides,
        output_schema: JsonObject | None,
    ) -> Turn:
        live = self._threads.require(thread_id)
        if live.turn:
            raise Refusal("turn-active", f"turn {live.turn.id} is still running")
        caller.hold(thread_id)
        config = self._config.load(live.config)
        settings = resolve(live.settings, overrides, config)
        history, gaps = await blocking(self._store.history, thread_id)
        if gaps:
            causes = "; ".join(gap.message for gap in gaps)
            advice = "Put the file back as it was, or fork from a turn before the gap"
            raise Refusal("history-damaged", f"the history is not whole: {causes}. {advice}")
        opening: list[Body] = []
        if settings != live.settings:
            opening.append(SettingsChanged(settings_to_json(settings)))
        opening += news(history, settings)
        if message.parts:
            opening.append(ItemDone(message, now_ms()))
        window = config.model_context_window
        running = RunningTurn(live, self._threads, self._store, self._audience, history, window)
        turn = await running.begin(opening)
        live.settings = settings

        async def work() -> None:
            model = await self._providers.model(config, settings.provider)
            await run_turn(model, Brief(settings, live.family_id, output_schema), running)

        self._tasks.start_soon(running.run, work)
        return turn

    async def interrupt(self, caller: Caller, thread_id: str, turn_id: str) -> None:
        """An empty `turn_id` stops whatever runs, if anything does."""
        live = self._threads.require(thread_id)
        if turn_id and live.turn is None:
            raise Refusal("no-active-turn", "no active turn to interrupt")
        if turn_id and live.turn and live.turn.id != turn_id:
            message = f"expected active turn id {turn_id} but found {live.turn.id}"
            raise Refusal("turn-not-found", message)
        caller.hold(thread_id)
        await live.stop_turn()
