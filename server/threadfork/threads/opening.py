"""Starting and resuming a thread, and what a client hears when it opens one."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from threadfork import __version__, jsontext, limits
from threadfork.agent.project_docs import doc_paths
from threadfork.config.overrides import merged
from threadfork.config.windows import window_of
from threadfork.history.records import Header, SettingsChanged
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id, now_ms
from threadfork.refusal import Refusal
from threadfork.store.info import ThreadInfo
from threadfork.store.queries import no_rollout
from threadfork.store.store import Store
from threadfork.threads import events
from threadfork.threads.audience import Audience, Caller
from threadfork.threads.blocking import blocking
from threadfork.threads.configuring import Configured, unless_picked
from threadfork.threads.homing import settled
from threadfork.threads.live import LiveThread, LiveThreads
from threadfork.threads.overrides import Overrides
from threadfork.threads.questions import Questions
from threadfork.tools.events import Warned
from threadfork.values import frozen


@frozen
class NewThread:
    overrides: Overrides
    ephemeral: bool = False
    thread_source: str | None = None
    history_mode: str | None = None
    name: str | None = None


@frozen
class Opened:
    view: events.ThreadView
    settings: Settings
    instruction_sources: Sequence[str]
    warnings: Sequence[str]


class Opener:
    def __init__(
        self,
        store: Store,
        audience: Audience,
        threads: LiveThreads,
        questions: Questions,
    ) -> None:
        self._store = store
        self._audience = audience
        self._threads = threads
        self._questions = questions

    async def start(self, caller: Caller, new: NewThread) -> Opened:
        found = self._threads.configurer.configure(new.overrides.config, None, new.overrides)
        settings = found.settings
        header = new_header(caller, new, settings)
        async with self._threads.equipping(found.config, settings.cwd) as equipment:
            info = await blocking(self._store.start, header, ephemeral=new.ephemeral)
        live = self._threads.add(header, settings, new.overrides.config, equipment)
        return self.open_new(caller, live, info, found, [])

    async def resume(self, caller: Caller, thread_id: str, overrides: Overrides) -> Opened:
        info = await self._threads.info(thread_id)
        if not (info.on_disk or info.ephemeral):
            raise no_rollout(thread_id)
        refuse_if_archived(info)
        caller.hold(thread_id)
        live = self._threads.get(thread_id)
        own_config = merged(self._threads.config_of(thread_id), overrides.config)
        async with self._threads.writing(thread_id, keep=True), AsyncExitStack() as stack:
            if live:
                before = live.settings
            else:  # again, because another server may have written until now
                before = await blocking(self._store.settings, await self._threads.info(thread_id))
            configurer = self._threads.configurer
            found = configurer.configure(own_config, unless_picked(before, info.summary), overrides)
            settings = settled(found.settings, configurer.workspaces)
            if live is None:
                equipping = self._threads.equipping(found.config, settings.cwd)
                equipment = await stack.enter_async_context(equipping)
            if settings != before:
                await self._threads.append(thread_id, [SettingsChanged(settings_to_json(settings))])
        if live is None:
            live = self._threads.add(info.summary.header, settings, own_config, equipment)
            self._threads.set_status(live, "idle")
        live.settings, live.config = settings, own_config
        self._subscribe(caller, live)
        warnings = _resume_warnings(info, before, settings)
        return self._opened(caller, live, await self._threads.info(thread_id), found, warnings)

    def open_new(
        self,
        caller: Caller,
        live: LiveThread,
        info: ThreadInfo,
        found: Configured,
        warnings: Sequence[str],
    ) -> Opened:
        caller.hold(live.id)
        self._subscribe(caller, live)
        opened = self._opened(caller, live, info, found, warnings)
        self._audience.tell_all(live.id, events.Started(opened.view))
        return opened

    def _subscribe(self, caller: Caller, live: LiveThread) -> None:
        """Subscribe the caller, and tell it what it has missed."""
        if live.turn and caller.client not in self._audience.subscribers(live.id):
            for started in live.turn.open_items.values():  # an approval means nothing without it
                caller.client.hear(live.id, live.turn.id, started)
        self._audience.subscribe(caller.client, live.id)
        self._questions.repeat_for(caller.client, live.id)

    def _opened(
        self,
        caller: Caller,
        live: LiveThread,
        info: ThreadInfo,
        found: Configured,
        warnings: Sequence[str],
    ) -> Opened:
        live.ephemeral = info.ephemeral
        tally = info.summary.tally
        if tally.tokens and tally.last_turn_id:
            window = window_of(live.settings.model, found.config, live.config)
            update = events.TokensUpdated(tally.tokens, window)
            caller.client.hear(live.id, tally.last_turn_id, update)
        for warning in warnings:
            caller.client.hear(live.id, None, Warned(warning))
        announce(caller, live, found)
        sources = doc_paths(live.settings, found.config)
        return Opened(self._threads.view(info), live.settings, list(map(str, sources)), warnings)


def announce(caller: Caller, live: LiveThread, found: Configured) -> None:
    """Tell the caller what is ignored in the config, and what the thread may not do."""
    caller.hold(live.id)
    if ignored := found.config.context.warnings:
        caller.client.hear(live.id, None, events.ConfigWarned(ignored))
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
            caller.client.hear(live.id, None, Warned(warning))


def refuse_if_archived(info: ThreadInfo) -> None:
    if info.archived:
        raise Refusal("thread-archived", f"session {info.id} is archived. Unarchive it first.")


def new_header(caller: Caller, new: NewThread, settings: Settings) -> Header:
    thread_id = new_id()
    return Header(
        id=thread_id,
        family_id=thread_id,
        created_at_ms=now_ms(),
        settings=settings_to_json(settings),
        server_version=__version__,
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
