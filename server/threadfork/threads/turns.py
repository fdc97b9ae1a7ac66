"""Input for a thread: starting, steering and interrupting turns, and reading attached files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from threadfork import limits
from threadfork.agent.budget import TurnLimits
from threadfork.agent.instructions import Topics, news, what_is_hidden
from threadfork.config.schema import Config
from threadfork.files.access import read_bounded
from threadfork.history.context import origin_of, standing_context
from threadfork.history.images import image_from_file
from threadfork.history.items import Image, Part, Skill, UserMessage
from threadfork.history.records import Body, Context, ItemDone, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.history.turns import Turn
from threadfork.ids import now_ms
from threadfork.jsontext import JsonObject
from threadfork.models.responses import from_item
from threadfork.refusal import Refusal
from threadfork.system.text import plain_text
from threadfork.threads.agent_family import NARROWED, within_parents
from threadfork.threads.blocking import blocking
from threadfork.threads.corrected_model import configure_turn
from threadfork.threads.events import Reconfigured
from threadfork.threads.launch_turn import TurnRequest, launch
from threadfork.threads.live import LiveThread
from threadfork.threads.opening import announce
from threadfork.threads.services import Services
from threadfork.threads.settings import Overrides
from threadfork.threads.subscriptions import Caller
from threadfork.tools.events import Warned
from threadfork.tools.lookalikes import as_on_disk


@dataclass(frozen=True, slots=True)
class Input:
    message: UserMessage
    topics: Topics
    output_schema: JsonObject | None = None
    service_tier: str | None = None  # for this turn alone
    limits: TurnLimits | None = None


async def start(
    services: Services,
    caller: Caller,
    live: LiveThread,
    given: Input,
    overrides: Overrides,
) -> Turn:
    """Start a turn. If one is running the input joins it, and the overrides hold from then."""
    basis = live.settings
    found = await configure_turn(services, live, overrides)
    config = found.config
    settings = await _within_parents(services, caller, live, found.settings, config)
    given = replace(given, message=await with_attachments(given.message, settings, config))
    announce(caller, live, found)
    if turn := await _join(services, caller, live, given, settings):
        return turn
    if live.settings is not basis:  # the last turn has changed them
        settings = (await configure_turn(services, live, overrides)).settings
        settings = await _within_parents(services, caller, live, settings, config)
    live.goal.turns_in_a_row = 0
    changed, said = _settings_change(live, settings), _said(given, queued=False)
    passing = {"service_tier": given.service_tier} if given.service_tier else {}
    task = TurnRequest(config, settings, said, changed, given.topics, given.output_schema, passing)
    turn = await launch(services, caller, live, replace(task, limits=given.limits or TurnLimits()))
    if changed:
        services.subscriptions.tell_subscribers(live.id, None, Reconfigured(settings))
    return turn


async def configure(
    services: Services, caller: Caller, live: LiveThread, overrides: Overrides
) -> None:
    found = services.threads.configure(live, overrides)
    settings = await _within_parents(services, caller, live, found.settings, found.config)
    announce(caller, live, found)
    if changed := _settings_change(live, settings):
        await services.threads.append(live.id, changed)
        live.settings = settings
    services.subscriptions.tell_subscribers(live.id, None, Reconfigured(settings))


async def _within_parents(
    services: Services, caller: Caller, live: LiveThread, asked: Settings, config: Config
) -> Settings:
    """Hold a sub-agent to what its parent may do, and say so if that cuts anything."""
    settings = await within_parents(services, live.parent_id, asked, config)
    if settings != asked:
        caller.client.send_event(live.id, None, Warned(NARROWED))
    return settings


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
    if given.limits:
        message = f"a turn is still running in thread {live.id}, and `limits` are for a new one"
        raise Refusal("turn-active", message)
    caller.hold(live.id)
    context: Sequence[Context] = ()
    if live.turn.hooks and given.message.parts:
        objection, context = await live.turn.hooks.check_prompt(given.message.parts)
        if objection:
            raise Refusal("restricted", f"a hook blocked this input: {objection}")
    if not live.turn:  # it has ended meanwhile
        return None
    changes = news(standing_context(live.turn.history), given.topics)
    bodies = [*_settings_change(live, settings), *changes, *_said(given, queued=True), *context]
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


async def with_attachments(message: UserMessage, settings: Settings, config: Config) -> UserMessage:
    if not any(isinstance(part, Image | Skill) and part.path for part in message.parts):
        return message
    return replace(message, parts=await blocking(_read_all, message.parts, settings, config))


def _read_all(parts: tuple[Part, ...], settings: Settings, config: Config) -> tuple[Part, ...]:
    cwd = settings.cwd
    filled: list[Part] = []
    total = 0
    for part in parts:
        data = b""
        if isinstance(part, Image) and part.path is not None:
            data = read_bounded(as_on_disk(Path(cwd, part.path)), limits.IMAGE_BYTES)
            part = image_from_file(data, part.path, part.detail)
        elif isinstance(part, Skill):
            path = Path(cwd, part.path)
            path = path / "SKILL.md" if os.path.isdir(path) else path
            data = read_bounded(
                _unless_hidden(path, settings, config), limits.SKILL_INPUT_BYTES, is_real=True
            )
            part = replace(part, text=plain_text(data, path))
        if (total := total + len(data)) > limits.ATTACHMENT_BYTES:
            most = limits.ATTACHMENT_BYTES // limits.MIB
            raise Refusal("invalid-input", f"the attached files hold more than {most} MiB")
        filled.append(part)
    return tuple(filled)


def _unless_hidden(skill: Path, settings: Settings, config: Config) -> Path:
    """A skill's real path. A project's skill may be a link, which the user has not chosen."""
    real = skill if "\0" in str(skill) else Path(os.path.realpath(skill))
    own = (Path(os.path.realpath(home), "skills") for home in config.context.private_paths)
    if what_is_hidden(settings, config).hides(real) and not any(map(real.is_relative_to, own)):
        raise Refusal(
            "permission-denied", f"the skill {skill} leads to a file that the sandbox hides"
        )
    return real
