"""Input for a thread: turns, steering, injected items and interrupts."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.threads import ThreadScoped
from threadfork_protocol.turns import (
    ThreadInjectItemsParams,
    TurnInterruptParams,
    TurnSettingsParams,
    TurnStartParams,
    TurnSteerParams,
)


@serves(methods.TURN_START)
async def start(call: Call, params: TurnStartParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    given, overrides = inputs.turn_input(params), inputs.turn_overrides(params)
    turn = await call.manager.turns.start(call, thread_id, given, overrides)
    return {"turn": views.turn(turn, "notLoaded")}


@serves(methods.TURN_INTERRUPT)
async def interrupt(call: Call, params: TurnInterruptParams) -> JsonObject:
    await call.manager.turns.interrupt(call, inputs.thread_id(params.thread_id), params.turn_id)
    return {}


@serves(methods.TURN_STEER)
async def steer(call: Call, params: TurnSteerParams) -> JsonObject:
    thread_id, turn_id = inputs.thread_id(params.thread_id), params.expected_turn_id
    await call.manager.turns.steer(call, thread_id, turn_id, inputs.turn_input(params))
    return {"turnId": turn_id}


@serves(methods.THREAD_INJECT_ITEMS)
async def inject(call: Call, params: ThreadInjectItemsParams) -> JsonObject:
    await call.manager.turns.inject(inputs.thread_id(params.thread_id), params.items)
    return {}


@serves(methods.THREAD_COMPACT_START)
async def compact(call: Call, params: ThreadScoped) -> JsonObject:
    await call.manager.errands.compact(call, inputs.thread_id(params.thread_id))
    return {}


@serves(methods.THREAD_SETTINGS_UPDATE)
async def configure(call: Call, params: TurnSettingsParams) -> JsonObject:
    overrides = inputs.turn_overrides(params)
    await call.manager.turns.configure(call, inputs.thread_id(params.thread_id), overrides)
    return {}


@serves(methods.COLLABORATION_MODE_LIST)
async def list_modes(call: Call, params: Empty) -> JsonObject:
    return {"data": [{"name": mode.title(), "mode": mode} for mode in ("plan", "default")]}
