"""Input for a thread: steering, injected items and interrupts."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.starting import TurnSettingsParams
from threadfork_protocol.threads import ThreadScoped
from threadfork_protocol.turns import ThreadInjectItemsParams, TurnInterruptParams, TurnSteerParams


@serves(methods.TURN_INTERRUPT)
async def interrupt(call: Call, params: TurnInterruptParams) -> JsonObject:
    await call.manager.interrupt(call, inputs.thread_id(params.thread_id), params.turn_id)
    return {}


@serves(methods.TURN_STEER)
async def steer(call: Call, params: TurnSteerParams) -> JsonObject:
    thread_id, turn_id = inputs.thread_id(params.thread_id), params.expected_turn_id
    await call.manager.steer(call, thread_id, turn_id, inputs.turn_input(params))
    return {"turnId": turn_id}


@serves(methods.THREAD_INJECT_ITEMS)
async def inject(call: Call, params: ThreadInjectItemsParams) -> JsonObject:
    await call.manager.inject(inputs.thread_id(params.thread_id), params.items)
    return {}


@serves(methods.THREAD_COMPACT_START)
async def compact(call: Call, params: ThreadScoped) -> JsonObject:
    await call.manager.compact(call, inputs.thread_id(params.thread_id))
    return {}


@serves(methods.THREAD_SETTINGS_UPDATE)
async def configure(call: Call, params: TurnSettingsParams) -> JsonObject:
    overrides = inputs.turn_overrides(params)
    await call.manager.configure(call, inputs.thread_id(params.thread_id), overrides)
    return {}


@serves(methods.COLLABORATION_MODE_LIST)
async def list_modes(call: Call, params: Empty) -> JsonObject:
    return {"data": [{"name": mode.title(), "mode": mode} for mode in ("plan", "default")]}
