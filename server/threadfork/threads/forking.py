"""Makes a fork: picks its point, its settings and its files, and stores its `Reference`."""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    closing,
    contextmanager,
    suppress,
)
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

import anyio

from threadfork.config.overrides import merged
from threadfork.config.schema import Config
from threadfork.files.access import absolute
from threadfork.history.names import fork_name
from threadfork.history.records import Header, Totals
from threadfork.history.settings import Settings, settings_to_json
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.snapshots.folder import not_a_repository, repository_around
from threadfork.snapshots.service import WHEN_TAKEN, Snapshot
from threadfork.store.fork_points import AtCheckpoint, ForkTarget
from threadfork.store.queries import ForkOrigin, ThreadInfo
from threadfork.store.store import Store
from threadfork.threads import events
from threadfork.threads.blocking import blocking, within_blocking
from threadfork.threads.garbage import collect_garbage
from threadfork.threads.git_info import git_info_of
from threadfork.threads.opening import NewThread, Opened, new_header, open_new, settings_lost
from threadfork.threads.services import Services
from threadfork.threads.settings import Configured, with_model_of
from threadfork.threads.size_guard import Decision, Guard, decide, decided
from threadfork.threads.subscriptions import Caller
from threadfork.threads.tool_session import ToolSession
from threadfork.threads.workspace_paths import (
    chain_of,
    moved_into,
    moved_out,
    settled,
    source_folder,
)
from threadfork.workspaces.providers import plugins
from threadfork.workspaces.service import Request, Workspaces


@dataclass(frozen=True, slots=True)
class WorkspaceOptions:
    provider: str | None
    files: Literal["turn", "current", "head"] | None
    config: JsonObject


@dataclass(frozen=True, slots=True)
class Child:
    """What makes a fork a sub-agent of its parent."""

    settings: Settings  # those that the parent's turn runs under
    depth: int
    inherits: bool  # the parent's history


@dataclass(frozen=True, slots=True)
class ForkRequest:
    parent_id: str
    at: ForkTarget
    new: NewThread
    guard: Guard = field(default_factory=Guard)
    workspace: WorkspaceOptions | None = None
    by_user: bool = False  # and not by a model; only then has `workspaces.setup` the network
    child: Child | None = None


@dataclass(frozen=True, slots=True)
class ForkPlan:
    """A fork that is decided, and not yet stored."""

    header: Header
    origin: ForkOrigin
    configured: Configured
    decision: Decision
    warnings: list[str]
    workspace: Request | None  # for the files of its own
    project: Config | None  # for that workspace, as the user's own folder has it


async def fork(
    services: Services, caller: Caller, request: ForkRequest, unlock: Callable[[], Awaitable[None]]
) -> tuple[Opened, Decision]:
    """Store a fork and load it. `unlock` lets go of the parent, before the slow part."""
    threads, parent_id = services.threads, request.parent_id
    own_config = merged(threads.config_of(parent_id), request.new.overrides.config)
    if request.new.ephemeral and request.workspace:
        message = "`workspace` cannot be combined with `ephemeral`, which leaves no files"
        raise Refusal("conflicting-params", message)
    async with AsyncExitStack() as afterwards:
        async with await _starting_tools(services, request, own_config) as tool_session:
            if request.workspace:
                plan, info = await _fork_with_workspace(
                    services, caller, request, own_config, unlock, afterwards
                )
            else:
                plan, info = await blocking(
                    _fork_sharing_files, services, caller, request, own_config
                )
        live = threads.add(info.summary.header, plan.configured.settings, own_config, tool_session)
        if request.child:  # its parent's subscribers hear it
            live.ephemeral = info.ephemeral
            opened = Opened(threads.view(info), live.settings, (), plan.warnings)
            services.subscriptions.broadcast(live.id, events.Started(opened.view))
            return opened, plan.decision
        announce_request(caller, request)
        opened = open_new(services, caller, live, info, plan.configured, plan.warnings)
        services.subscriptions.broadcast(parent_id, events.Forked(opened.view))
    return opened, plan.decision


def announce_request(caller: Caller, request: ForkRequest) -> None:
    caller.hold(request.parent_id)
    caller.client.send_event(request.parent_id, None, events.ForkRequested(request.new.name))


def _fork_sharing_files(
    services: Services, caller: Caller, request: ForkRequest, own_config: JsonObject
) -> tuple[ForkPlan, ThreadInfo]:
    """Store a fork that shares its parent's files."""
    with services.store.no_deletes():
        plan = _plan(services, caller, request, own_config)
        return plan, services.store.fork(plan.header, plan.origin, ephemeral=request.new.ephemeral)


