"""ACP's methods. Each reads its params, calls the thread manager, and shapes the result."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from threadfork import limits
from threadfork.acp import params as wire
from threadfork.acp import views
from threadfork.acp.commands import Command
from threadfork.acp.editor import Call
from threadfork.acp.options import MODE, options_for
from threadfork.acp.server import CHECK_AGAIN, HOW_TO_SET_UP
from threadfork.acp.session import Session
from threadfork.config.layers import at
from threadfork.config.schema import Config
from threadfork.history.commands import SLASH_COMMAND
from threadfork.history.items import UserMessage
from threadfork.history.turns import Turn
from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.models.endpoint import endpoint_for
from threadfork.models.model import ModelError
from threadfork.refusal import Refusal
from threadfork.rpc import inputs
from threadfork.store.fork_points import AtTurn, ForkTarget
from threadfork.store.index import ThreadQuery
from threadfork.store.pages import Anchor, PageQuery
from threadfork.store.queries import ThreadInfo
from threadfork.threads.blocking import blocking, unless_set
from threadfork.threads.forking import ForkRequest, WorkspaceOptions
from threadfork.threads.opening import NewThread, Opened
from threadfork.threads.settings import Overrides
from threadfork.threads.turns import Input
from threadfork.threads.workspace_paths import chain_of, source_folder
from threadfork.tools.events import Warned
from threadfork.workspaces.service import Workspaces
from threadfork_protocol.base import WireModel

P = TypeVar("P", bound=WireModel)
Handler = Callable[[Call, P], Awaitable[JsonObject]]

HANDLERS: dict[str, tuple[type[WireModel], Handler[Any]]] = {}


def _serves(method: str, model: type[P]) -> Callable[[Handler[P]], Handler[P]]:
    def register(handler: Handler[P]) -> Handler[P]:
        HANDLERS[method] = model, handler
        return handler

    return register


@_serves("authenticate", wire.Authenticate)
async def authenticate(call: Call, params: wire.Authenticate) -> JsonObject:
    if params.method_id != CHECK_AGAIN["id"]:
        raise Refusal("invalid-input", f"the only method is `{CHECK_AGAIN['id']}`")
    _require_model(call.manager.config.load())
    return {}


def _require_model(config: Config) -> None:
    """Refuse a config that has no model or no key, so that the editor shows how to set them."""
    if not (config.model or config.has_model):
        raise Refusal("auth-required", f"No model is set up yet. {HOW_TO_SET_UP}")
    if config.has_model and (table := config.provider(config.default_provider)):
        try:
            endpoint_for(config.default_provider, table)
        except ModelError as error:
            if error.failure.kind == "unauthorized":  # a turn reports any other fault
                raise _no_key(error.failure.message) from None


def _no_key(message: str) -> Refusal:
    advice = "A variable can go in `env`, in the editor's settings for this agent."
    return Refusal("auth-required", f"{message} {advice}")


@_serves("session/new", wire.NewSession)
async def new(call: Call, params: wire.NewSession) -> JsonObject:
    _require_model(call.manager.configurer.config({}, None, params.cwd))
    opened = await call.manager.start(call, NewThread(_begin_opening(call, params)))
    session = await _open(call, opened, params)
    return {"sessionId": session.id, **session.state()}


@_serves("session/resume", wire.OpenSession)
async def resume(call: Call, params: wire.OpenSession) -> JsonObject:
    return (await _reopen(call, params)).state()


@_serves("session/load", wire.OpenSession)
async def load(call: Call, params: wire.OpenSession) -> JsonObject:
    if (known := call.client.sessions.get(params.session_id.lower())) and known.running:
        raise Refusal("turn-active", "a turn is running in this session; cancel it or wait for it")
    session = await _reopen(call, params)
    if (await call.manager.read(session.id)).info.on_disk:
        await _replay(call, session)
    return session.state()


async def _replay(call: Call, session: Session) -> None:
    """Send the history a page at a time, as fast as the editor reads it."""
    anchor, lost = None, dict[str, None]()
    while True:
        page = await call.manager.turns(session.id, PageQuery(limits.ACP_PAGE, anchor=anchor))
        lost |= dict.fromkeys(gap.message for gap in page.gaps)
        for turn in page.entries:
            session.replay(turn)
            await call.client.room()
        if not page.more:
            break
        anchor = Anchor(page.entries[-1].id, None, False)
    for message in lost:
        call.client.send_event(session.id, None, Warned(f"Some history is missing: {message}"))


@_serves("session/fork", wire.ForkSession)
async def fork(call: Call, params: wire.ForkSession) -> JsonObject:
    parent_id = inputs.thread_id(params.session_id, "session")
    new = NewThread(_begin_opening(call, params))
    has_files = at(params.meta, ("threadfork", "workspace")) is True
    files = WorkspaceOptions(None, None, {}) if has_files else None
    request = ForkRequest(parent_id, _fork_target(params), new, workspace=files, by_user=True)
    opened, _ = await call.manager.fork(call, request)
    session = await _open(call, opened, params)
    return {"sessionId": session.id, **session.state()}


def _fork_target(params: wire.ForkSession) -> ForkTarget:
    """The place that a cursor names, or the end of the turn whose message JetBrains names."""
    if params.cursor_id is not None:
        side, _, turn_id = params.cursor_id.partition("/")
        if side not in ("before", "after"):
            raise Refusal("invalid-input", f"the session has no cursor `{params.cursor_id}`")
        return AtTurn("before" if side == "before" else "after", turn_id)
    message_id = at(params.meta, ("jetbrains", "air", "fork", "messageId"))
    return None if message_id is None else AtTurn("after", str(message_id).partition("/")[0])


async def _reopen(call: Call, params: wire.OpenSession) -> Session:
    thread_id = inputs.thread_id(params.session_id, "session")
    known, before = call.client.sessions.get(thread_id), (await call.manager.read(thread_id)).info
    if known and not before.on_disk:
        call.opened = known  # it has no turn yet, so there is nothing to resume
        return known
    opened = await call.manager.resume(call, thread_id, _begin_opening(call, params))
    old, now = before.brief_settings.cwd, opened.settings.cwd
    if await blocking(os.path.realpath, old) != await blocking(os.path.realpath, now):
        call.warnings.append(f"This thread worked in {old}, and goes on in {now}.")
    return await _open(call, opened, params)


def _begin_opening(call: Call, params: wire.NewSession) -> Overrides:
    """Hold the session's events from now on, and say what the editor asks of its thread."""
    call.is_opening = True
    configured, tables = call.manager.configurer.config({}, None, params.cwd).mcp_servers, {}
    for server in params.mcp_servers:
        left_out = f"The editor's MCP server `{server.name}` is left out"
        if server.name in configured:  # merged, one's address would get the other's key
            call.warnings.append(f"{left_out}: threadfork's config has one of that name.")
        elif server.type not in ("stdio", "http"):
            call.warnings.append(f"{left_out}: use stdio or http in place of {server.type}.")
        else:
            tables[server.name] = server.table()
    return Overrides(
        {"cwd": params.cwd},
        config={"mcp_servers": tables} if tables else {},
        replaces_config=True,
        workspace_roots=params.additional_directories,
    )


