"""Making a fork."""

from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import field, replace

from threadfork.config.overrides import merged
from threadfork.config.windows import window_of
from threadfork.files.access import absolute
from threadfork.history.records import Header
from threadfork.history.settings import Settings, settings_to_json
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.store.cuts import At
from threadfork.store.info import ThreadInfo
from threadfork.store.queries import ForkPoint
from threadfork.store.store import Store
from threadfork.threads import events
from threadfork.threads.audience import Audience, Caller
from threadfork.threads.blocking import blocking
from threadfork.threads.configuring import Configured, unless_picked
from threadfork.threads.equipment import Equipment
from threadfork.threads.fork_files import ForkFiles, OwnFiles
from threadfork.threads.guard import Decision, Guard, decide
from threadfork.threads.live import LiveThreads
from threadfork.threads.names import fork_name
from threadfork.threads.opening import NewThread, Opened, Opener, new_header, settings_lost
from threadfork.threads.overrides import Overrides
from threadfork.values import frozen
from threadfork.workspaces.service import Workspaces

_KEPT_NAME = "before restore"


@frozen
class ForkRequest:
    parent_id: str
    at: At
    new: NewThread
    guard: Guard = field(default_factory=Guard)
    workspace: OwnFiles | None = None


@frozen
class _Made:
    info: ThreadInfo
    found: Configured
    decision: Decision
    warnings: list[str]


class Forker:
    def __init__(
        self,
        store: Store,
        workspaces: Workspaces,
        audience: Audience,
        threads: LiveThreads,
        opener: Opener,
    ) -> None:
        self._store = store
        self._workspaces = workspaces
        self._audience = audience
        self._threads = threads
        self._opener = opener

    async def fork(self, caller: Caller, request: ForkRequest) -> tuple[Opened, Decision]:
        parent_id, name = request.parent_id, request.new.name
        caller.hold(parent_id)
        caller.client.hear(parent_id, None, events.ForkRequested(name))
        try:
            own_config = merged(self._threads.config_of(parent_id), request.new.overrides.config)
            if request.workspace and (parent := self._threads.get(parent_id)) and parent.turn:
                await parent.turn.ready_for_changes()
            async with await self._equipping(request, own_config) as equipment:
                made = await blocking(self._make, caller, request, own_config)
        except Refusal as refusal:
            caller.client.hear(parent_id, None, events.ForkFailed(name, refusal.message))
            raise
        live = self._threads.add(
            made.info.summary.header, made.found.settings, own_config, equipment
        )
        opened = self._opener.open_new(caller, live, made.info, made.found, made.warnings)
        self._audience.tell_all(parent_id, events.Forked(opened.view))
        return opened, made.decision

    async def keep(self, caller: Caller, thread_id: str, *, ephemeral: bool) -> str:
        """A fork that is the thread just as it is now. It is loaded only if it must be to last."""
        new = NewThread(Overrides(), ephemeral, name=_KEPT_NAME)

        def make() -> tuple[ThreadInfo, Settings]:
            with self._store.locks.no_deletes():
                point = self._store.fork_point(thread_id, None)
                header = _header(caller, new, point, point.settings)
                return self._store.fork(header, point, ephemeral=ephemeral), point.settings

        info, settings = await blocking(make)
        if ephemeral:
            own_config = self._threads.config_of(thread_id)
            live = self._threads.add(info.summary.header, settings, own_config)
            found = Configured(settings, self._threads.configurer.config(own_config, settings), [])
            view = self._opener.open_new(caller, live, info, found, []).view
        else:
            self._store.release(info.id)
            caller.hold(info.id)
            view = self._threads.view(info)
            self._audience.tell_all(info.id, events.Started(view))
        self._audience.tell_all(thread_id, events.Forked(view))
        return info.id

    async def _equipping(
        self, request: ForkRequest, own_config: JsonObject
    ) -> AbstractAsyncContextManager[Equipment]:
        """Required servers start before anything is stored, so by the parent's present folder."""
        live = self._threads.get(request.parent_id)
        info = None if live else await blocking(self._store.info, request.parent_id)
        parent = live.settings if live else info.brief_settings if info else None
        cwd = absolute(
            "cwd", request.new.overrides.values.get("cwd", parent.cwd if parent else ".")
        )
        return self._threads.equipping(
            self._threads.configurer.config(own_config, parent, cwd), cwd
        )

    def _make(self, caller: Caller, request: ForkRequest, own_config: JsonObject) -> _Made:
        new = request.new
        if new.ephemeral and request.workspace:
            message = "`workspace` cannot be combined with `ephemeral`, which leaves no files"
            raise Refusal("conflicting-params", message)
        with self._store.locks.no_deletes(), ExitStack() as stack:
            point = self._store.fork_point(request.parent_id, request.at)
            now = self._store.blobs.brief_settings(point.parent.settings)
            base, chain = unless_picked(point.settings, point.parent), now.workspaces
            no_environment = base.no_environment or now.no_environment
            base = replace(base, workspaces=chain, no_environment=no_environment)
            found = self._threads.configurer.configure(own_config, base, new.overrides)
            settings, config = found.settings, found.config
            window = window_of(settings.model, config, own_config)
            decision = decide(point.tally, request.guard, config, window)
            warnings = _warnings(request, point, decision)
            if decision.status == "skip":
                point = point.emptied()
            settings = replace(settings, compact_first=decision.status == "compact" or None)
            files = ForkFiles(self._store, self._workspaces, request.parent_id, warnings)
            settings = files.shared(settings, chain, has_cwd="cwd" in new.overrides.values)
            header = _header(caller, new, point, settings)
            if asked := request.workspace:
                root = config.workspaces.root
                own = files.own(header.id, new.name, settings, asked, request.at, root)
                settings = stack.enter_context(own)
                header = replace(header, settings=settings_to_json(settings))
            info = self._store.fork(header, point, ephemeral=new.ephemeral)
        return _Made(info, replace(found, settings=settings), decision, warnings)


def _header(caller: Caller, new: NewThread, point: ForkPoint, settings: Settings) -> Header:
    parent = point.parent
    return replace(
        new_header(caller, new, settings),
        family_id=parent.header.family_id,
        forked_from_id=parent.header.id,
        forked_at_turn_id=point.last_turn_id,
        history_mode=parent.header.history_mode,
        name=fork_name(parent.name, new.name),
    )


def _warnings(request: ForkRequest, point: ForkPoint, decision: Decision) -> list[str]:
    warnings = [] if point.settings.provider else [settings_lost(point.holder.id)]
    if not point.drafts:
        why = "the cut is before the first turn of" if request.at else "there are no turns yet in"
        warnings.append(f"The fork starts empty: {why} thread {request.parent_id}.")
    return [*warnings, decision.message] if decision.message else warnings
