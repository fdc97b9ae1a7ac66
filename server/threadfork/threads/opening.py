"""Starting, resuming and unloading a thread, and what a client is told when it opens one."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Literal

import anyio

from threadfork import __version__, jsontext, limits
from threadfork.agent.instructions import doc_paths
from threadfork.config.overrides import merged
from threadfork.config.toml_file import ConfigError
from threadfork.history.records import Header, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id, now_ms
from threadfork.refusal import Refusal
from threadfork.store.queries import ThreadInfo, mark_imported_cwd
from threadfork.threads import events
from threadfork.threads.agent_family import NARROWED, stop_those_with_more, within_parents
from threadfork.threads.blocking import blocking
from threadfork.threads.git_info import git_info_of
from threadfork.threads.live import LiveThread
from threadfork.threads.services import Services
from threadfork.threads.settings import Configured, Overrides
from threadfork.threads.subscriptions import Caller, Client
from threadfork.threads.workspace_paths import settled
from threadfork.tools.events import Warned


@dataclass(frozen=True, slots=True)
class NewThread:
    overrides: Overrides
    ephemeral: bool = False
    thread_source: str | None = None
    history_mode: str | None = None
    name: str | None = None
    raw_events: bool = False


@dataclass(frozen=True, slots=True)
class Opened:
    view: events.ThreadView
    settings: Settings
    instruction_sources: Sequence[str]
    warnings: Sequence[str]


async def start(services: Services, caller: Caller, new: NewThread) -> Opened:
    found = services.configurer.configure(new.overrides.config, None, new.overrides)
    settings = found.settings
    header = new_header(caller, new, settings)
    async with services.threads.equipping(found.config, settings.cwd) as tool_session:
        info = await blocking(services.store.start, header, ephemeral=new.ephemeral)
    live = services.threads.add(header, settings, new.overrides.config, tool_session)
    live.raw_events = new.raw_events
    if not new.ephemeral:  # so that they are up by its first turn
        tool_session.mcp.connect(found.config.mcp_servers, settings.cwd)
    return open_new(services, caller, live, info, found, [])


async def resume(
    services: Services, caller: Caller, thread_id: str, overrides: Overrides
) -> Opened:
    caller.hold(thread_id)
    live, found, warnings = await load(services, thread_id, overrides)
    _subscribe(services, caller, live)
    await stop_those_with_more(services, live)
    return _opened(services, caller, live, await services.threads.info(thread_id), found, warnings)


async def load(
    services: Services, thread_id: str, overrides: Overrides
) -> tuple[LiveThread, Configured, list[str]]:
    """Load a thread, unless it is loaded, and apply the overrides. Also returns warnings."""
    live = services.threads.get(thread_id)
    earlier = {} if overrides.replaces_config else services.threads.config_of(thread_id)
    own_config = merged(earlier, overrides.config)
    async with services.threads.writing(thread_id, "resume", keep=True), AsyncExitStack() as stack:
        info = await services.threads.info(thread_id)  # another server may have written until now
        before = live.settings if live else await blocking(services.store.settings, info)
        configurer = services.configurer
        found = configurer.configure(own_config, mark_imported_cwd(before, info.summary), overrides)
        asked = settled(found.settings, configurer.workspaces)
        parent_id = info.summary.header.parent_thread_id
        settings = await within_parents(services, parent_id, asked, found.config)
        used = None if live else await blocking(services.store.used_by_sub_agents, thread_id)
        if live is None:
            equipping = services.threads.equipping(found.config, settings.cwd)
            tool_session = await stack.enter_async_context(equipping)
        if settings != before:
            await services.threads.append(thread_id, [SettingsChanged(settings_to_json(settings))])
    if live is None:
        live = services.threads.add(info.summary.header, settings, own_config, tool_session)
        live.used_by_agents = used
        live.goal.goal = info.summary.goal
        services.threads.set_status(live, "idle")
    live.settings, live.config = settings, own_config
    return live, found, _resume_warnings(info, before, settings) + [NARROWED] * (settings != asked)


async def subscribe(services: Services, caller: Caller, live: LiveThread) -> None:
    """Subscribe the caller to a loaded thread, and tell it all that it may not know."""
    info = await services.threads.info(live.id)
    if tokens := tokens_of(services, info):
        caller.client.send_event(live.id, info.summary.tally.last_turn_id, tokens)
    if live.turn:
        caller.client.send_event(live.id, live.turn.id, events.TurnBegan(live.turn.as_begun()))
    services.subscriptions.unsubscribe(caller.client, live.id)
    _subscribe(services, caller, live)


def tokens_of(services: Services, info: ThreadInfo) -> events.TokensUpdated | None:
    """A thread's token usage as it is stored, if it has any."""
    totals, settings, window = info.summary.tally, info.brief_settings, None
    if not (totals.tokens and totals.last_turn_id):
        return None
    with suppress(Refusal):  # a turn reports a bad config
        own = services.threads.config_of(info.id)
        config = services.configurer.config(own, settings)
        window = services.providers.known_facts(
            config, settings.provider, settings.model, own
        ).window
    return events.TokensUpdated(totals.tokens, window)


def open_new(
    services: Services,
    caller: Caller,
    live: LiveThread,
    info: ThreadInfo,
    found: Configured,
    warnings: Sequence[str],
) -> Opened:
    caller.hold(live.id)
    _subscribe(services, caller, live)
    opened = _opened(services, caller, live, info, found, warnings)
    services.subscriptions.broadcast(live.id, events.Started(opened.view))
    return opened


