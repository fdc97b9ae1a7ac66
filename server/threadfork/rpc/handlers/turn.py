"""The `turn/*` methods: start, steer and interrupt. `thread/sample` is a turn that is not kept."""

import anyio

from threadfork.ids import new_id
from threadfork.jsontext import JsonObject
from threadfork.refusal import Refusal
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.peer import Call
from threadfork.threads.sampling import Sample
from threadfork_protocol import methods
from threadfork_protocol.base import Empty
from threadfork_protocol.starting import TurnStartParams
from threadfork_protocol.turns import (
    ThreadSampleParams,
    ThreadSampleResponse,
    TurnInterruptParams,
    TurnSteerParams,
    TurnSteerResponse,
)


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


@serves(methods.THREAD_SAMPLE)
async def sample(call: Call, params: ThreadSampleParams) -> ThreadSampleResponse:
    if params.stream or params.allow_in_progress_turn:
        raise Refusal("not-supported", "a sample is not streamed, and needs an idle thread")
    found = await _sample_unless_leaving(call, params)
    if isinstance(found, Refusal):
        raise found
    return ThreadSampleResponse(
        source_turn_id=params.expected_turn_id,
        response_id=new_id(),
        text=found.text,
        input_tokens=found.usage.input if found.usage else None,
        cached_input_tokens=found.usage.cached_input if found.usage else None,
        output_tokens=found.usage.output if found.usage else None,
    )


async def _sample_unless_leaving(call: Call, params: ThreadSampleParams) -> Sample | Refusal:
    """A slow model must not keep the server from ending."""

    async def stop_on_leaving() -> None:
        await call.client.leaving.wait()
        tasks.cancel_scope.cancel()

    thread_id, turn_id = inputs.thread_id(params.thread_id), params.expected_turn_id
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stop_on_leaving)
        try:
            return await call.manager.sample(thread_id, turn_id, params.prompt, params.model)
        except Refusal as refusal:  # a task group would wrap it
            return refusal
        finally:
            tasks.cancel_scope.cancel()
    return Refusal("model-failed", "the client left before the model had answered")