async def _open(call: Call, opened: Opened, params: wire.NewSession) -> Session:
    """Make the session of a thread that the editor has just been subscribed to."""
    editor, info, settings = call.client, opened.view.info, opened.settings
    options = await options_for(call.manager, info.id, settings, params.additional_directories)
    session = editor.sessions.setdefault(info.id, Session(editor, info.id, settings, options))
    session.settings, session.options, session.title = settings, options, views.title_of(info)
    session.folder = params.cwd
    for warning in call.warnings:
        editor.send_event(info.id, None, Warned(warning))
    call.opened = session
    return session


@_serves("session/list", wire.ListSessions)
async def list_sessions(call: Call, params: wire.ListSessions) -> JsonObject:
    workspaces = call.manager.workspaces
    query = ThreadQuery(
        limits.ACP_PAGE + 1,
        sort_key="updated_at",
        after=inputs.list_anchor(params.cursor, "updated_at")[0] if params.cursor else None,
        cwds=await blocking(_with_workspaces, workspaces, params.cwd) if params.cwd else None,
        sub_agents=False,
    )
    found = [view.info for view in await call.manager.list(query)]
    page, cursor = found[: limits.ACP_PAGE], None
    if len(found) > len(page):
        value = page[-1].indexed.sort_value("updated_at")
        cursor = inputs.list_cursor("updated_at", value, page[-1].id, inclusive=False)
    return {"sessions": [_row(info, params.cwd, workspaces) for info in page], "nextCursor": cursor}


def _with_workspaces(workspaces: Workspaces, cwd: str) -> list[str]:
    """A folder, and the same place in each workspace that was forked from it."""
    real, places = os.path.realpath(cwd), dict[str, str]()
    for each in workspaces.all():  # the oldest first, so after its source
        places[each.path] = each.inside(places.get(each.source_path, real))
    return list({real, *places.values()})