async def _fork_with_workspace(
    services: Services,
    caller: Caller,
    request: ForkRequest,
    own_config: JsonObject,
    unlock: Callable[[], Awaitable[None]],
    afterwards: AsyncExitStack,
) -> tuple[ForkPlan, ThreadInfo]:
    """Make and set up a workspace with no lock held, then store the fork.

    Meanwhile an ephemeral fork stands at the same point, so that no delete erases its history.
    It is let go `afterwards`, once the real fork is loaded.
    """
    store, pin_id = services.store, new_id()

    def plan_and_pin() -> ForkPlan:
        with store.no_deletes():
            plan = _plan(services, caller, request, own_config)
            store.fork(replace(plan.header, id=pin_id), plan.origin, ephemeral=True)
            return plan

    def store_fork(plan: ForkPlan, moved: Settings) -> ThreadInfo:
        with store.no_deletes():
            # The parent's file may have been moved or cut down since, so the pin stands in for it.
            origin = replace(plan.origin, point=store.fork_origin(pin_id, None).point)
            header = replace(
                plan.header, git_info=git_info_of(moved.cwd), settings=settings_to_json(moved)
            )
            return store.fork(header, origin, ephemeral=False)

    async def unpin() -> None:
        store.release(pin_id)
        with suppress(Refusal):  # the doctor finds what is left
            await blocking(collect_garbage, store, plan.header.family_id)

    if (parent := services.threads.get(request.parent_id)) and parent.turn:
        await parent.turn.ready_for_changes()
    plan = await blocking(plan_and_pin)
    afterwards.push_async_callback(unpin)
    await unlock()
    assert plan.workspace
    workspaces, settings = services.workspaces, plan.configured.settings
    making = in_new_workspace(workspaces, plan.workspace, settings, plan.warnings)
    async with within_blocking(making) as moved:
        if plan.project and plan.project.workspaces.setup:
            from threadfork.threads.workspace_setup import set_up

            network = request.by_user
            leaving = anyio.Event() if request.child else caller.client.leaving
            plan.warnings.extend(
                await set_up(workspaces, moved, plan.project, leaving, network=network)
            )
        info = await blocking(store_fork, plan, moved)
    return replace(plan, configured=replace(plan.configured, settings=moved)), info


def _plan(
    services: Services, caller: Caller, request: ForkRequest, own_config: JsonObject
) -> ForkPlan:
    """Find the fork point, and work out the fork's settings and whether it is too large."""
    store, new = services.store, request.new
    origin = store.fork_origin(request.parent_id, request.at)
    now = store.blobs.brief_settings(origin.parent.settings)
    base = moved_out(origin.settings, services.workspaces, chain_of(now, services.workspaces))
    no_environment = base.no_environment or now.no_environment
    base = replace(base, workspaces=now.workspaces, no_environment=no_environment)
    totals = origin.tally
    if child := request.child:
        base = replace(child.settings, selected_tools=base.selected_tools)
        totals = origin.parent.tally if child.inherits else Totals()  # with the latest count
    if is_checkpoint := isinstance(request.at, AtCheckpoint):  # a larger one may be picked since
        base = with_model_of(base, now)
    found = services.configurer.configure(own_config, base, new.overrides)
    if child:  # the config could give back what the parent's turn lacks, as in a review
        found = replace(found, settings=replace(base, **new.overrides.values))
    provider, model = found.settings.provider, found.settings.model
    window = services.providers.known_facts(found.config, provider, model, own_config).window
    decision = decide(totals, request.guard, found.config, window, is_checkpoint=is_checkpoint)
    warnings = _warnings(request, origin, decision)
    if decision.status == "skip" or (child and not child.inherits):
        origin = origin.emptied()
    settings = decided(found.settings, decision)
    has_cwd = "cwd" in new.overrides.values
    settings = in_parents_workspace(services.workspaces, settings, warnings, has_cwd=has_cwd)
    header, workspace, project = _header(caller, new, origin, settings), None, None
    if child:
        header = _as_child(header, child, new.name)
    if asked := request.workspace:
        files = files_at(store, request.parent_id, request.at, asked, settings.cwd, warnings)
        # A sub-agent's name quotes its task, and no redaction reaches a folder's or a branch's.
        name = f"agent-{header.id[-8:]}" if child else new.name
        workspace, project = workspace_request(
            services, own_config, header, settings, name, asked, files
        )
    return ForkPlan(
        header, origin, replace(found, settings=settings), decision, warnings, workspace, project
    )


def workspace_request(
    services: Services,
    own_config: JsonObject,
    header: Header,
    settings: Settings,
    name: str | None,
    asked: WorkspaceOptions,
    files: Literal["current", "head"] | Snapshot,
) -> tuple[Request, Config]:
    """Describe the workspace of the fork with this header. Also returns its project's config."""
    source_id = header.forked_from_id or header.parent_thread_id
    assert source_id
    project = _project_config(services, own_config, settings)
    request = Request(
        header.id,
        source_id,
        settings.cwd,
        name,
        asked.provider,
        files,
        asked.config,
        project.workspaces.root,
        project.workspaces.dependencies,
        partial(_is_hidden, settings, project),
    )
    return request, project


