"""The `thread/goal/*` methods."""

from pydantic.alias_generators import to_snake

from threadfork.jsontext import JsonObject
from threadfork.rpc import inputs, views
from threadfork.rpc.dispatch import serves, serves_json
from threadfork.rpc.peer import Call
from threadfork_protocol import methods
from threadfork_protocol.goals import ThreadGoalClearResponse, ThreadGoalSetParams
from threadfork_protocol.threads import ThreadScoped


@serves_json(methods.THREAD_GOAL_SET)
async def set_goal(call: Call, params: ThreadGoalSetParams) -> JsonObject:
    thread_id = inputs.thread_id(params.thread_id)
    changes: JsonObject = {}
    if params.objective is not None:
        changes["objective"] = params.objective.strip()
    if params.status:
        changes["status"] = to_snake(params.status)
    if "token_budget" in params.model_fields_set:
        changes["token_budget"] = params.token_budget
    return {"goal": views.goal(thread_id, await call.manager.set_goal(call, thread_id, changes))}


@serves_json(methods.THREAD_GOAL_GET)
async def get_goal(call: Call, params: ThreadScoped) -> JsonObject:
    info = (await call.manager.read(inputs.thread_id(params.thread_id))).info
    return {"goal": info.summary.goal and views.goal(info.id, info.summary.goal)}


@serves(methods.THREAD_GOAL_CLEAR)
async def clear_goal(call: Call, params: ThreadScoped) -> ThreadGoalClearResponse:
    cleared = await call.manager.clear_goal(call, inputs.thread_id(params.thread_id))
    return ThreadGoalClearResponse(cleared=cleared)
