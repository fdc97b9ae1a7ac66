"""Starting and resuming a thread, and what a client hears when it opens one."""

from collections.abc import Sequence

from threadfork import __version__, jsontext, limits
from threadfork.agent.project_docs import doc_paths
from threadfork.config.overrides import merged
from threadfork.config.schema import Config
from threadfork.config.source import ConfigSource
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
from threadfork.threads.live import LiveThread, LiveThreads
from threadfork.threads.overrides import Overrides, resolve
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
        config: ConfigSource,
        audience: Audience,
        threads: LiveThreads,
        questions: Questions,
    ) -> None:
        self._store = store
        self._config = config
        self._audience = audience
        self._threads = threads
        self._questions = questions

    async def start(self, caller: Caller, new: NewThread) -> Opened:
        config = self._config.load(new.overrides.config)
        settings = resolve(None, new.overrides, config)
        header = new_header(caller, new, settings)
        info = await blocking(self._store.start, header, ephemeral=new.ephemeral)
        live = self._threads.add(header, settings, new.overrides.config)
        return self.open_new(caller, live, info, config, [])

    async def resume(self, caller: Caller, thread_id: str, overrides: Overrides) -> Opened:
        info = await self._threads.info(thread_id)
        if not (info.on_disk or info.ephemeral):
            raise no_rollout(thread_id)
        refuse_if_archived(info)
        caller.hold(thread_id)
        live = self._threads.get(thread_id)
        own_config = merged(self._threads.config_of(thread_id), overrides.config)
        config = self._config.load(own_config)
        async with self._threads.writing(thread_id, keep=True):
            if live:
                before = live.settings
            else:  # again, because another server may have written until now
                before = await blocking(self._store.settings, await self._threads.info(thread_id))
            settings = self._threads.resolve(before, overrides, config)
            if settings != before:
                await self._threads.append(thread_id, [SettingsChanged(settings_to_json(settings))])
        if live is None:
            live = self._threads.add(info.summary.header, settings, own_config)
            self._threads.set_status(live, "idle")
        live.settings, live.config = settings, own_config
        self._subscribe(caller, live)
        warnings = _resume_warnings(info, before, settings)
        return self._opened(caller, live, await self._threads.info(thread_id), config, warnings)

    def open_new(
        self,
        caller: Caller,
        live: LiveThread,
        info: ThreadInfo,
        config: Config,
        warnings: Sequence[str],
    ) -> Opened:
        caller.hold(live.id)
        self._subscribe(caller, live)
        opened = self._opened(caller, live, info, config, warnings)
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
        config: Config,
        warnings: Sequence[str],
    ) -> Opened:
        live.ephemeral = info.ephemeral
        tally = info.summary.tally
        if tally.tokens and tally.last_turn_id:
            window = window_of(live.settings.model, config, live.config)
            update = events.TokensUpdated(tally.tokens, window)
            caller.client.hear(live.id, tally.last_turn_id, update)
        for warning in warnings:
            caller.client.hear(live.id, None, Warned(warning))
        sources = doc_paths(live.settings.cwd, self._config.path.parent)
        return Opened(self._threads.view(info), live.settings, list(map(str, sources)), warnings)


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
