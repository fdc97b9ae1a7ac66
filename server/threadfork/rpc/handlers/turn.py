"""The `turn/*` methods: start, steer and interrupt."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.starting import TurnStartParams
from threadfork_protocol.turns import TurnInterruptParams, TurnSteerParams, TurnSteerResponse


@serves_json(methods.TURN_START)
async def start(call: Call, params: TurnStartParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    given, overrides = inputs.turn_input(params), inputs.turn_overrides(params)
    turn = await call.manager.start_turn(call, thread_id, given, overrides)
    return {"turn": views.turn(turn, "notLoaded")}


@serves(methods.TURN_STEER)
async def steer(call: Call, params: TurnSteerParams) -> TurnSteerResponse:
    thread_id, turn_id = inputs.thread_id(params.thread_id), params.expected_turn_id
    await call.manager.steer(call, thread_id, turn_id, inputs.turn_input(params))
    return TurnSteerResponse(turn_id=turn_id)


@serves(methods.TURN_INTERRUPT)
async def interrupt(call: Call, params: TurnInterruptParams) -> Empty:
    await call.manager.interrupt(call, inputs.thread_id(params.thread_id), params.turn_id)
    return Empty()
