"""Input for a thread: starting, steering and interrupting turns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from threadfork.agent.instructions import Topics, news
from threadfork.history.context import origin_of, standing_context
from threadfork.history.items import UserMessage
from threadfork.history.records import Body, Context, ItemDone, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.history.turns import Turn
from threadfork.ids import now_ms
from threadfork.jsontext import JsonObject
from threadfork.models.responses_items import from_item
from threadfork.refusal import Refusal
from threadfork.threads.attachments import with_attachments
from threadfork.threads.events import Reconfigured
from threadfork.threads.launch_turn import TurnRequest, launch
from threadfork.threads.live import LiveThread
from threadfork.threads.opening import announce
from threadfork.threads.overrides import Overrides
from threadfork.threads.services import Services
from threadfork.threads.subscriptions import Caller


@dataclass(frozen=True, slots=True)
class Input:
    message: UserMessage
    topics: Topics
    output_schema: JsonObject | None = None
    service_tier: str | None = None  # for this turn alone


async def start(
    services: Services,
    caller: Caller,
    live: LiveThread,
    given: Input,
    overrides: Overrides,
) -> Turn:
    """If a turn is running, the input joins it, and the overrides hold from its delivery."""
    found, basis = services.threads.configure(live, overrides), live.settings
    config, settings = found.config, found.settings
    given = replace(given, message=await with_attachments(given.message, settings, config))
    announce(caller, live, found)
    if turn := await _join(services, caller, live, given, settings):
        return turn
    if live.settings is not basis:  # the last turn has changed them
        settings = services.threads.configure(live, overrides).settings
    changed, said = _settings_change(live, settings), _said(given, queued=False)
    passing = {"service_tier": given.service_tier} if given.service_tier else {}
    task = TurnRequest(config, settings, said, changed, given.topics, given.output_schema, passing)
    turn = await launch(services, caller, live, task)
    if changed:
        services.subscriptions.tell_subscribers(live.id, None, Reconfigured(settings))
    return turn


async def configure(
    services: Services, caller: Caller, live: LiveThread, overrides: Overrides
) -> None:
    found = services.threads.configure(live, overrides)
    settings = found.settings
    announce(caller, live, found)
    if changed := _settings_change(live, settings):
        await services.threads.append(live.id, changed)
        live.settings = settings
    services.subscriptions.tell_subscribers(live.id, None, Reconfigured(settings))


async def steer(
    services: Services, caller: Caller, live: LiveThread, turn_id: str, given: Input
) -> None:
    if live.turn and live.turn.id != turn_id:
        message = f"expected active turn id `{turn_id}` but found `{live.turn.id}`"
        raise Refusal("turn-not-found", message)
    if not given.message.parts:
        raise Refusal("invalid-input", "input must not be empty")
    config = services.configurer.config(live.config, live.settings)
    given = replace(given, message=await with_attachments(given.message, live.settings, config))
    if not await _join(services, caller, live, given, live.settings):
        raise Refusal("no-active-turn", "no active turn to steer")


async def inject(services: Services, live: LiveThread, items: Sequence[JsonObject]) -> None:
    """Tell the model Responses API items that no reader is shown."""
    if not items:
        raise Refusal("invalid-input", "items must not be empty")
    bodies = []
    for position, item in enumerate(items):
        try:
            bodies.append(Context(from_item(item, origin_of(live.settings))))
        except Refusal as refusal:
            raise Refusal(refusal.reason, f"items[{position}]: {refusal.message}") from None
    await services.threads.append(live.id, bodies)


async def interrupt(caller: Caller, live: LiveThread, turn_id: str) -> None:
    """An empty `turn_id` stops whatever runs, if anything does."""
    if turn_id and live.turn is None:
        raise Refusal("no-active-turn", "no active turn to interrupt")
    if turn_id and live.turn and live.turn.id != turn_id:
        message = f"expected active turn id {turn_id} but found {live.turn.id}"
        raise Refusal("turn-not-found", message)
    caller.hold(live.id)
    await live.stop_turn()


async def _join(
    services: Services, caller: Caller, live: LiveThread, given: Input, settings: Settings
) -> Turn | None:
    """Queue input in the running turn. None if there is none, or it ended meanwhile."""
    if live.turn is None:
        return None
    caller.hold(live.id)
    told = news(standing_context(live.turn.history), given.topics)
    bodies = [*_settings_change(live, settings), *told, *_said(given, queued=True)]
    changed = settings != live.settings
    live.turn.output_schema = given.output_schema or live.turn.output_schema
    if (turn := await live.turn.add(bodies)) and changed:
        live.settings = settings
        services.subscriptions.tell_subscribers(live.id, None, Reconfigured(settings))
    return turn


def _settings_change(live: LiveThread, settings: Settings) -> list[Body]:
    return [] if settings == live.settings else [SettingsChanged(settings_to_json(settings))]


def _said(given: Input, *, queued: bool) -> list[Body]:
    return [ItemDone(given.message, now_ms(), queued)] if given.message.parts else []