def _row(info: ThreadInfo, cwd: str | None, workspaces: Workspaces) -> JsonObject:
    """A row of `session/list`. A fork with a workspace gets its project's folder as `cwd`."""
    settings, changed = info.brief_settings, info.summary.updated_at_ms / 1000
    return {
        "sessionId": info.id,
        "cwd": cwd or source_folder(settings.cwd, chain_of(settings, workspaces)),
        "title": views.title_of(info),
        "updatedAt": datetime.fromtimestamp(changed, UTC).isoformat(timespec="milliseconds"),
    }


@_serves("session/close", wire.OfSession)
async def close(call: Call, params: wire.OfSession) -> JsonObject:
    session = call.client.session(params.session_id)
    await call.manager.unsubscribe(call.client, session.id)
    del call.client.sessions[session.id]
    return {}


@_serves("session/delete", wire.OfSession)
async def delete(call: Call, params: wire.OfSession) -> JsonObject:
    """Delete a thread. As ACP has it, one that is not there counts as deleted."""
    try:
        await call.manager.delete(call, inputs.thread_id(params.session_id, "session"))
    except Refusal as refusal:
        if refusal.reason != "thread-not-found":
            raise
    call.client.sessions.pop(params.session_id.lower(), None)
    return {}


@_serves("session/set_title", wire.SetTitle)
async def set_title(call: Call, params: wire.SetTitle) -> JsonObject:
    thread_id = inputs.thread_id(params.session_id, "session")
    await call.manager.rename(call, thread_id, params.title)
    return {"title": views.title_of((await call.manager.read(thread_id)).info)}


@_serves("session/set_mode", wire.SetMode)
async def set_mode(call: Call, params: wire.SetMode) -> JsonObject:
    await _choose(call, call.client.session(params.session_id), MODE, params.mode_id)
    return {}


@_serves("session/set_config_option", wire.SetOption)
async def set_option(call: Call, params: wire.SetOption) -> JsonObject:
    session = call.client.session(params.session_id)
    await _choose(call, session, params.config_id, params.value)
    return {"configOptions": session.options.config_options(session.settings)}


async def _choose(call: Call, session: Session, option: str, value: str) -> None:
    overrides = session.options.overrides(session.settings, option, value)
    session.settings = await call.manager.configure(call, session.id, overrides)


@_serves("session/prompt", wire.Prompt)
async def prompt(call: Call, params: wire.Prompt) -> JsonObject:
    session = call.client.session(params.session_id)
    command = SLASH_COMMAND.fullmatch(params.as_typed(session.folder))
    session.begin_prompt()
    if not command:
        return await _take_turn(call, session, UserMessage(new_id(), params.parts()))
    if params.has_image:
        raise Refusal("invalid-input", f"/{command[1]} takes no image; send it in a message first")
    await call.begin_slow_work()
    if not call.cancelled.is_set():
        await Command(call, session, command[1], command[2] or "").run()
    return {"stopReason": "cancelled" if call.cancelled.is_set() else "end_turn"}


async def _take_turn(call: Call, session: Session, message: UserMessage) -> JsonObject:
    """Start a turn or steer the running one. Wait for its end, and for its sub-agents."""
    if session.settings.placeholder:
        _require_model(await call.manager.config_of(session.id))
    session.prompts.add(message.id)
    try:
        begun = await call.manager.start_turn(call, session.id, Input(message, {}), Overrides())
        await call.begin_slow_work()
        if not session.title:
            with suppress(Refusal):  # it was deleted meanwhile
                session.entitle(views.title_of((await call.manager.read(session.id)).info))

        def ended() -> Turn | None:
            return next((turn for turn in session.ended if turn.id == begun.id), None)

        async with unless_set(call.cancelled):
            await session.until(lambda: ended() and not session.running - {session.id})
        if call.cancelled.is_set() and not call.client.leaving.is_set():
            await call.client.interrupt(session.id)
        return _ending(call, session, ended())
    finally:
        session.prompts.discard(message.id)
        if not session.prompts:
            session.ended = []


def _ending(call: Call, session: Session, turn: Turn | None) -> JsonObject:
    used = {"usage": views.usage(turn.usage)} if turn and turn.usage else {}
    if not turn or call.cancelled.is_set() or turn.status == "interrupted":
        return {"stopReason": "cancelled", **used}
    if not turn.failure:
        return {"stopReason": "end_turn", **used}
    if turn.failure.kind == "limit":
        session.warn(turn.failure.message)
        return {"stopReason": "max_turn_requests", **used}
    if turn.failure.kind == "unauthorized":
        raise _no_key(turn.failure.message)
    raise Refusal("turn-failed", turn.failure.message)
