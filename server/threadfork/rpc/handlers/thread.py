"""The `thread/*` methods that open or change a thread. `thread_read.py` has those that read."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from threadfork.files.access import absolute
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.handlers.thread_read import backwards_cursors, thread_with_turns, turns_page
from threadfork.rpc.peer import Call
from threadfork.store.fork_points import AtCheckpoint, AtTurn, ForkTarget
from threadfork.threads.blocking import blocking
from threadfork.threads.forking import ForkRequest, WorkspaceOptions
from threadfork.threads.git_info import without_login
from threadfork.threads.opening import NewThread, Opened
from threadfork.threads.size_guard import TOO_LARGE, Decision, Guard
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.library import ImportedThread, ThreadImportParams, ThreadImportResponse
from threadfork_protocol.opening import StoredThreadParams, ThreadForkParams, ThreadResumeParams
from threadfork_protocol.starting import ThreadStartParams, TurnSettingsParams
from threadfork_protocol.threads import (
    ThreadDeleteParams,
    ThreadMetadataUpdateParams,
    ThreadRevertParams,
    ThreadScoped,
    ThreadSetNameParams,
    ThreadUnsubscribeResponse,
)
from threadfork_protocol.turns import ThreadInjectItemsParams


@serves_json(methods.THREAD_START)
async def start(call: Call, params: ThreadStartParams) -> JsonObject:
    overrides = inputs.thread_overrides(params)
    new = NewThread(overrides, bool(params.ephemeral), params.thread_source, params.history_mode)
    opened = await call.manager.start(
        call, replace(new, raw_events=bool(params.experimental_raw_events))
    )
    return {"thread": views.thread(opened.view), **views.opened(opened)}


@serves_json(methods.THREAD_RESUME)
async def resume(call: Call, params: ThreadResumeParams) -> JsonObject:
    if params.history is not None:
        raise Refusal("not-supported", "resuming from `history` is not supported; use `threadId`")
    overrides = inputs.thread_overrides(params)
    thread_id = await _named_thread(call, params)
    opened = await call.manager.resume(call, thread_id, overrides)
    first_page = params.initial_turns_page
    return {
        **await _result(call, opened, with_turns=not params.exclude_turns),
        **backwards_cursors(opened.view.info),
        "collaborationMode": views.thread_settings(opened.settings)["collaborationMode"],
        "initialTurnsPage": first_page and await turns_page(call, thread_id, first_page),
    }


@serves_json(methods.THREAD_FORK)
async def fork(call: Call, params: ThreadForkParams) -> JsonObject:
    """Branch a thread, at its end or at a turn or checkpoint, and subscribe to the fork."""
    if params.attach_to_source:  # to ignore it would give the caller another fork than it asked for
        raise Refusal(
            "not-supported", "this server does not support `attachToSource` in thread/fork"
        )
    if params.experimental_disable_prediction_mcp:
        message = "`experimentalDisablePredictionMcp` is not supported; use `toolAllowlist`"
        raise Refusal("not-supported", message)
    overrides = inputs.thread_overrides(params)
    new = NewThread(overrides, bool(params.ephemeral), params.thread_source, name=params.name)
    guard = Guard(params.max_tokens, params.on_too_large)
    asked = params.workspace
    files = (
        WorkspaceOptions(asked.provider or None, asked.files, asked.config or {}) if asked else None
    )
    at = _fork_target(params)
    request = ForkRequest(await _named_thread(call, params), at, new, guard, files, by_user=True)
    opened, decision = await call.manager.fork(call, request)
    if params.defer_goal_continuation and not params.ephemeral:
        await call.manager.copy_goal(call, request.parent_id, opened.view.info.id)
    return await fork_result(call, opened, decision, with_turns=not params.exclude_turns)


async def fork_result(
    call: Call, opened: Opened, decision: Decision, *, with_turns: bool
) -> JsonObject:
    result = await _result(call, opened, with_turns=with_turns)
    return result | {"decision": _decision(decision), "warnings": opened.warnings}


@serves_json(methods.THREAD_SUBSCRIBE)
async def subscribe(call: Call, params: ThreadScoped) -> JsonObject:
    view = await call.manager.subscribe(call, inputs.thread_id(params.thread_id))
    return {"thread": views.thread(view)}


@serves(methods.THREAD_UNSUBSCRIBE)
async def unsubscribe(call: Call, params: ThreadScoped) -> ThreadUnsubscribeResponse:
    thread_id = inputs.thread_id(params.thread_id)
    return ThreadUnsubscribeResponse(status=await call.manager.unsubscribe(call.client, thread_id))


@serves(methods.THREAD_IMPORT)
async def import_threads(call: Call, params: ThreadImportParams) -> ThreadImportResponse:
    results = await call.manager.import_path(call, _path(params.path), dry_run=bool(params.dry_run))
    data = [ImportedThread.model_validate(result.as_row()) for result in results]
    return ThreadImportResponse(data=data, next_cursor=None)


@serves(methods.THREAD_NAME_SET)
async def set_name(call: Call, params: ThreadSetNameParams) -> Empty:
    await call.manager.rename(call, inputs.thread_id(params.thread_id), params.name)
    return Empty()


@serves_json(methods.THREAD_METADATA_UPDATE)
async def update_metadata(call: Call, params: ThreadMetadataUpdateParams) -> JsonObject:
    if params.project_id:
        raise Refusal("not-supported", "this server has no projects to assign a thread to")
    patch = (
        params.git_info.model_dump(exclude_unset=True, by_alias=False) if params.git_info else {}
    )
    if not patch and params.project_id is None:
        raise Refusal("invalid-input", "thread metadata update must include at least one field")
    if any(value is not None and not value.strip() for value in patch.values()):
        raise Refusal("invalid-input", "a gitInfo field must not be empty; a null clears it")
    if url := patch.get("origin_url"):
        patch["origin_url"] = without_login(url)
    view = await call.manager.set_git_info(inputs.thread_id(params.thread_id), patch)
    return {"thread": views.thread(view)}


@serves(methods.THREAD_ARCHIVE)
async def archive(call: Call, params: ThreadScoped) -> Empty:
    await call.manager.archive(call, inputs.thread_id(params.thread_id, "session"))
    return Empty()


@serves_json(methods.THREAD_UNARCHIVE)
async def unarchive(call: Call, params: ThreadScoped) -> JsonObject:
    view = await call.manager.unarchive(call, inputs.thread_id(params.thread_id, "session"))
    return {"thread": views.thread(view)}


@serves_json(methods.THREAD_REVERT)
async def revert(call: Call, params: ThreadRevertParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    view = await call.manager.revert(call, thread_id, params.before_turn_id)
    return {"thread": views.thread(view), **backwards_cursors(view.info)}


@serves_json(methods.THREAD_REPAIR)
async def repair(call: Call, params: ThreadScoped) -> JsonObject:
    view, accepted = await call.manager.repair(inputs.thread_id(params.thread_id))
    return {"thread": views.thread(view, accepted)}


@serves(methods.THREAD_DELETE)
async def delete(call: Call, params: ThreadDeleteParams) -> Empty:
    if params.saved_side_chat_ids:
        raise Refusal(
            "not-supported", "this server has no side chats; delete each thread by its id"
        )
    await call.manager.delete(call, inputs.thread_id(params.thread_id))
    return Empty()


@serves(methods.THREAD_INJECT_ITEMS)
async def inject(call: Call, params: ThreadInjectItemsParams) -> Empty:
    await call.manager.inject(inputs.thread_id(params.thread_id), params.items)
    return Empty()


@serves(methods.THREAD_COMPACT_START)
async def compact(call: Call, params: ThreadScoped) -> Empty:
    await call.manager.compact(call, inputs.thread_id(params.thread_id))
    return Empty()


@serves(methods.THREAD_SETTINGS_UPDATE)
async def configure(call: Call, params: TurnSettingsParams) -> Empty:
    overrides = inputs.turn_overrides(params)
    await call.manager.configure(call, inputs.thread_id(params.thread_id), overrides)
    return Empty()


async def _named_thread(call: Call, params: StoredThreadParams) -> str:
    """The thread that the params name. A file outside the home is imported first."""
    if not params.path:
        return inputs.thread_id(params.thread_id or "", "session")
    return call.manager.id_at(params.path) or await _import_file(call, params.path)


async def _import_file(call: Call, path: str) -> str:
    """Import one file and the ancestors that it needs."""
    file = _path(path)
    if await blocking(file.is_dir):
        raise Refusal("import-failed", f"{file} is a folder; use thread/import")
    results = await call.manager.import_path(call, file, dry_run=False)
    result = results[0] if results else None
    if result is None or result.thread_id is None or result.error:
        cause = result and (result.error or " ".join(result.warnings))
        raise Refusal("import-failed", cause or f"{file} holds no conversation")
    return result.thread_id


def _path(path: str) -> Path:
    if not path:
        raise Refusal("invalid-input", "`path` must not be empty")
    return Path(absolute("path", path))


def _fork_target(params: ThreadForkParams) -> ForkTarget:
    given: dict[str, ForkTarget] = {
        "beforeTurnId": _at_turn("before", params.before_turn_id),
        "lastTurnId": _at_turn("after", params.last_turn_id),
        "fromTurnId": _at_turn("after", params.from_turn_id),
        "checkpointId": None
        if params.checkpoint_id is None
        else AtCheckpoint(params.checkpoint_id),
    }
    cuts = {at: name for name, at in given.items() if at}
    if len(cuts) > 1:
        first, second, *_ = cuts.values()
        raise Refusal("conflicting-params", f"`{first}` cannot be combined with `{second}`")
    return next(iter(cuts), None)


def _at_turn(side: Literal["before", "after"], turn_id: str | None) -> ForkTarget:
    return None if turn_id is None else AtTurn(side, turn_id)


def _decision(decision: Decision) -> JsonObject:
    shape: JsonObject = {
        "status": decision.status,
        "maxTokens": decision.max_tokens,
        "parentTokens": decision.parent_tokens,
    }
    return shape | {"reason": TOO_LARGE, "message": decision.message} if decision.message else shape


async def _result(call: Call, opened: Opened, *, with_turns: bool) -> JsonObject:
    thread = await thread_with_turns(call, opened.view) if with_turns else views.thread(opened.view)
    return {"thread": thread, **views.opened(opened)}