def _subscribe(services: Services, caller: Caller, live: LiveThread) -> None:
    """Subscribe the caller, and tell it what it has missed."""
    for each in (live, *live.descendants()):
        is_new = caller.client not in services.subscriptions.subscribers(each.id)
        caller.hold(each.id)
        if each.turn and is_new:
            for event in each.turn.open_items.replay():
                caller.client.send_event(each.id, each.turn.id, event)
        if is_new or each is live:
            services.client_requests.repeat_for(caller.client, each.id)
    services.subscriptions.subscribe(caller.client, live.id)


def _opened(
    services: Services,
    caller: Caller,
    live: LiveThread,
    info: ThreadInfo,
    found: Configured,
    warnings: Sequence[str],
) -> Opened:
    live.ephemeral = info.ephemeral
    totals = info.summary.tally
    if totals.tokens and totals.last_turn_id:
        provider, model = live.settings.provider, live.settings.model
        facts = services.providers.known_facts(found.config, provider, model, live.config)
        update = events.TokensUpdated(totals.tokens, facts.window, live.used_by_agents)
        live.last_tokens = totals.last_turn_id, update
        caller.client.send_event(live.id, totals.last_turn_id, update)
    tell = services.subscriptions.tell_subscribers
    live.tool_session.mcp.watch(lambda status: tell(live.id, None, events.McpChanged(status)))
    if live.goal.goal:
        caller.client.send_event(live.id, None, events.GoalChanged(live.goal.goal))
    for warning in warnings:
        caller.client.send_event(live.id, None, Warned(warning))
    announce(caller, live, found)
    sources = doc_paths(live.settings, found.config)
    return Opened(services.threads.view(info), live.settings, list(map(str, sources)), warnings)


def announce(caller: Caller, live: LiveThread, found: Configured) -> None:
    """Tell the caller what is ignored in the config, and what the thread may not do."""
    caller.hold(live.id)
    if ignored := found.config.context.warnings:
        caller.client.send_event(live.id, None, events.ConfigWarned(ignored))
    warnings = list(found.warnings)
    settings = found.settings
    if settings.sandbox_in_effect != settings.sandbox and live.settings.cwd_from_file:
        warnings.append(
            f"This thread is read-only, because its folder, {settings.cwd}, comes from an imported "
            "file. To let it write, choose its folder: `-C DIR` in the terminal, or `cwd`."
        )
    for warning in warnings:
        if warning not in live.warned:
            live.warned.add(warning)
            caller.client.send_event(live.id, None, Warned(warning))


def unsubscribe(
    services: Services, client: Client, thread_id: str
) -> Literal["unsubscribed", "notSubscribed", "notLoaded"]:
    if not services.subscriptions.unsubscribe(client, thread_id):
        return "notSubscribed" if services.threads.get(thread_id) else "notLoaded"
    unload_if_abandoned(services, thread_id, by_choice=True)
    return "unsubscribed"


def unload_if_abandoned(services: Services, thread_id: str, *, by_choice: bool) -> None:
    """Unload a thread that has lost its last subscriber, once it is idle, so others can load it.

    An ephemeral one would then be gone, so it waits for a client that was only disconnected.
    """
    if (live := services.threads.get(thread_id)) and not services.subscriptions.subscribers(
        thread_id
    ):
        grace = limits.EPHEMERAL_GRACE_SECONDS if live.ephemeral and not by_choice else 0
        services.tasks.start_soon(_unload_when_idle, services, live, grace)


async def _unload_when_idle(services: Services, live: LiveThread, grace: int) -> None:
    while True:
        while running := live.running_turns():
            await running[0].finished()
        if delay := max(grace, _unload_delay(services, live)):
            await anyio.sleep(delay)
        async with services.locks.holding(live.id):
            if services.threads.get(live.id) is not live or services.subscriptions.subscribers(
                live.id
            ):
                return
            if not live.running_turns():
                await services.threads.unload(live)
                services.subscriptions.broadcast(live.id, events.Changed("closed"))
                return


def _unload_delay(services: Services, live: LiveThread) -> int:
    try:
        return services.configurer.source.load(live.config).thread_unload_delay_secs
    except ConfigError:
        return 0


def new_header(caller: Caller, new: NewThread, settings: Settings) -> Header:
    thread_id = new_id()
    return Header(
        id=thread_id,
        family_id=thread_id,
        created_at_ms=now_ms(),
        settings=settings_to_json(settings),
        server_version=__version__,
        git_info=None if new.ephemeral else git_info_of(settings.cwd),
        originator=_label(caller.client.name),
        thread_source=_label(new.thread_source),
        history_mode=new.history_mode or "paginated",
    )


def _label(text: str | None) -> str | None:
    kept = "".join(filter(str.isprintable, (text or "")[: limits.LABEL_CHARS]))
    while len(jsontext.dumps(kept)) - len('""') > limits.LABEL_CHARS:
        kept = kept[:-1]
    return kept or None


def settings_lost(thread_id: str) -> str:
    return (
        f"The first line of the rollout of thread {thread_id} is damaged, and its settings are "
        "lost. The config's are used, but read-only and asking before each command."
    )


def _resume_warnings(info: ThreadInfo, before: Settings, after: Settings) -> list[str]:
    if not before.provider:
        return [settings_lost(info.id)]
    if (before.model, before.provider) == (after.model, after.provider):
        return []
    return [
        f"This thread ran on model `{before.model}` (provider `{before.provider}`) "
        f"and resumes on `{after.model}` (provider `{after.provider}`)."
    ]
