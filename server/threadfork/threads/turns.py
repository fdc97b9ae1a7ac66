"""Input for a thread: starting, steering and interrupting turns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from anyio.abc import TaskGroup

from threadfork.agent.instructions import Topics, news
from threadfork.agent.loop import Brief, run_turn
from threadfork.config.source import ConfigSource
from threadfork.history.context import origin_of
from threadfork.history.items import UserMessage
from threadfork.history.records import Body, Context, ItemDone, Record, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.history.turns import Turn
from threadfork.ids import now_ms
from threadfork.jsontext import JsonObject
from threadfork.providers.registry import Providers
from threadfork.providers.responses_items import from_item
from threadfork.refusal import Refusal
from threadfork.store.store import Store
from threadfork.threads.attachments import with_attachments
from threadfork.threads.audience import Audience, Caller
from threadfork.threads.blocking import blocking
from threadfork.threads.live import LiveThread, LiveThreads
from threadfork.threads.overrides import Overrides, resolve
from threadfork.threads.running import RunningTurn


@dataclass(frozen=True, slots=True)
class Input:
    message: UserMessage
    topics: Topics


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
        given: Input,
        overrides: Overrides,
        output_schema: JsonObject | None,
    ) -> Turn:
        """If a turn is running, the input joins it, and the overrides hold from the next."""
        live = self._threads.require(thread_id)
        config = self._config.load(live.config)
        settings = resolve(live.settings, overrides, config)
        given = replace(given, message=await with_attachments(given.message, settings.cwd))
        if turn := await self._join(caller, live, given, settings):
            return turn
        caller.hold(thread_id)
        history, gaps = await blocking(self._store.history, thread_id)
        if gaps:
            causes = "; ".join(gap.message for gap in gaps)
            advice = "Put the file back as it was, or fork from a turn before the gap"
            raise Refusal("history-damaged", f"the history is not whole: {causes}. {advice}")
        window = config.model_context_window
        running = RunningTurn(live, self._threads, self._store, self._audience, history, window)
        turn = await running.begin(_records(live, history, given, settings, queued=False))
        live.settings = settings

        async def work() -> None:
            model = await self._providers.model(config, settings.provider)
            await run_turn(model, Brief(settings, live.family_id, output_schema), running)

        self._tasks.start_soon(running.run, work)
        return turn

    async def steer(self, caller: Caller, thread_id: str, turn_id: str, given: Input) -> None:
        live = self._threads.require(thread_id)
        if live.turn and live.turn.id != turn_id:
            message = f"expected active turn id `{turn_id}` but found `{live.turn.id}`"
            raise Refusal("turn-not-found", message)
        if not given.message.parts:
            raise Refusal("invalid-input", "input must not be empty")
        given = replace(given, message=await with_attachments(given.message, live.settings.cwd))
        if not await self._join(caller, live, given, live.settings):
            raise Refusal("no-active-turn", "no active turn to steer")

    async def inject(self, thread_id: str, items: Sequence[JsonObject]) -> None:
        """Tell the model Responses API items that no reader is shown."""
        live = self._threads.require(thread_id)
        if not items:
            raise Refusal("invalid-input", "items must not be empty")
        bodies = []
        for position, item in enumerate(items):
            try:
                bodies.append(Context(from_item(item, origin_of(live.settings))))
            except Refusal as refusal:
                raise Refusal(refusal.reason, f"items[{position}]: {refusal.message}") from None
        await self._threads.append(thread_id, bodies)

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

    async def _join(
        self, caller: Caller, live: LiveThread, given: Input, settings: Settings
    ) -> Turn | None:
        """Queue input in the running turn. None if there is none, or it ended meanwhile."""
        if live.turn is None:
            return None
        caller.hold(live.id)
        bodies = _records(live, live.turn.history, given, settings, queued=True)
        if turn := await live.turn.add(bodies):
            live.settings = settings
        return turn


def _records(
    live: LiveThread, history: Sequence[Record], given: Input, settings: Settings, *, queued: bool
) -> list[Body]:
    bodies: list[Body] = []
    if settings != live.settings:
        bodies.append(SettingsChanged(settings_to_json(settings)))
    bodies += news(history, None if queued else settings, given.topics)
    if given.message.parts:
        bodies.append(ItemDone(given.message, now_ms(), queued))
    return bodies
