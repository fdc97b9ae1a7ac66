"""Starting and interrupting turns."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.turns import TurnInterruptParams, TurnStartParams


@serves(methods.TURN_START)
async def start(call: Call, params: TurnStartParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    message = inputs.user_message(params.input, params.client_user_message_id)
    overrides = inputs.turn_overrides(params)
    turn = await call.manager.turns.start(call, thread_id, message, overrides, params.output_schema)
    return {"turn": views.turn(turn, "notLoaded")}


@serves(methods.TURN_INTERRUPT)
async def interrupt(call: Call, params: TurnInterruptParams) -> JsonObject:
    await call.manager.turns.interrupt(call, inputs.thread_id(params.thread_id), params.turn_id)
    return {}
