"""Resume, fork and unsubscribe."""

from typing import Literal

from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.handlers import history
from threadfork.rpc.handlers.importing import thread_at
from threadfork.rpc.peer import Call
from threadfork.store.fork_points import AtCheckpoint, AtTurn, ForkTarget
from threadfork.threads.forking import ForkRequest, OwnFiles
from threadfork.threads.opening import NewThread, Opened
from threadfork.threads.size_guard import TOO_LARGE, Decision, Guard
from threadfork_protocol import methods
from threadfork_protocol.opening import StoredThreadParams, ThreadForkParams, ThreadResumeParams
from threadfork_protocol.threads import ThreadScoped


@serves(methods.THREAD_RESUME)
async def resume(call: Call, params: ThreadResumeParams) -> JsonObject:
    if params.history is not None:
        raise Refusal("not-supported", "resuming from `history` is not supported; use `threadId`")
    overrides = inputs.thread_overrides(params)
    thread_id = await _named_thread(call, params)
    opened = await call.manager.resume(call, thread_id, overrides)
    first_page = params.initial_turns_page
    return {
        **await _result(call, opened, with_turns=not params.exclude_turns),
        **history.backwards_cursors(opened.view.info),
        "collaborationMode": views.thread_settings(opened.settings)["collaborationMode"],
        "initialTurnsPage": first_page and await history.turns_page(call, thread_id, first_page),
    }


@serves(methods.THREAD_FORK)
async def fork(call: Call, params: ThreadForkParams) -> JsonObject:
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
    files = OwnFiles(asked.provider or None, asked.files, asked.config or {}) if asked else None
    at = _cut(params)
    request = ForkRequest(await _named_thread(call, params), at, new, guard, files)
    opened, decision = await call.manager.fork(call, request)
    result = await _result(call, opened, with_turns=not params.exclude_turns)
    return result | {"decision": _decision(decision), "warnings": opened.warnings}


@serves(methods.THREAD_UNSUBSCRIBE)
async def unsubscribe(call: Call, params: ThreadScoped) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    return {"status": await call.manager.unsubscribe(call.client, thread_id)}


async def _named_thread(call: Call, params: StoredThreadParams) -> str:
    """The thread that the params name. A file outside the home is imported first."""
    if not params.path:
        return inputs.thread_id(params.thread_id, "session")
    return call.manager.id_at(params.path) or await thread_at(call, params.path)


def _cut(params: ThreadForkParams) -> ForkTarget:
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
    thread = await history.thread(call, opened.view, with_turns=with_turns)
    return {"thread": thread, **views.opened(opened)}
