"""Starting a thread or a turn. A client's first turn loads no other handlers."""

from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves
from threadfork.rpc.peer import Call
from threadfork.threads.opening import NewThread
from threadfork_protocol import methods
from threadfork_protocol.starting import ThreadStartParams, TurnStartParams


@serves(methods.THREAD_START)
async def start_thread(call: Call, params: ThreadStartParams) -> JsonObject:
    overrides = inputs.thread_overrides(params)
    new = NewThread(overrides, bool(params.ephemeral), params.thread_source, params.history_mode)
    opened = await call.manager.start(call, new)
    return {"thread": views.thread(opened.view), **views.opened(opened)}


@serves(methods.TURN_START)
async def start_turn(call: Call, params: TurnStartParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    given, overrides = inputs.turn_input(params), inputs.turn_overrides(params)
    turn = await call.manager.start_turn(call, thread_id, given, overrides)
    return {"turn": views.turn(turn, "notLoaded")}