def _project_config(services: Services, own_config: JsonObject, settings: Settings) -> Config:
    """The config in the user's own folder, even for a thread that was started in a workspace."""
    real = os.path.realpath(settings.cwd)
    source = source_folder(real, services.workspaces.all())
    return services.configurer.config(own_config, settings, None if source == real else source)


def _is_hidden(settings: Settings, config: Config, path: Path) -> bool:
    """Whether a thread's sandbox keeps a real path from its commands."""
    from threadfork.tools.bounds import bounds_for
    from threadfork.tools.file_access import file_access

    bounds = bounds_for(settings.sandbox, settings.cwd, config)
    return file_access(bounds, for_writing=False).hides(path)


async def _starting_tools(
    services: Services, request: ForkRequest, own_config: JsonObject
) -> AbstractAsyncContextManager[ToolSession]:
    """Start the required MCP servers before anything is stored, so in the parent's folder."""
    live = services.threads.get(request.parent_id)
    parent = (
        live.settings if live else (await services.threads.info(request.parent_id)).brief_settings
    )
    cwd = absolute("cwd", request.new.overrides.values.get("cwd", parent.cwd))
    return services.threads.equipping(services.configurer.config(own_config, parent, cwd), cwd)


def _header(caller: Caller, new: NewThread, origin: ForkOrigin, settings: Settings) -> Header:
    parent = origin.parent
    return replace(
        new_header(caller, new, settings),
        family_id=parent.header.family_id,
        forked_from_id=parent.header.id,
        forked_at_turn_id=origin.last_turn_id,
        history_mode=parent.header.history_mode,
        name=fork_name(parent.name, new.name),
    )


def _as_child(header: Header, child: Child, name: str | None) -> Header:
    parent_id = header.forked_from_id
    header = replace(header, parent_thread_id=parent_id, depth=child.depth, name=name)
    return header if child.inherits else replace(header, forked_from_id=None)


def _warnings(request: ForkRequest, origin: ForkOrigin, decision: Decision) -> list[str]:
    warnings = [] if origin.settings.provider else [settings_lost(origin.holder.id)]
    if not origin.drafts:
        why = "the cut is before the first turn of" if request.at else "there are no turns yet in"
        warnings.append(f"The fork starts empty: {why} thread {request.parent_id}.")
    return [*warnings, decision.message] if decision.message else warnings


_MID_TURN = "The fork point is in mid-turn, so the fork has the files from that turn's start."


def in_parents_workspace(
    workspaces: Workspaces, settings: Settings, warnings: list[str], *, has_cwd: bool
) -> Settings:
    """The settings of a fork that shares its parent's files, even if those moved after its cut."""
    chain = list(settings.workspaces or ())
    while chain and has_cwd and not ((own := workspaces.get(chain[-1])) and own.status == "active"):
        warnings.append(f"The parent's workspace is gone; the fork works in {settings.cwd}.")
        chain.pop()
    return settled(replace(settings, workspaces=chain or None), workspaces)


@contextmanager
def in_new_workspace(
    workspaces: Workspaces, request: Request, settings: Settings, warnings: list[str]
) -> Iterator[Settings]:
    """Make a workspace, and give the settings moved into it. It is taken back if the body fails."""
    chain = settings.workspaces or []
    with ExitStack() as stack:
        if chain:
            stack.enter_context(closing(workspaces.using(chain[-1])))
        made = stack.enter_context(workspaces.making(request))
        warnings += made.warnings
        picked = False if settings.cwd_from_file else None  # the user asked for this folder
        moved = moved_into(settings, made.workspace)
        yield replace(
            moved, cwd=made.cwd, cwd_from_file=picked, workspaces=[*chain, request.thread_id]
        )


def files_at(
    store: Store,
    parent_id: str,
    at: ForkTarget,
    asked: WorkspaceOptions,
    cwd: str,
    warnings: list[str],
) -> Literal["current", "head"] | Snapshot:
    """The state of the files that a new workspace starts with."""
    files = asked.files or ("turn" if at else "current")
    if files != "turn":
        return files
    seen, is_exact = store.files(parent_id, at)
    if seen is None:
        raise _no_snapshot(parent_id, asked.provider, cwd)
    if not is_exact:
        warnings.append(_MID_TURN)
    return Snapshot.of(seen)


def _no_snapshot(parent_id: str, provider: str | None, cwd: str) -> Refusal:
    """The refusal for a missing snapshot, or for a more basic fault that lies behind it."""
    plugins.load(provider or plugins.DEFAULT)
    if provider == plugins.DEFAULT and not repository_around(cwd):
        return not_a_repository(cwd, "; use the provider `copy`")
    fact = f"thread {parent_id} has no snapshot of the files at that point"
    return Refusal("no-snapshot", f'{fact} ({WHEN_TAKEN}); ask for `files: "current"` instead')
